"""Finds out which model is behind an embedding URL, how much it reads, and how to count its tokens."""

import json
import logging
from bisect import bisect_left
from contextlib import closing, suppress
from itertools import cycle, islice
from pathlib import Path

from pydantic import TypeAdapter
from tokenizers import Tokenizer

from psirag_ops.arrays import Floats
from psirag_ops.embed.model import counting_tokenizer
from psirag_ops.embed.remote import SAME_TEXT, estimating_tokenizer
from psirag_ops.errors import InputError, UnavailableError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.llm.embeddings import PROBE, Embeddings, fingerprint, same_model
from psirag_ops.llm.errors import TooLongError
from psirag_ops.settings.embed import EmbedSettings
from psirag_ops.store.manifest import EncoderInfo

_PINNED = TypeAdapter(list[EncoderInfo])
_LEAST_TOKENS, _MOST_TOKENS = 32, 8192
_ESTIMATE_MARGIN = 0.8
# Words of one token each. Every doubling of the test text, from 32 words to 4,096, brings a new subject.
_SUBJECTS = [
    "river water boat fish lake",
    "bank money tax price loan",
    "doctor blood heart pain drug",
    "court law judge crime trial",
    "game team ball coach win",
    "bread milk sugar cake salt",
    "star moon sun space light",
    "church king war army gold",
]
_WORDS = [
    word
    for number, subject in enumerate(_SUBJECTS)
    for word in islice(cycle(subject.split()), _LEAST_TOKENS << max(number - 1, 0))
]
_log = logging.getLogger(__name__)


def describe_remote(settings: EmbedSettings, pins: Folder, live: EncoderInfo | None) -> EncoderInfo:
    """Each model that has stood behind the name is pinned, and known again by its vector for a fixed text."""
    if not (model := settings.model):
        raise InputError("--embed-url needs --embed-model, the name under which the server offers the model")
    pin, known = f"{digest('served', model, settings.tokenizer or '')}.json", []
    with suppress(FileNotFoundError, ValueError):
        known = [each for each in _PINNED.validate_json(pins.read(pin)) if _is_intact(each, pins)]
    client = Embeddings(settings, model)
    with closing(client.server):
        try:
            vector = client.request([PROBE])[0]
        except UnavailableError:
            if not known or known[-1].url != settings.url:
                raise
            info = known[-1]  # a run that embeds nothing, such as a revocation, needs no server
        else:
            same = [e for e in (*known, live) if e and e.url and same_model(vector, e.dimensions, e.probe)]
            if same and same[0] in known:
                info = same[0]
            else:  # with the live version's probe, a lost pin gets its old revision and cached vectors back
                probe = same[0].probe if same else fingerprint(vector)
                info = _measure(client, model, settings.tokenizer, len(vector), probe, pins)
            info = info.model_copy(update={"url": settings.url})
    if known and known[-1].revision != info.revision:
        _log.warning("The model behind --embed-url has changed, so every text needs a new vector.")
    if known[-1:] != [info]:
        pins.write(pin, _PINNED.dump_json([*(e for e in known if e.revision != info.revision), info]))
    given = settings.model_dump(include={"query_prompt", "document_prompt"}, exclude_none=True)
    return info.model_copy(update=given)


def _revision(model: str, probe: tuple[float, ...], tokenizer: str) -> str:
    return digest(model, str(probe), tokenizer)


def _is_intact(info: EncoderInfo, pins: Folder) -> bool:
    name = f"{info.revision}.tokenizer"
    saved = pins.read(name).decode(errors="replace") if pins.exists(name) else ""
    return _revision(info.model, info.probe, saved) == info.revision


def _measure(
    client: Embeddings,
    model: str,
    named_tokenizer: str | None,
    dimensions: int,
    probe: tuple[float, ...],
    pins: Folder,
) -> EncoderInfo:
    served = client.server.served()
    names = [named_tokenizer] if named_tokenizer else [model, *(each.root for each in served)]
    name, own = next(((n, path) for n in names if n and (path := _file(n, "tokenizer.json"))), ("", None))
    if named_tokenizer and not own:
        raise InputError(
            f"embed.tokenizer, {named_tokenizer}, is no file, folder or hub model with a tokenizer.json"
        )
    tokenizer = _load(own) if own else estimating_tokenizer()

    # llama-server's limit is its batch size, which it does not list.
    listed = None if any(each.on_llama_server for each in served) else client.server.context_length()
    words, cuts = (0, False) if listed else _words_read(client)
    limit = min(listed or len(tokenizer.encode(_text(words))), _MOST_TOKENS)
    if limit < _LEAST_TOKENS:
        raise InputError(
            f"the embedding server reads fewer than {_LEAST_TOKENS} tokens; give it a longer context"
        )

    config = _file(name, "config_sentence_transformers.json") if own and own != Path(name) else None
    declared = json.loads(config.read_bytes()) if config else {}
    prompts = declared.get("prompts") or {}
    default = prompts.get(declared.get("default_prompt_name")) or ""
    revision = _revision(model, probe, saved := tokenizer.to_str())
    pins.write(f"{revision}.tokenizer", saved)
    return EncoderInfo(
        model=model,
        revision=revision,
        dimensions=dimensions,
        max_tokens=limit if own else int(limit * _ESTIMATE_MARGIN),
        query_prompt=prompts.get("query") or default,
        document_prompt=next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), default),
        probe=probe,
        cut_bytes=words if cuts and not own else None,  # a token is a byte or more
    )


def _words_read(client: Embeddings) -> tuple[int, bool]:
    """How many words the server reads, and whether it drops the rest rather than refusing the text."""

    def embed(words: int) -> Floats | None:
        with suppress(TooLongError):
            vector: Floats = client.request([_text(words)])[0]
            return vector
        return None

    def overflows(words: int) -> bool:
        vector = embed(words)
        return vector is None or (longest is not None and float(vector @ longest) > SAME_TEXT)

    size, shorter = _LEAST_TOKENS, None
    while (longest := embed(size)) is not None and (shorter is None or shorter @ longest <= SAME_TEXT):
        if size == len(_WORDS):
            return size // 2, False  # it read past the first half, which is all that this shows
        size, shorter = 2 * size, longest
    return bisect_left(range(size), True, 1, key=overflows) - 1, longest is not None


def _text(words: int) -> str:
    return " ".join(_WORDS[:words])


def _file(model: str, name: str) -> Path | None:
    """From a folder or from the hub. A file stands for itself."""
    if Path(model).exists():
        path = Path(model, name) if Path(model).is_dir() else Path(model)
        return path if path.is_file() and path.suffix == ".json" else None
    if model.count("/") == 1:
        from huggingface_hub import hf_hub_download

        with suppress(OSError, ValueError):
            return Path(hf_hub_download(model, name))
    return None


def _load(path: Path) -> Tokenizer:
    try:
        return counting_tokenizer(path.read_text(encoding="utf-8"))
    except Exception as error:  # the library raises no narrower class
        raise InputError(f"{path} is not a tokenizer ({error}); check embed.tokenizer") from None
