"""Centres of sets of vectors, computed without BLAS so that they are the same on every run."""

import numpy as np
from scipy.sparse import csr_array

from psirag_ops.arrays import Floats, Ints


def add_runs(vectors: Floats, rows: Ints, starts: Ints) -> Floats:
    """The sum of each run of `vectors[rows]`, added in that order."""
    members = (np.ones(len(rows), np.float32), rows, np.append(starts, len(rows)))
    sums: Floats = csr_array(members, (len(starts), len(vectors))) @ vectors
    return sums


def unit(vectors: Floats) -> Floats:
    """Rows of length 1, or of 0 where they have no direction."""
    lengths = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    unit: Floats = np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 1e-12)
    return unit


def permute_rows(matrix: Floats, order: Ints, batch: int = 1024) -> None:
    """`matrix[:] = matrix[order]`, without a second matrix."""
    place_of, row_at = np.arange(len(order)), np.arange(len(order))
    for start in range(0, len(order), batch):
        end = min(start + batch, len(order))
        places = place_of[order[start:end]]
        wanted, in_the_way = matrix[places], np.ones(end - start, bool)
        in_the_way[places[places < end] - start] = False
        displaced, vacated = start + np.flatnonzero(in_the_way), places[places >= end]
        matrix[vacated], row_at[vacated] = matrix[displaced], row_at[displaced]
        place_of[row_at[vacated]] = vacated
        matrix[start:end] = wanted
