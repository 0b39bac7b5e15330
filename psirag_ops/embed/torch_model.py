"""Any sentence-transformers model, in torch: on a GPU, or on the CPU if it cannot be converted."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device
from threadpoolctl import threadpool_limits

from psirag_ops.arrays import Floats
from psirag_ops.embed.model import load_model, model_tokenizer, precision
from psirag_ops.store.manifest import EncoderInfo

# On a CPU, a batch whose activations stay in one core's cache beats a large one split across cores.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 640, 32_768
# A small model gains little from a second thread, whose spinning takes a core from the searches.
_PARAMETERS_PER_QUERY_THREAD = 50_000_000


class TorchModel:
    batches_queries = True

    def __init__(self, model: SentenceTransformer, dimensions: int) -> None:
        self._model, self._dimensions = model, dimensions
        on_cpu, cores = model.device.type == "cpu", torch.get_num_threads()
        self.tokenizer = model_tokenizer(model)
        self._batch_tokens = _CPU_BATCH_TOKENS if on_cpu else _GPU_BATCH_TOKENS
        earned = sum(weights.numel() for weights in model.parameters()) // _PARAMETERS_PER_QUERY_THREAD
        self._workers = ThreadPoolExecutor(cores if on_cpu else 1, "embed", partial(_limit_threads, 1))
        self._query_worker = ThreadPoolExecutor(
            1, "embed", partial(_limit_threads, min(max(earned, 1), cores))
        )
        self._tokenizing = threading.Lock()  # the model's tokenizer changes its own settings in each call

    @classmethod
    def load(cls, info: EncoderInfo) -> "TorchModel":
        model = load_model(info.model, info.revision, precision(), device=None)
        model.max_seq_length = info.max_tokens
        return cls(model, info.dimensions)

    def encode(self, texts: Sequence[str], prompt: str, task: str) -> Floats:
        vectors = np.empty((len(texts), self._dimensions), np.float32)
        batches = self._batches(texts)
        pool = self._query_worker if task == "query" and len(batches) == 1 else self._workers
        results = pool.map(lambda rows: self._forward([texts[row] for row in rows], prompt, task), batches)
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

    def _forward(self, texts: Sequence[str], prompt: str, task: str) -> Floats:
        with self._tokenizing:
            features: Any = self._model.preprocess(list(texts), prompt=prompt or None, task=task)
        with torch.inference_mode():
            output = self._model(batch_to_device(features, self._model.device), task=task)
            unit = torch.nn.functional.normalize(
                output["sentence_embedding"][:, : self._dimensions].float(), dim=1
            )
        vectors: Floats = unit.cpu().numpy()
        return vectors


def _limit_threads(threads: int) -> None:
    """Limits torch in the calling thread alone; `torch.set_num_threads` would change the process."""
    torch.get_num_threads()  # torch sets a thread up at first use, which would undo the limit
    threadpool_limits(threads, user_api="openmp")
