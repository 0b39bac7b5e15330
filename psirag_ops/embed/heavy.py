"""Any sentence-transformers model, in torch, on a GPU if there is one."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device
from threadpoolctl import threadpool_limits

from psirag_ops.arrays import Floats
from psirag_ops.embed.model import model_tokenizer

# On a CPU, a batch whose activations stay in one core's cache beats a large one split across cores.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 640, 32_768
# A small model gains little from a second thread, whose spinning takes a core from the searches.
_PARAMETERS_PER_QUERY_THREAD = 50_000_000


class HeavyModel:
    def __init__(self, model: SentenceTransformer) -> None:
        self._model = model
        on_cpu, cores = model.device.type == "cpu", torch.get_num_threads()
        self.tokenizer = model_tokenizer(model)
        self.batch_tokens = _CPU_BATCH_TOKENS if on_cpu else _GPU_BATCH_TOKENS
        self.workers = cores if on_cpu else 1
        earned = sum(weights.numel() for weights in model.parameters()) // _PARAMETERS_PER_QUERY_THREAD
        self._query_threads = min(max(earned, 1), cores)
        self._tokenizing = threading.Lock()  # the model's tokenizer changes its own settings in each call

    def enter_thread(self, *, queries: bool) -> None:
        """Limits torch in the calling thread alone; `torch.set_num_threads` would change the process."""
        torch.get_num_threads()  # torch sets a thread up at first use, which would undo the limit
        threadpool_limits(self._query_threads if queries else 1, user_api="openmp")

    def encode(self, texts: Sequence[str], prompt: str, task: str) -> Floats:
        with self._tokenizing:
            features: Any = self._model.preprocess(list(texts), prompt=prompt or None, task=task)
        with torch.inference_mode():
            output = self._model(batch_to_device(features, self._model.device), task=task)
            unit = torch.nn.functional.normalize(output["sentence_embedding"].float(), dim=1)
        vectors: Floats = unit.cpu().numpy()
        return vectors
