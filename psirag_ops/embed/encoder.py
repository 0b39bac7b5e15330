"""A loaded encoder, run as fast as this machine allows."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
from tokenizers import Tokenizer

from psirag_ops.arrays import Floats
from psirag_ops.embed.devices import gpu
from psirag_ops.embed.onnx_model import Converted, OnnxModel
from psirag_ops.errors import PsiragError
from psirag_ops.settings.embed import EmbedSettings
from psirag_ops.store.manifest import EncoderInfo
from psirag_ops.user_cache import is_whole

_MAX_QUERY_TOKENS = 512
_WORTH_A_GPU = 200_000  # characters; the CPU is done with fewer before torch is imported

_loading = threading.RLock()
_query_encoders: dict[EncoderInfo, "Encoder"] = {}


class Model(Protocol):
    tokenizer: Tokenizer
    """Neither pads nor truncates."""
    batches_queries: bool
    """Whether several queries in one call cost less than a call for each."""

    def encode(self, texts: Sequence[str], prompt: str, task: str) -> Floats:
        """Unit rows, for any number of texts. `task` is "query" or "document". Thread-safe."""


def query_encoder(info: EncoderInfo, published: Callable[[], Path | None] = lambda: None) -> "Encoder":
    """This process's one copy. `published` gives the converted encoder that came with the index, if any."""
    if info not in _query_encoders:
        with _loading:
            if info not in _query_encoders:
                _query_encoders[info] = _load(info, published)
    return _query_encoders[info]


def document_encoder(info: EncoderInfo, characters: int, server: EmbedSettings | None = None) -> "Encoder":
    """The quickest way to embed this much text, counting the time to load it."""
    if info.url:
        return _remote(info, server)
    with _loading:
        worth_it = characters > _WORTH_A_GPU or _in_torch.cache_info().currsize
        return _in_torch(info, device) if worth_it and (device := gpu()) else query_encoder(info)


def _load(info: EncoderInfo, published: Callable[[], Path | None]) -> "Encoder":
    if info.url:
        return _remote(info, None)
    if (file := published()) is None or not is_whole(file):
        from psirag_ops.embed.portable import encoder_file

        file = encoder_file(info)
    return Encoder(info, OnnxModel(Converted.read(file), info)) if file else _in_torch(info, gpu() or "cpu")


def _remote(info: EncoderInfo, server: EmbedSettings | None) -> "Encoder":
    from psirag_ops.embed.remote import remote_model

    return Encoder(info, remote_model(info, server))


@cache
def _in_torch(info: EncoderInfo, device: str) -> "Encoder":
    from psirag_ops.embed.model import needs_torch

    with needs_torch(info.model):
        from psirag_ops.embed.torch_model import TorchModel

    return Encoder(info, TorchModel.load(info, device), on_gpu=device != "cpu")


class Encoder:
    """Thread-safe. Queries that arrive together are encoded together, if the model gains by that."""

    def __init__(self, info: EncoderInfo, model: Model, *, on_gpu: bool = False) -> None:
        self.info, self.on_gpu = info, on_gpu
        self.tokenizer = model.tokenizer
        self._model = model
        self._query_worker = ThreadPoolExecutor(1, "embed-query")
        self._waiting: list[tuple[str, Future[Floats]]] = []
        self._waiting_lock = threading.Lock()

    def documents(self, texts: Sequence[str]) -> Floats:
        return self._finite(self._model.encode(texts, self.info.document_prompt, "document"))

    def queries(self, texts: Sequence[str]) -> Floats:
        return self._finite(self._encode_queries(texts))

    def query(self, text: str) -> Floats:
        if not self._model.batches_queries:
            alone: Floats = self.queries([text])[0]
            return alone
        vector: Future[Floats] = Future()
        with self._waiting_lock:
            self._waiting.append((text, vector))
            if len(self._waiting) == 1:  # otherwise a job that will take the whole list is already queued
                self._query_worker.submit(self._serve_waiting)
        return self._finite(vector.result())

    def _serve_waiting(self) -> None:
        with self._waiting_lock:
            waiting, self._waiting = self._waiting, []
        try:
            vectors = self._encode_queries([text for text, _ in waiting])
            for (_, future), vector in zip(waiting, vectors, strict=True):
                future.set_result(vector)
        except Exception as error:
            for _, future in waiting:
                if not future.done():
                    future.set_exception(error)

    def _encode_queries(self, texts: Sequence[str]) -> Floats:
        return self._model.encode([self._clip(text) for text in texts], self.info.query_prompt, "query")

    def _clip(self, query: str) -> str:
        """Attention costs the square of the length, and a question is asked long before this."""
        offsets = self.tokenizer.encode(query, add_special_tokens=False).offsets
        return query[: offsets[_MAX_QUERY_TOKENS][0]] if len(offsets) > _MAX_QUERY_TOKENS else query

    def _finite(self, vectors: Floats) -> Floats:
        if not np.isfinite(vectors).all():
            raise PsiragError(
                f"the encoder {self.info.model} gave a vector that is not finite; "
                "check its weights, or index with another --embed-model"
            )
        return vectors
