"""Spanning trees of small sets, many at a time: Borůvka's algorithm on all their scores, in NumPy."""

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
    rows = batch.sets.ravel()
    vectors = gather(batch.matrix, rows).astype(np.float64).reshape(count, size, -1)
    scores = vectors @ vectors.transpose(0, 2, 1)
    places, found = np.arange(len(rows)), []
    firsts, parts = places - places % size, places  # a part is named by one of its places
    while (parts[firsts] != parts).any():
        labels = parts.reshape(count, size)
        np.putmask(scores, labels[:, :, None] == labels[:, None, :], -np.inf)
        # Of a row's equal pairs, the one with the lowest partner ranks first, and `argmax` finds that.
        columns = scores.argmax(axis=2).ravel()
        best, partners = scores.reshape(-1, size)[places, columns], firsts + columns
        low, high = np.minimum(places, partners), np.maximum(places, partners)
        order = np.lexsort((high, low, -best, parts))
        exits = order[np.diff(parts[order], prepend=-1) != 0]
        exits = exits[best[exits] > -np.inf]  # other sets are finished

        joins = places.copy()
        joins[parts[exits]] = parts[partners[exits]]
        # Two parts that chose each other chose the same pair. The lower one names the union.
        roots = (joins[joins] == places) & (places < joins)
        joins[roots] = places[roots]
        exits = exits[~roots[parts[exits]]]
        found.append(Pairs(rows[low[exits]], rows[high[exits]], best[exits]))
        while not np.array_equal(further := joins[joins], joins):
            joins = further
        parts = joins[parts]
    return Pairs.join(found).to_table()
