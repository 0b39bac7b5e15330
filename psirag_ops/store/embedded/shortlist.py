"""Which vectors are worth scoring exactly: sieved by their signs if there are many, then by their bytes."""

import math
from collections.abc import Callable

import numpy as np

from psirag_ops.arrays import Floats, Ints
from psirag_ops.store.embedded.codes import Codes
from psirag_ops.store.embedded.signs import Distances, Signs
from psirag_ops.store.embedded.top import top

_GATHER_COST, _SIEVE_COST = 7, 0.3  # of reading a row by its number, and of its signs, in rows of a scan
_FIRST_ROWS, _SAMPLE_STEP = 2000, 64
_JUDGED, _DEVIATIONS = 40, 2.1


def shortlist(codes: Codes, signs: Signs | None, vector: Floats, rows: slice, refs: Ints, count: int) -> Ints:
    """About the nearest `count` of `refs`, ascending. They are some or all of `rows`."""
    total = rows.stop - rows.start
    if _GATHER_COST * len(refs) < total * (_SIEVE_COST if signs else 1):
        return np.sort(top(codes.scores(vector, refs), count, refs).refs)
    own = slice(None) if len(refs) == total else refs - rows.start
    if signs:
        distances = signs.distances(vector, rows)[own]
        found = _sieve(distances, lambda places: codes.scores(vector, refs[places]), count, total)
        if found is not None:
            return refs[np.sort(found)]
    return np.sort(top(codes.scores(vector, rows)[own], count, refs).refs)


def _sieve(distances: Distances, scores: Callable[[Ints], Floats], count: int, total: int) -> Ints | None:
    """The places of the best, or None if signs say so little here that a scan of `total` rows costs less.

    The best of what passes show at which distances the best lie. The sieve widens until it is well past them,
    so recall does not rest on the encoder or the query.
    """
    sample = np.sort(distances[::_SAMPLE_STEP], kind="stable")
    limit = int(sample[: max(_FIRST_ROWS, 4 * count) // _SAMPLE_STEP][-1])
    while _GATHER_COST * len(places := np.flatnonzero(distances <= limit)) < total:
        best = top(scores(places), count, places).refs
        judged = distances[best[:_JUDGED]]
        needed = judged.mean() + _DEVIATIONS * max(judged.std(), 1)
        if needed <= limit + 0.5 and (len(best) == count or len(places) == len(distances)):
            return best
        limit = max(math.ceil(needed), limit) + 1
    return None
