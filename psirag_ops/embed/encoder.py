"""A loaded encoder, run as fast as this machine allows."""

import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Protocol

import numpy as np
from tokenizers import Tokenizer

from psirag_ops.arrays import Floats
from psirag_ops.embed.light import LightModel
from psirag_ops.embed.model import load_model, model_folder
from psirag_ops.store.manifest import EncoderInfo

_MAX_QUERY_TOKENS = 512
# In characters. The light model is half as fast on documents, so torch soon earns its import.
_FEW_IN_ALL, _FEW_IN_ONE = 60_000, 4000

_loading = threading.RLock()
_embedded = 0


class Model(Protocol):
    tokenizer: Tokenizer
    """Neither pads nor truncates."""
    batch_tokens: int
    workers: int
    """How many batches to encode at once."""

    def enter_thread(self, *, queries: bool) -> None:
        """Called by each thread that will encode: the one for single queries, or one of the `workers`."""

    def encode(self, texts: Sequence[str], prompt: str, task: str) -> Floats:
        """Unit rows. `task` is "query" or "document"."""


def query_encoder(info: EncoderInfo) -> "Encoder":
    """This process's one copy. It is the light model where there is one, so that all interfaces agree."""
    with _loading:
        return _light(info) or _heavy(info)


def document_encoder(info: EncoderInfo, lengths: Sequence[int]) -> "Encoder":
    """The quickest way to embed texts of these `lengths`, counting the time to load it."""
    global _embedded
    with _loading:
        _embedded += sum(lengths)
        few = _embedded <= _FEW_IN_ALL and max(lengths, default=0) <= _FEW_IN_ONE
        return query_encoder(info) if few and "sentence_transformers" not in sys.modules else _heavy(info)


@cache
def _light(info: EncoderInfo) -> "Encoder | None":
    folder = model_folder(info.model, info.revision)
    with suppress(ValueError, KeyError, OSError):
        return Encoder(info, LightModel(folder, info))
    return None


@cache
def _heavy(info: EncoderInfo) -> "Encoder":
    from psirag_ops.embed.heavy import HeavyModel

    return Encoder(info, HeavyModel(load_model(info.model, info.revision)))


class Encoder:
    """Thread-safe. Queries that arrive together are encoded together."""

    def __init__(self, info: EncoderInfo, model: Model) -> None:
        self.info = info
        self.tokenizer = model.tokenizer
        self._model = model
        self._workers = ThreadPoolExecutor(model.workers, "embed", partial(model.enter_thread, queries=False))
        self._query_worker = ThreadPoolExecutor(1, "embed-query", partial(model.enter_thread, queries=True))
        self._waiting: list[tuple[str, Future[Floats]]] = []
        self._waiting_lock = threading.Lock()

    def documents(self, texts: Sequence[str]) -> Floats:
        return self._many(texts, "document")

    def queries(self, texts: Sequence[str]) -> Floats:
        return self._many([self._clip(text) for text in texts], "query")

    def query(self, text: str) -> Floats:
        vector: Future[Floats] = Future()
        clipped = self._clip(text)
        with self._waiting_lock:
            self._waiting.append((clipped, vector))
        self._query_worker.submit(self._serve_waiting)
        return vector.result()

    def _serve_waiting(self) -> None:
        with self._waiting_lock:
            waiting, self._waiting = self._waiting, []
        try:
            texts = [text for text, _ in waiting]
            for rows in self._batches(texts):
                vectors = self._forward([texts[row] for row in rows], "query")
                for row, vector in zip(rows, vectors, strict=True):
                    waiting[row][1].set_result(vector)
        except Exception as error:
            for _, future in waiting:
                if not future.done():
                    future.set_exception(error)

    def _clip(self, query: str) -> str:
        """Attention costs the square of the length, and a question is asked long before this."""
        offsets = self.tokenizer.encode(query, add_special_tokens=False).offsets
        return query[: offsets[_MAX_QUERY_TOKENS][0]] if len(offsets) > _MAX_QUERY_TOKENS else query

    def _many(self, texts: Sequence[str], task: str) -> Floats:
        vectors = np.empty((len(texts), self.info.dimensions), np.float32)
        batches = self._batches(texts)
        results = self._workers.map(lambda rows: self._forward([texts[row] for row in rows], task), batches)
        for rows, result in zip(batches, results, strict=True):
            vectors[rows] = result
        return vectors

    def _batches(self, texts: Sequence[str]) -> list[list[int]]:
        """Texts of like length together, so that little is padding."""
        lengths = [max(1, len(encoding)) for encoding in self.tokenizer.encode_batch_fast(list(texts))]
        order = sorted(range(len(texts)), key=lengths.__getitem__, reverse=True)
        batches, start = [], 0
        while start < len(order):
            size = max(1, self._model.batch_tokens // lengths[order[start]])
            batches.append(order[start : start + size])
            start += size
        return batches

    def _forward(self, texts: list[str], task: str) -> Floats:
        prompt = self.info.query_prompt if task == "query" else self.info.document_prompt
        return self._model.encode(texts, prompt, task)
