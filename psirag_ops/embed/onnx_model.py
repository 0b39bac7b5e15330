"""A converted model, run on the CPU by ONNX Runtime. It needs neither torch nor the model's own files."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from psirag_ops.arrays import Floats
from psirag_ops.embed.tokens import TokenIds
from psirag_ops.errors import PsiragError
from psirag_ops.store.manifest import EncoderInfo

Pair = tuple[str, str]

INPUT = "words"
"""The graph's input: one text's word embeddings, of shape (1, tokens, width)."""


@dataclass(frozen=True)
class Converted:
    """A text's vector is the mean of the rows that the graph puts out. Stored as an Arrow file of one row."""

    graph: bytes
    tokenizer: Tokenizer
    """It never pads, and only a reranker's truncates."""
    words: NDArray[np.float16]
    """The embedding table. It stays outside the graph, so that only the rows in use are read from disk."""
    precision: str

    def serialise(self) -> memoryview:
        parts = {"graph": self.graph, "tokenizer": self.tokenizer.to_str(), "words": self.words.tobytes()}
        row = pa.record_batch(
            {name: pa.array([part], pa.large_binary()) for name, part in parts.items()},
            metadata={"precision": self.precision, "width": str(self.words.shape[1])},
        )
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, row.schema) as writer:
            writer.write_batch(row)
        return memoryview(sink.getvalue())

    @classmethod
    def read(cls, path: Path) -> "Converted":
        try:
            row = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
        except (OSError, pa.ArrowException) as error:
            raise PsiragError(
                f"cannot read the encoder {path} ({error}); run `psirag index` again"
            ) from error
        about = row.schema.metadata
        words = np.frombuffer(row["words"][0].as_buffer(), np.float16).reshape(-1, int(about[b"width"]))
        tokenizer = Tokenizer.from_buffer(row["tokenizer"][0].as_py())
        return cls(row["graph"][0].as_py(), tokenizer, words, about[b"precision"].decode())


class OnnxModel:
    """Encodes one text at a time on each core: nothing is padded, and no vector depends on another text."""

    batches_queries = False

    def __init__(self, converted: Converted, info: EncoderInfo) -> None:
        self._session = _session(converted.graph)
        self.tokenizer = converted.tokenizer
        self._words, self._dimensions = converted.words, info.dimensions
        self._ids = TokenIds(self.tokenizer, info)
        self._workers = ThreadPoolExecutor(pa.cpu_count(), "embed")  # follows OMP_NUM_THREADS

    def encode(self, texts: Sequence[str], prompt: str, task: str) -> Floats:
        vectors = np.empty((len(texts), self._dimensions), np.float32)
        for row, vector in enumerate(self._workers.map(self._forward, self._ids(texts, prompt))):
            vectors[row] = vector
        return vectors

    def _forward(self, tokens: list[int]) -> Floats:
        states = self._session.run(None, {INPUT: self._words[tokens].astype(np.float32)[None]})[0]
        pooled = states[0, :, : self._dimensions].sum(axis=0)
        unit: Floats = pooled / max(np.linalg.norm(pooled), 1e-12)
        return unit


class OnnxReranker:
    """Its tokenizer truncates, and its last word embedding is what marks a pair's second text."""

    def __init__(self, converted: Converted) -> None:
        self._session, self._tokenizer = _session(converted.graph), converted.tokenizer
        self._words = converted.words
        self._workers = ThreadPoolExecutor(pa.cpu_count(), "rerank")

    def scores(self, pairs: list[Pair]) -> list[float]:
        return list(self._workers.map(self._forward, self._tokenizer.encode_batch_fast(pairs)))

    def _forward(self, pair: Encoding) -> float:
        words = self._words[pair.ids].astype(np.float32)
        words[np.array(pair.type_ids, bool)] += self._words[-1].astype(np.float32)
        return float(self._session.run(None, {INPUT: words[None]})[0].item())


def _session(graph: bytes) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its official builds report to their maker otherwise
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it comes fused
    options.enable_mem_pattern = False  # it would keep a memory plan for each length of text
    options.log_severity_level = 3  # errors
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
