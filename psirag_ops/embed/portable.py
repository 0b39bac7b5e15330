"""An encoder as one self-contained file, converted once for each user and published with the index."""

from pathlib import Path

from psirag_ops.embed.model import load_model, needs_torch
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.store.manifest import EncoderInfo
from psirag_ops.user_cache import content_name, is_whole, user_cache

_CONVERTER = "2"  # raise it when `convert` changes what it makes
_UNCONVERTIBLE = "none"


def encoder_file(info: EncoderInfo) -> Path | None:
    """A file named by a hash of its content. None if the model cannot be converted, or is behind a URL."""
    if info.url:
        return None
    from filelock import FileLock

    files = user_cache()
    cache = Path(files.path)
    sizes = f"{info.dimensions} {info.max_tokens}"
    pointer = digest(_CONVERTER, info.revision, sizes, info.query_prompt, info.document_prompt)
    with FileLock(cache / f"{pointer}.lock"):  # processes that start together convert once
        name = files.read(pointer).decode(errors="replace") if files.exists(pointer) else ""
        if name != _UNCONVERTIBLE and not is_whole(cache / name):
            name = _convert(info, files)
            files.write(pointer, name)
    return None if name == _UNCONVERTIBLE else cache / name


def _convert(info: EncoderInfo, files: Folder) -> str:
    with needs_torch(info.model):
        from psirag_ops.embed.convert import convert

    converted = convert(load_model(info.model, info.revision), info)
    load_model.cache_clear()
    if converted is None:
        return _UNCONVERTIBLE
    content = bytes(converted.serialise())
    files.write(name := content_name(content, ".encoder"), content)
    return name
