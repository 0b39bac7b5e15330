"""Each row's best partners so far, in a form that outlives additions and deletions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from psirag_ops.pairs.score import Pairs, Scores

EMPTY = np.iinfo(np.int32).max  # ranks after every row


@dataclass(frozen=True)
class Neighbours:
    """Of the rows that a row was compared with, all that score above its floor are in its list."""

    others: NDArray[np.int32]
    """Best first, then `EMPTY` places."""
    scores: Scores
    """An empty place holds the floor."""

    @classmethod
    def above(cls, floors: Scores, length: int) -> "Neighbours":
        others = np.full((len(floors), length), EMPTY, np.int32)
        return cls(others, np.repeat(floors[:, None], length, axis=1))

    @classmethod
    def unknown(cls, count: int, length: int) -> "Neighbours":
        return cls.above(np.full(count, -np.inf), length)

    @property
    def floors(self) -> Scores:
        return self.scores[:, -1]

    def pairs(self) -> Pairs:
        filled = self.others != EMPTY
        return Pairs(np.nonzero(filled)[0], self.others[filled].astype(np.int64), self.scores[filled])

    def carry_over(self, old: "Neighbours", rows: NDArray[np.int32], moved: NDArray[np.int32]) -> None:
        """Take some `old` lists as those of `rows`. Each old row has `moved`, or is `EMPTY` if deleted.

        A list that deletions have left less than half full stays unknown.
        """
        others = np.append(moved, np.int32(EMPTY)).take(old.others, mode="clip")
        scores, gone = old.scores.copy(), others == EMPTY

        holed = np.flatnonzero(gone.any(axis=1))
        closed_up = np.argsort(gone[holed], axis=1, kind="stable")
        floored = np.where(gone[holed], scores[holed, -1:], scores[holed])
        others[holed] = np.take_along_axis(others[holed], closed_up, axis=1)
        scores[holed] = np.take_along_axis(floored, closed_up, axis=1)

        length = others.shape[1]
        kept = (rows != EMPTY) & (others[:, (length - 1) // 2] != EMPTY)
        self.others[rows[kept]], self.scores[rows[kept]] = others[kept], scores[kept]
