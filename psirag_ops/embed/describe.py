"""Pins an encoder at its first use, so that later runs know it without loading it."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tokenizers import Tokenizer

from psirag_ops.embed.model import folder_revision, hub_name, hub_revision, load_model, model_tokenizer
from psirag_ops.errors import PsiragError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest, hash63
from psirag_ops.settings.embed import ENGLISH_MODEL, EmbedSettings
from psirag_ops.store.manifest import EncoderInfo
from psirag_ops.user_cache import user_cache

_NO_LIMIT = 8192


class _Pin(EncoderInfo):
    checksum: int | None = None
    """Of the other fields and the tokenizer. The first release wrote none."""

    @classmethod
    def of(cls, info: EncoderInfo, tokenizer: str) -> "_Pin":
        sizes = f"{info.dimensions} {info.max_tokens}"
        whole = digest(info.model, info.revision, sizes, info.query_prompt, info.document_prompt) + tokenizer
        return cls(**info.model_dump(), checksum=hash63(whole))


def describe_encoder(settings: EmbedSettings, pins: Folder, live: EncoderInfo | None = None) -> EncoderInfo:
    """A lost or damaged pin is made again at the `live` version's revision.

    Removing all of `pins` is how users move to a model's newest revision.
    """
    if settings.url:
        from psirag_ops.embed.describe_remote import describe_remote

        return describe_remote(settings, pins, live)
    named = settings.model or ENGLISH_MODEL
    revision = folder_revision(named)
    model = str(Path(named).resolve()) if revision else named
    pin = f"{digest(model, revision or '')}.json"
    if (info := _read_pin(pins, pin)) is None:
        if not revision and live and not live.url and live.model == hub_name(model) and pins.names():
            model, revision = live.model, live.revision
        info, tokenizer = _described(*((model, revision) if revision else hub_revision(model)))
        _write_pin(pins, pin, info, tokenizer)
    prompts_given = settings.model_dump(include={"query_prompt", "document_prompt"}, exclude_none=True)
    return info.model_copy(update=prompts_given)


def _read_pin(pins: Folder, name: str) -> EncoderInfo | None:
    with suppress(FileNotFoundError, ValueError):
        stored = _Pin.model_validate_json(pins.read(name))
        info = EncoderInfo(**stored.model_dump(exclude={"checksum"}))
        tokenizer = pins.read(f"{info.revision}.tokenizer")
        if stored.checksum is None:
            Tokenizer.from_buffer(tokenizer)
            return info
        return info if stored == _Pin.of(info, tokenizer.decode()) else None
    return None


def _write_pin(pins: Folder, name: str, info: EncoderInfo, tokenizer: str) -> None:
    pins.write(f"{info.revision}.tokenizer", tokenizer)
    pins.write(name, _Pin.of(info, tokenizer).model_dump_json())


def _described(model: str, revision: str) -> tuple[EncoderInfo, str]:
    """With its tokenizer. Kept for the user's other indexes, which then need not import torch."""
    cache, name = user_cache(), f"{revision}.json"
    if known := _read_pin(cache, name):
        return known.model_copy(update={"model": model}), cache.read(f"{revision}.tokenizer").decode()
    loaded = load_model(model, revision)
    if (dimensions := loaded.get_embedding_dimension()) is None:
        raise PsiragError(f"{model} does not make sentence vectors; choose another --embed-model")
    prompts = [loaded.prompts.get(name) for name in ("document", "passage", "corpus")]
    default = loaded.prompts.get(loaded.default_prompt_name or "") or ""
    static_limit = (getattr(loaded.tokenizer, "truncation", None) or {}).get("max_length", _NO_LIMIT)
    info = EncoderInfo(
        model=model,
        revision=revision,
        dimensions=dimensions,
        max_tokens=int(min(loaded.max_seq_length or _NO_LIMIT, static_limit, _NO_LIMIT)),
        query_prompt=loaded.prompts.get("query") or default,
        document_prompt=next(filter(None, prompts), default),
    )
    _write_pin(cache, name, info, tokenizer := model_tokenizer(loaded).to_str())
    return info, tokenizer


@lru_cache(maxsize=4)
def pinned_tokenizer(pins: Folder, revision: str) -> Tokenizer:
    """Counts tokens as the encoder does, without loading it. Neither pads nor truncates."""
    return Tokenizer.from_buffer(pins.read(f"{revision}.tokenizer"))
