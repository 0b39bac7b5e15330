"""An encoder behind an OpenAI-style `/v1/embeddings` URL. The server is never left to truncate a text."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache

import numpy as np
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from psirag_ops.arrays import Floats
from psirag_ops.llm.embeddings import Embeddings
from psirag_ops.llm.errors import ReplyError, TooLongError
from psirag_ops.settings.base import override
from psirag_ops.settings.embed import EmbedSettings
from psirag_ops.settings.load import load_settings
from psirag_ops.store.manifest import EncoderInfo

SAME_TEXT = 0.9995
"""The cosine above which the server is taken to have read the same words."""

_BATCH = 31  # with the probe 32, the most that Text Embeddings Inference takes by default
_LEAST_TO_HALVE = 40  # characters
_OTHER_WORDS = " violin choir piano stage opera song drum dance" * 16
_log = logging.getLogger(__name__)

indexing_with: dict[str, EmbedSettings] = {}
"""By revision, the settings with which the canary queries of this process's refresh reach the server."""


@cache
def estimating_tokenizer() -> Tokenizer:
    """Counts about as many tokens as a model would, for a model whose own tokenizer is not to be had."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    pieces = Regex("[A-Za-z]{1,6}|[0-9]{1,2}|[\u00c0-\u07ff]{1,2}|\\S")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(pieces, "removed", invert=True)
    return tokenizer


def remote_model(info: EncoderInfo, server: EmbedSettings | None = None) -> "RemoteModel":
    """This process's one client. By default it uses the index's URL and the `PSIRAG_EMBED_*` variables."""
    server = server or indexing_with.get(info.revision) or load_settings().embed
    return _client(info, override(server, {"url": server.url or info.url}))


@lru_cache(maxsize=8)
def _client(info: EncoderInfo, server: EmbedSettings) -> "RemoteModel":
    return RemoteModel(info, server)


class RemoteModel:
    """Thread-safe. A text that is too long for the server gets the mean of its halves' vectors."""

    batches_queries = False  # the server does that

    def __init__(self, info: EncoderInfo, server: EmbedSettings) -> None:
        self.tokenizer = estimating_tokenizer()
        self._info = info
        self._embeddings = Embeddings(server, info.model, info.dimensions, info.probe)
        self._threads = ThreadPoolExecutor(server.concurrency * len(server.urls), "embed")
        self._warned = False

    def encode(self, texts: Sequence[str], prompt: str, task: str) -> Floats:
        # Chunks are cut to fit the model. A query is not, and has at most a token for each byte.
        safe_bytes = self._info.max_tokens if task == "query" else self._info.cut_bytes
        batches = [texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]
        each = self._threads.map if len(batches) > 1 else map
        parts = each(lambda batch: self._embed(batch, prompt, safe_bytes), batches)
        return np.concatenate([np.empty((0, self._info.dimensions), np.float32), *parts])

    def _embed(self, texts: Sequence[str], prompt: str, safe_bytes: int | None) -> Floats:
        """A text of more than `safe_bytes` might be cut silently, so it is checked."""
        whole = [prompt + text for text in texts]
        try:
            vectors = self._embeddings.request(whole)
        except ReplyError as error:
            if (middle := len(texts) // 2) > 0:
                parts = texts[:middle], texts[middle:]
                return np.concatenate([self._embed(part, prompt, safe_bytes) for part in parts])
            if not isinstance(error, TooLongError):
                raise
            return self._in_halves(texts[0], prompt, safe_bytes)[None]
        sizes = [len(text.encode(errors="replace")) for text in whole]
        if unsure := [row for row, size in enumerate(sizes) if safe_bytes and size > safe_bytes]:
            try:
                longer = self._embeddings.request([whole[row] + _OTHER_WORDS for row in unsure])
            except TooLongError:
                if not self._info.cut_bytes:  # this server refuses, so it has cut nothing
                    return vectors
                longer = vectors[unsure]
            # If more words at its end change nothing, the server did not read to the end.
            for row in np.array(unsure)[(vectors[unsure] * longer).sum(axis=1) > SAME_TEXT]:
                vectors[row] = self._in_halves(texts[row], prompt, safe_bytes)
        return vectors

    def _in_halves(self, text: str, prompt: str, safe_bytes: int | None) -> Floats:
        if len(text) < _LEAST_TO_HALVE:
            raise TooLongError(
                "the embedding server has no room for a text after the prompt; see its context"
            )
        if not self._warned:
            self._warned = True
            _log.warning(
                "Some texts are too long for the embedding server, and are embedded in parts. To avoid that, "
                "serve the model with a longer context, or name its tokenizer in embed.tokenizer."
            )
        middle = max(text.rfind(" ", 0, len(text) // 2), len(text) // 2 - 15)
        halves = [half.strip() or "." for half in (text[:middle], text[middle:])]  # servers refuse ""
        total: Floats = self._embed(halves, prompt, safe_bytes).sum(axis=0)
        return total / np.linalg.norm(total)
