"""A dot product that every machine, library and block shape agrees on, to the last bit.

Coordinates are rounded to multiples of 2^-26. Every product and partial sum of two unit vectors is
then a multiple of 2^-52 below 2, which float64 holds exactly, so the order of summation is of no account.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints
from psirag_ops.engine.protocol import Rows

Scores = NDArray[np.float64]
Hashes = NDArray[np.uint64]

GRID = np.float32(2**26)


class Pairs(NamedTuple):
    first: Ints
    second: Ints
    scores: Scores

    @classmethod
    def join(cls, parts: list["Pairs"]) -> "Pairs":
        nothing = (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    @classmethod
    def from_table(cls, table: pa.Table) -> "Pairs":
        return cls(*(table[name].to_numpy() for name in cls._fields))

    def to_table(self) -> pa.Table:
        return pa.table(self._asdict())

    def renumbered(self, rows: Ints) -> "Pairs":
        return Pairs(rows[self.first], rows[self.second], self.scores)

    def ranked(self) -> "Pairs":
        """Best first, each with its lower row first."""
        low, high = np.minimum(self.first, self.second), np.maximum(self.first, self.second)
        order = np.lexsort((high, low, -self.scores))
        return Pairs(low[order], high[order], self.scores[order])


def window(matrix: Rows, rows: Ints) -> Floats:
    """A shared matrix as far as its `rows` reach. It is a view, so only rows that are used are read."""
    view = np.ascontiguousarray(matrix[0 : int(rows.max()) + 1]).view(np.ndarray)
    view.flags.writeable = False  # as a mapped file is, or Numba would compile each kernel twice
    return view


def gather(matrix: Rows, rows: Ints) -> Floats:
    """Some `rows` of a shared matrix, rounded to the grid."""
    taken = window(matrix, rows)[rows]
    taken *= GRID
    np.rint(taken, out=taken)
    taken /= GRID
    return taken


def row_hashes(vectors: Floats) -> Hashes:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, np.ascontiguousarray(vectors)), np.uint64, len(vectors))
