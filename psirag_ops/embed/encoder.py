"""A loaded encoder, run as fast as this machine allows."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from tokenizers import Tokenizer

from psirag_ops.arrays import Floats
from psirag_ops.embed.model import load_model, model_tokenizer, use_threads
from psirag_ops.store.manifest import EncoderInfo

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

# On a CPU, a batch whose activations stay in one core's cache beats a large one split across cores.
_BATCH_TOKENS = {"cpu": 640, "gpu": 32_768}
_MAX_QUERY_TOKENS = 512
# A small model gains little from a second thread, whose spinning takes a core from the searches.
_PARAMETERS_PER_QUERY_THREAD = 50_000_000

_loaded: dict[EncoderInfo, "Encoder"] = {}
_loading = threading.Lock()


def get_encoder(info: EncoderInfo) -> "Encoder":
    """This process's one copy of the encoder."""
    with _loading:
        if info not in _loaded:
            _loaded[info] = Encoder(info, load_model(info.model, info.revision))
        return _loaded[info]


class Encoder:
    """Thread-safe. Queries that arrive together are encoded together."""

    def __init__(self, info: EncoderInfo, model: "SentenceTransformer") -> None:
        import torch

        self.info = info
        self._model = model
        on_cpu = model.device.type == "cpu"
        self._batch_tokens = _BATCH_TOKENS["cpu" if on_cpu else "gpu"]
        self._workers = ThreadPoolExecutor(
            torch.get_num_threads() if on_cpu else 1, "embed", use_threads, (1,)
        )
        earned = sum(weights.numel() for weights in model.parameters()) // _PARAMETERS_PER_QUERY_THREAD
        threads = min(max(earned, 1), torch.get_num_threads())
        self._query_worker = ThreadPoolExecutor(1, "embed-query", use_threads, (threads,))
        self._waiting: list[tuple[str, Future[Floats]]] = []
        self._waiting_lock = threading.Lock()
        self._tokenizing = threading.Lock()  # the model's tokenizer changes its own settings in each call

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """Neither pads nor truncates."""
        with self._tokenizing:
            return model_tokenizer(self._model)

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
            size = max(1, self._batch_tokens // lengths[order[start]])
            batches.append(order[start : start + size])
            start += size
        return batches

    def _forward(self, texts: list[str], task: str) -> Floats:
        import torch
        from sentence_transformers.util import batch_to_device

        prompt = self.info.query_prompt if task == "query" else self.info.document_prompt
        with self._tokenizing:
            features: Any = self._model.preprocess(list(texts), prompt=prompt or None, task=task)
        with torch.inference_mode():
            output = self._model(batch_to_device(features, self._model.device), task=task)
            unit = torch.nn.functional.normalize(output["sentence_embedding"].float(), dim=1)
        vectors: Floats = unit.cpu().numpy()
        return vectors
