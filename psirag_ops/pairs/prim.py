"""Spanning trees of small sets, many at a time: Prim's algorithm on all their scores. Nothing to compile."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import Ints
from psirag_ops.engine.protocol import Rows
from psirag_ops.pairs.score import Pairs, gather

MAX_ROWS = 1024
_BATCH_ROWS = 8192


@dataclass(frozen=True)
class Batch:
    matrix: Rows
    sets: Ints
    """One ascending set of the matrix's rows in each row, all of one size."""


def batches(matrix: Rows, rows: Ints, starts: Ints, sizes: Ints) -> Iterator[Batch]:
    """The sets `rows[start : start + size]` that are small and have a pair."""
    for size in np.unique(sizes[(sizes > 1) & (sizes <= MAX_ROWS)]).tolist():
        sets, step = rows[starts[sizes == size, None] + np.arange(size)], _BATCH_ROWS // size
        for at in range(0, len(sets), step):
            yield Batch(matrix, sets[at : at + step])


def span_batch(batch: Batch) -> pa.Table:
    count, size = batch.sets.shape
    vectors = gather(batch.matrix, batch.sets.ravel()).astype(np.float64).reshape(count, size, -1)
    scores = vectors @ vectors.transpose(0, 2, 1)
    each, places = np.arange(count), np.arange(size)
    pair_rank = np.minimum.outer(places, places) * size + np.maximum.outer(places, places)

    # For each row outside the tree, its best pair with a row inside.
    best, partner = np.full((count, size), -np.inf), np.zeros((count, size), np.int64)
    outside, newest = np.ones((count, size), bool), np.zeros(count, np.int64)
    for _ in range(size - 1):
        outside[each, newest] = False
        offered, by = scores[each, newest], newest[:, None]
        better = outside & ((offered > best) | ((offered == best) & (by < partner)))
        np.copyto(best, offered, where=better)
        np.copyto(partner, by, where=better)
        waiting = np.where(outside, best, -np.inf)
        leading = waiting == waiting.max(axis=1, keepdims=True)
        newest = np.where(leading, pair_rank[partner, places], size * size).argmin(axis=1)
    partners = np.take_along_axis(batch.sets, partner, axis=1)
    return Pairs(partners[:, 1:].ravel(), batch.sets[:, 1:].ravel(), best[:, 1:].ravel()).to_table()
