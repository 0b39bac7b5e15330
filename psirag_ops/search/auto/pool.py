"""The chunks under consideration for one query, each with its cosine and its BM25 score term by term."""

from collections.abc import Sequence

import numpy as np

from psirag_ops.arrays import Floats, Ints
from psirag_ops.search.fusion import scores_of
from psirag_ops.store.protocol import Ranking, View

Members = tuple[Ints, Ints]
"""For each chunk of some groups that is in the pool: its group's number, and its row."""


class Pool:
    """A chunk's row never changes."""

    def __init__(self, view: View, vector: Floats, terms: Sequence[str], dense: Ranking) -> None:
        self._view, self._vector = view, vector
        self.terms, self.dense = terms, dense
        self.refs: Ints = np.empty(0, np.int64)
        self.cosines: Floats = np.empty(0, np.float32)
        self.term_scores: Floats = np.empty((0, len(terms)), np.float32)
        self._order: Ints = np.empty(0, np.int64)

    def add(self, *groups: Ints) -> None:
        """At most two calls to the store, however many chunks."""
        refs = np.unique(np.concatenate([*groups, self.refs[:0]]))
        refs = refs[self.rows(refs) < 0]
        if not len(refs):
            return
        cosines = scores_of(refs, self.dense, np.nan)
        if (unknown := np.isnan(cosines)).any():
            asked = refs[unknown]
            cosines[unknown] = scores_of(asked, self._view.nearest(self._vector, len(asked), among=asked), -1)
        self.refs = np.concatenate([self.refs, refs])
        self.cosines = np.concatenate([self.cosines, cosines])
        self.term_scores = np.concatenate([self.term_scores, self._view.term_scores(self.terms, refs)])
        self._order = np.argsort(self.refs)

    def rows(self, refs: Ints) -> Ints:
        """-1 for a chunk that is not here."""
        if not len(self.refs):
            return np.full(len(refs), -1)
        rows = self._order[np.minimum(self.refs.searchsorted(refs, sorter=self._order), len(self.refs) - 1)]
        return np.where(self.refs[rows] == refs, rows, -1)

    def members(self, groups: Sequence[Ints]) -> Members:
        numbers = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        rows = self.rows(np.concatenate([*groups, self.refs[:0]]))
        return numbers[rows >= 0], rows[rows >= 0]
