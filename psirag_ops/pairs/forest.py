"""The spanning tree of each partition, whether there is one of a million rows or 100,000 of three."""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

from psirag_ops.arrays import Floats, Ints
from psirag_ops.engine.protocol import Engine
from psirag_ops.pairs import dense
from psirag_ops.pairs.cache import NeighbourCache
from psirag_ops.pairs.score import Pairs, row_hashes
from psirag_ops.progress import Progress

_CPU_EXACT, _GPU_EXACT = 1_000_000, 10_000_000


def spanning_pairs(
    vectors: Floats,
    partitions: Ints,
    engine: Engine,
    *,
    exact_up_to: int | None = sys.maxsize,
    cache: NeighbourCache | None = None,
    progress: Progress | None = None,
) -> Pairs:
    """Best first. `partitions` numbers each row's, ascending; no vector is longer than 1.

    Copies of a vector pair with the first of them, ahead of all else, and are compared with nothing.
    With `exact_up_to` None, pairs are exact for as many rows as the engine compares in minutes.
    """
    originals = _originals(vectors, partitions)
    is_copy = originals != np.arange(len(vectors))
    rows, copies = np.flatnonzero(~is_copy), np.flatnonzero(is_copy)
    found = [Pairs(originals[copies], copies, np.full(len(copies), np.inf))]
    _, starts, sizes = np.unique(partitions[rows], return_index=True, return_counts=True)
    if len(rows) == len(starts):
        return found[0].ranked()

    matrix, large = engine.share(vectors), sizes > dense.MAX_ROWS
    found += map(
        Pairs.from_table, engine.map(dense.span_batch, [*dense.batches(matrix, rows, starts, sizes)])
    )
    for start, size in zip(starts[large], sizes[large], strict=True):
        # Imported late: small corpora never load Numba, let alone wait for it to compile.
        from psirag_ops.pairs.knn import span_by_neighbours
        from psirag_ops.pairs.space import Space

        space = Space(engine, matrix, rows[start : start + size], vectors.shape[1])
        limit = exact_up_to if exact_up_to is not None else _GPU_EXACT if engine.gpus else _CPU_EXACT
        with threadpool_limits(1, user_api="blas"):  # the engine already runs a task on each core
            found.append(
                span_by_neighbours(space, progress or Progress(quiet=True), cache, exact=size <= limit)
            )
    return Pairs.join(found).ranked()


def _originals(vectors: Floats, partitions: Ints) -> Ints:
    """For each row, the first in its partition with the same vector."""
    kinds = np.unique(row_hashes(vectors), return_inverse=True)[1]
    _, first, which = np.unique(partitions * len(vectors) + kinds, return_index=True, return_inverse=True)
    return first[which]
