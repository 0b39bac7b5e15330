"""A transformer's layers on NumPy arrays, with a row for each token of all the texts in a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numkong
import numpy as np
import orjson
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints

_STORED = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}


@dataclass(frozen=True)
class Linear:
    """Multiplies in bfloat16, on the calling thread. A row's result does not depend on the other rows."""

    packed: Any
    bias: Floats | float

    def __call__(self, rows: Floats) -> Floats:
        products = numkong.dots_packed(numkong.astype(np.ascontiguousarray(rows), "bf16"), self.packed)
        sums: Floats = np.asarray(products) + self.bias
        return sums


@dataclass(frozen=True)
class Norm:
    scale: Floats
    bias: Floats | float
    epsilon: float

    def __call__(self, rows: Floats) -> Floats:
        centred = rows - rows.mean(axis=1, keepdims=True)
        variances = np.vecdot(centred, centred)[:, None] / rows.shape[1]
        normal: Floats = centred / np.sqrt(variances + self.epsilon) * self.scale + self.bias
        return normal


class Weights:
    """A safetensors file, mapped into memory. The library reads bfloat16 only through torch."""

    def __init__(self, path: Path) -> None:
        data = np.asarray(np.memmap(path, np.uint8, "r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        header = orjson.loads(data[8:start].tobytes())
        self._tensors: dict[str, NDArray[Any]] = {
            name: data[start:][slice(*entry["data_offsets"])].view(kind).reshape(entry["shape"])
            for name, entry in header.items()
            if (kind := _STORED.get(entry.get("dtype")))
        }

    def read(self, name: str, rows: Ints | slice = slice(None)) -> Floats:
        stored = self._tensors[name][rows]
        if stored.dtype == np.uint16:
            stored = np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
        return stored.astype(np.float32, copy=False)

    def linear(self, name: str) -> Linear:
        matrix = numkong.astype(self.read(f"{name}.weight"), "bf16")
        return Linear(numkong.dots_pack(matrix, dtype="bf16"), self._bias(name))

    def norm(self, name: str, epsilon: float) -> Norm:
        return Norm(self.read(f"{name}.weight"), self._bias(name), epsilon)

    def _bias(self, name: str) -> Floats | float:
        return self.read(f"{name}.bias") if f"{name}.bias" in self._tensors else 0.0


def gelu(rows: Floats) -> Floats:
    """By tanh, which NumPy has and erf it has not. The difference is below bfloat16's rounding."""
    curve: Floats = 0.5 * rows * (1 + np.tanh(rows * (0.7978845608 + 0.0356774081 * rows * rows)))
    return curve


def attend(queries: Floats, keys: Floats, values: Floats, texts: Sequence[slice], reach: float) -> Floats:
    """Each token attends to those of its text within `reach` places. Inputs are by token, then by head."""
    mixed = np.empty(values.shape, np.float32)
    for own in texts:
        scores = queries[own].swapaxes(0, 1) @ keys[own].transpose(1, 2, 0) / math.sqrt(keys.shape[2])
        if own.stop - own.start > reach:
            places = np.arange(own.stop - own.start)
            scores[:, np.abs(places[:, None] - places) > reach] = -np.inf
        shares = np.exp(scores - scores.max(axis=2, keepdims=True))
        mixed[own] = (shares @ values[own].swapaxes(0, 1) / shares.sum(axis=2, keepdims=True)).swapaxes(0, 1)
    return mixed.reshape(len(mixed), -1)
