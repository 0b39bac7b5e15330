"""Which vectors are worth scoring exactly: by their binary form if there are many, then by int8."""

import numpy as np

from psirag_ops.arrays import Floats, Ints
from psirag_ops.store.embedded.binary import BinaryVectors, rescore_nearest
from psirag_ops.store.embedded.int8 import Int8Vectors
from psirag_ops.store.top import top

_GATHER_COST, _BINARY_COST = 7, 0.3  # of reading a row by its number, and of its bits, in rows of a scan


def shortlist(
    codes: Int8Vectors, signs: BinaryVectors | None, vector: Floats, rows: slice, refs: Ints, count: int
) -> Ints:
    """About the nearest `count` of `refs`, ascending. They are some or all of `rows`."""
    total = rows.stop - rows.start
    if _GATHER_COST * len(refs) < total * (_BINARY_COST if signs else 1):
        return np.sort(top(codes.scores(vector, refs), count, refs).refs)
    own = slice(None) if len(refs) == total else refs - rows.start
    if signs:
        found = rescore_nearest(
            signs.distances(vector, rows)[own],
            lambda places, best: top(codes.scores(vector, refs[places]), best, places),
            count,
            total // _GATHER_COST,
        )
        if found is not None:
            return refs[np.sort(found.refs)]
    return np.sort(top(codes.scores(vector, rows)[own], count, refs).refs)
