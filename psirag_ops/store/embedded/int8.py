"""Int8 quantisation. A scan is bound by memory, so reading a quarter of the bytes is the gain."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints

_BLOCK = 4096


class Int8Vectors(NamedTuple):
    values: NDArray[np.int8]
    steps: Floats
    """What one unit is worth in each dimension."""

    @classmethod
    def of(cls, vectors: Floats) -> "Int8Vectors":
        """Each dimension's range is centred; that moves all of a query's scores alike, so not their order."""
        low, high = vectors.min(axis=0, initial=1), vectors.max(axis=0, initial=-1)
        steps = np.maximum(high - low, 1e-9) / 254
        values = np.empty(vectors.shape, np.int8)
        for start in range(0, len(vectors), _BLOCK):
            values[start : start + _BLOCK] = np.rint(
                (vectors[start : start + _BLOCK] - (low + high) / 2) / steps
            )
        return cls(values, steps.astype(np.float32))

    def scores(self, vector: Floats, rows: slice | Ints) -> Floats:
        """Ordered nearly as the cosines are: good for a shortlist that is then scored exactly."""
        import numkong

        weights = vector * self.steps
        query = np.rint(weights * (127 / max(float(np.abs(weights).max()), 1e-30))).astype(np.int8)
        values = self.values[rows] if isinstance(rows, slice) else self.values.take(rows, axis=0)
        return np.asarray(numkong.cdist(values, query[None], metric="dot"), np.float32).ravel()
