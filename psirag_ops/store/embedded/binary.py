"""Binary quantisation: one bit for each dimension, to choose which rows of a large version to rescore."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints
from psirag_ops.store.protocol import Ranking
from psirag_ops.store.top import top

Distances = NDArray[np.unsignedinteger]

_BLOCK = 32_768  # rows whose bits stay in a core's cache
_HEEDED = 0.45  # of the query's dimensions. The weaker ones would add more noise than evidence.
_FIRST_ROWS, _SAMPLE_STEP = 2000, 64
_JUDGED, _DEVIATIONS = 40, 2.1


class BinaryVectors(NamedTuple):
    words: NDArray[np.uint64]
    """Which dimensions are above the centre's. A column for each vector, so that NumPy's loops are long."""
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, vectors: Floats) -> "BinaryVectors":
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


def rescore_nearest(
    distances: Distances, rank: Callable[[Ints, int], Ranking], count: int, most: int
) -> Ranking | None:
    """The best `count` places, or None if finding them would mean ranking more than `most`.

    `rank` gives the best so many of some places, as far as they are in scope. The best so far show at which
    distances the best lie, and the search widens until it is well past those. So recall does not rest on
    the encoder or on the query; where the bits say little, the time does.
    """
    wanted, sample = max(count, _JUDGED), np.sort(distances[::_SAMPLE_STEP], kind="stable")
    limit, done = int(sample[: max(_FIRST_ROWS, 4 * wanted) // _SAMPLE_STEP][-1]), -1
    best = Ranking(np.empty(0, np.int64), np.empty(0, np.float32))
    while len(places := np.flatnonzero(distances <= limit)) <= most:
        if len(new := places[distances[places] > done]):
            more = rank(new, wanted)
            refs, scores = np.append(best.refs, more.refs), np.append(best.scores, more.scores)
            order = np.argsort(refs)
            best = top(scores[order], wanted, refs[order])
        judged = distances[best.refs[: max(_JUDGED, wanted // 5)]]
        needed = judged.mean() + _DEVIATIONS * max(judged.std(), 1) if len(best.refs) == wanted else limit + 2
        if needed <= limit + 0.5 or len(places) == len(distances):
            return Ranking(best.refs[:count], best.scores[:count])
        limit, done = math.ceil(needed) + 1, limit
    return None


def _packed(bits: NDArray[np.bool_]) -> NDArray[np.uint64]:
    whole = np.pad(np.packbits(bits, axis=1), [(0, 0), (0, -bits.shape[1] % 64 // 8)])
    return whole.view(np.uint64).T
