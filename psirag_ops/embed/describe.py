"""Pins an encoder at its first use, so that later runs know it without loading it."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import TypeAdapter
from tokenizers import Tokenizer

from psirag_ops.embed.model import folder_revision, hub_revision, load_model, model_tokenizer
from psirag_ops.embed.user_cache import user_cache
from psirag_ops.errors import PsiragError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.settings.embed import ENGLISH_MODEL, EmbedSettings
from psirag_ops.store.manifest import EncoderInfo

_NO_LIMIT = 8192
_DESCRIPTION = TypeAdapter(tuple[EncoderInfo, str])


def describe_encoder(settings: EmbedSettings, pins: Folder) -> EncoderInfo:
    if settings.url:
        from psirag_ops.embed.describe_remote import describe_remote

        return describe_remote(settings, pins)
    named = settings.model or ENGLISH_MODEL
    revision = folder_revision(named)
    model = str(Path(named).resolve()) if revision else named
    pin = f"{digest(model, revision or '')}.json"
    if not pins.exists(pin):
        model, revision = (model, revision) if revision else hub_revision(model)
        info, tokenizer = _described(model, revision)
        pins.write(f"{revision}.tokenizer", tokenizer)
        pins.write(pin, info.model_dump_json())
    prompts_given = settings.model_dump(include={"query_prompt", "document_prompt"}, exclude_none=True)
    return EncoderInfo.model_validate_json(pins.read(pin)).model_copy(update=prompts_given)


def _described(model: str, revision: str) -> tuple[EncoderInfo, str]:
    """With its tokenizer. Kept for the user's other indexes, which then need not import torch."""
    cache, name = Folder.at(user_cache()), f"{revision}.description"
    with suppress(OSError, ValueError):
        info, tokenizer = _DESCRIPTION.validate_json(cache.read(name))
        return info.model_copy(update={"model": model}), tokenizer
    loaded = load_model(model, revision)
    if (dimensions := loaded.get_embedding_dimension()) is None:
        raise PsiragError(f"{model} does not make sentence vectors; choose another --embed-model")
    prompts = [loaded.prompts.get(name) for name in ("document", "passage", "corpus")]
    default = loaded.prompts.get(loaded.default_prompt_name or "") or ""
    info = EncoderInfo(
        model=model,
        revision=revision,
        dimensions=dimensions,
        max_tokens=int(min(loaded.max_seq_length or _NO_LIMIT, _NO_LIMIT)),
        query_prompt=loaded.prompts.get("query") or default,
        document_prompt=next(filter(None, prompts), default),
    )
    description = info, model_tokenizer(loaded).to_str()
    cache.write(name, _DESCRIPTION.dump_json(description))
    return description


@lru_cache(maxsize=4)
def pinned_tokenizer(pins: Folder, revision: str) -> Tokenizer:
    """Counts tokens as the encoder does, without loading it. Neither pads nor truncates."""
    return Tokenizer.from_buffer(pins.read(f"{revision}.tokenizer"))
