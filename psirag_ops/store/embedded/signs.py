"""Vectors as one bit a dimension: the first sieve of a search, where even a scan of bytes would be slow."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from psirag_ops.arrays import Floats

Distances = NDArray[np.unsignedinteger]

_BLOCK = 32_768  # rows whose bits stay in a core's cache
_HEEDED = 0.45  # of the query's dimensions. The weaker ones would add more noise than evidence.


class Signs(NamedTuple):
    words: NDArray[np.uint64]
    """Which dimensions are above the centre's. A column for each vector, so that NumPy's loops are long."""
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, vectors: Floats) -> "Signs":
        sample = vectors[:: len(vectors) // _BLOCK + 1]
        centre = sample.mean(axis=0)
        blocks = [_packed(vectors[at : at + _BLOCK] > centre) for at in range(0, len(vectors), _BLOCK)]
        return cls(np.ascontiguousarray(np.hstack(blocks)), centre, sample.std(axis=0))

    def distances(self, vector: Floats, rows: slice) -> Distances:
        """In how many of the query's strong dimensions each row lies on the other side."""
        weights = (vector - self.centre) * self.spread
        strong = np.abs(weights) >= np.quantile(np.abs(weights), 1 - _HEEDED)
        query, heeded, words = _packed(weights[None] > 0), _packed(strong[None]), self.words[:, rows]
        distances: Distances = np.empty(words.shape[1], np.min_scalar_type(strong.sum()))
        for at in range(0, len(distances), _BLOCK):
            differing = words[:, at : at + _BLOCK] ^ query
            differing &= heeded
            np.bitwise_count(differing).sum(axis=0, dtype=distances.dtype, out=distances[at : at + _BLOCK])
        return distances


def _packed(bits: NDArray[np.bool_]) -> NDArray[np.uint64]:
    whole = np.pad(np.packbits(bits, axis=1), [(0, 0), (0, -bits.shape[1] % 64 // 8)])
    return whole.view(np.uint64).T
