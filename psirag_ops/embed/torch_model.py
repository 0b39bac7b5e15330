"""Any sentence-transformers model, in torch: on a GPU, or on the CPU if it cannot be converted."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel

from psirag_ops.arrays import Floats
from psirag_ops.embed.model import load_model, model_tokenizer, precision
from psirag_ops.embed.tokens import TokenIds
from psirag_ops.store.manifest import EncoderInfo

Features = dict[str, Any]

# On a CPU, a batch whose activations stay in one core's cache beats a large one split across cores.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 640, 65_536
_GPU_BATCH_NUMBERS = 2**25  # tokens times dimensions, so that a wide model gets smaller batches
_TEXTS_AHEAD = 8192  # tokenised together, while the device works on those before them
# A small model gains little from a second thread, whose spinning takes a core from the searches.
_PARAMETERS_PER_QUERY_THREAD = 50_000_000
# Not cuDNN's, which makes a new plan for each shape.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_PER_TOKEN = {"input_ids", "attention_mask", "token_type_ids"}


class TorchModel:
    batches_queries = True

    def __init__(self, model: SentenceTransformer, info: EncoderInfo, *, gpu: bool, float16: bool) -> None:
        """With `float16`, a float32 model multiplies in half precision until that first overflows."""
        self._model, self._dimensions, self._gpu, self._float16 = model, info.dimensions, gpu, float16
        self.tokenizer = model_tokenizer(model)
        self._ids = TokenIds(self.tokenizer, info)
        self._ids_suffice = type(model[0]).__name__ == "Transformer" and self._needs_only_ids()
        self._batch_tokens = (
            min(_GPU_BATCH_TOKENS, _GPU_BATCH_NUMBERS // info.dimensions) if gpu else _CPU_BATCH_TOKENS
        )
        cores = torch.get_num_threads()
        earned = sum(weights.numel() for weights in model.parameters()) // _PARAMETERS_PER_QUERY_THREAD
        self._workers = ThreadPoolExecutor(1 if gpu else cores, "embed", partial(limit_threads, 1))
        self._query_worker = (
            self._workers
            if gpu
            else ThreadPoolExecutor(1, "embed", partial(limit_threads, min(earned or 1, cores)))
        )
        self._tokenizing = threading.Lock()  # the model's tokenizer changes its own settings in each call

    @classmethod
    def load(cls, info: EncoderInfo, device: str = "cpu") -> "TorchModel":
        model = load_model(info.model, info.revision, dtype := precision(), device)
        if type(model[0]).__name__ == "Transformer":
            model.max_seq_length = info.max_tokens
        return cls(
            model, info, gpu=device != "cpu", float16=device.startswith("cuda") and dtype == torch.float32
        )

    def encode(self, texts: Sequence[str], prompt: str, task: str) -> Floats:
        jobs = []
        for start in range(0, len(texts), _TEXTS_AHEAD):
            ids = self._ids(some := texts[start : start + _TEXTS_AHEAD], prompt)
            batches = list(self._batches(list(map(len, ids))))
            pool = self._query_worker if task == "query" and len(batches) == 1 else self._workers
            for rows, length in batches:
                features = self._features(
                    [some[row] for row in rows], [ids[row] for row in rows], length, prompt, task
                )
                jobs.append((np.add(rows, start), pool.submit(self._forward, features, task)))
        vectors = np.empty((len(texts), self._dimensions), np.float32)
        for places, job in jobs:
            vectors[places] = job.result()
        return vectors

    def _needs_only_ids(self) -> bool:
        features = self._model.preprocess(["a"], prompt="a")
        tensors = {name for name, value in features.items() if isinstance(value, torch.Tensor)}
        return {"input_ids", "attention_mask"} <= tensors <= _PER_TOKEN and self._ids.agree_with(self._model)

    def _batches(self, lengths: list[int]) -> Iterator[tuple[list[int], int]]:
        """Texts of like length together, and the length to pad them to. A GPU gets few distinct shapes."""
        order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
        start = 0
        while start < len(order):
            length = max(1, lengths[order[start]])
            if self._gpu:
                step = max(16, 2 ** length.bit_length() // 8)
                length = min(-(-length // step) * step, self._ids.info.max_tokens)
            size = max(1, self._batch_tokens // length)
            yield order[start : start + size], length
            start += size

    def _features(
        self, texts: list[str], ids: list[list[int]], length: int, prompt: str, task: str
    ) -> Features:
        with self._tokenizing:
            given = [""] if self._ids_suffice else texts
            features: Features = dict(self._model.preprocess(given, prompt=prompt or None, task=task))
        if self._ids_suffice:  # those of the empty text then only say what else the model expects
            mask = np.arange(length) < np.array(list(map(len, ids)))[:, None]
            padded = np.full(mask.shape, self._model.tokenizer.pad_token_id or 0, np.int64)
            padded[mask] = np.concatenate(ids)
            features |= {
                "input_ids": torch.from_numpy(padded),
                "attention_mask": torch.from_numpy(mask).long(),
            }
            if (kinds := features.get("token_type_ids")) is not None:
                features["token_type_ids"] = torch.full(mask.shape, int(kinds[0, 0]))
        return features

    def _forward(self, features: Features, task: str) -> Floats:
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode())
            if self._gpu:
                stack.enter_context(sdpa_kernel(_ATTENTION))
            if float16 := self._float16:
                stack.enter_context(torch.autocast(self._model.device.type, torch.float16))
            output = self._model(batch_to_device(dict(features), self._model.device), task=task)
        pooled = output["sentence_embedding"][:, : self._dimensions].float()
        vectors: Floats = torch.nn.functional.normalize(pooled, dim=1).cpu().numpy()
        if float16 and not np.isfinite(vectors).all():
            self._float16 = False
            return self._forward(features, task)
        return vectors


def limit_threads(threads: int) -> Any:
    """Limits torch in the calling thread alone; `torch.set_num_threads` would change the process."""
    torch.get_num_threads()  # torch sets a thread up at first use, which would undo the limit
    return threadpool_limits(threads, user_api="openmp")
