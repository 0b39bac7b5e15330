"""An encoder as one self-contained file, converted once for each user and published with the index."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from psirag_ops.embed.model import load_model, needs_torch
from psirag_ops.embed.onnx_model import Converted
from psirag_ops.keys import digest
from psirag_ops.store.manifest import EncoderInfo
from psirag_ops.user_cache import content_name, is_whole, user_cache

_CONVERTER = "2"  # raise it when `convert` changes what it makes
_UNCONVERTIBLE = "none"


def encoder_file(info: EncoderInfo) -> Path | None:
    """A file named by a hash of its content. None if the model cannot be converted, or is behind a URL."""
    if info.url:
        return None
    sizes = f"{info.dimensions} {info.max_tokens}"
    return converted_file(
        partial(_convert, info), info.revision, sizes, info.query_prompt, info.document_prompt
    )


def converted_file(convert: Callable[[], Converted | None], *identity: str) -> Path | None:
    """What `convert` gave when this user first asked for the model that `identity` names."""
    from filelock import FileLock

    files, pointer = user_cache(), digest(_CONVERTER, *identity)
    cache = Path(files.path)
    with FileLock(cache / f"{pointer}.lock"):  # processes that start together convert once
        name = files.read(pointer).decode(errors="replace") if files.exists(pointer) else ""
        if name != _UNCONVERTIBLE and not is_whole(cache / name):
            name = _UNCONVERTIBLE
            if converted := convert():
                content = bytes(converted.serialise())
                files.write(name := content_name(content, ".encoder"), content)
            files.write(pointer, name)
    return None if name == _UNCONVERTIBLE else cache / name


def _convert(info: EncoderInfo) -> Converted | None:
    with needs_torch(info.model):
        from psirag_ops.embed.convert import convert

    converted = convert(load_model(info.model, info.revision), info)
    load_model.cache_clear()
    return converted
