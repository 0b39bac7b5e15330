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
