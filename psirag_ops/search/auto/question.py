"""A question against the pool: how well each chunk matches it, and what the picks have left open."""

import math

import numpy as np

from psirag_ops.arrays import Floats, Mask
from psirag_ops.search.auto.leads import Named
from psirag_ops.search.auto.pool import Pool
from psirag_ops.search.auto.signals import Direct
from psirag_ops.text.terms import terms

_TINY = 1e-6
_LONG = 20  # terms, past which a question's length counts no further


class Question:
    """Every signal is relative to this query's own best scores, so none depends on the encoder's scale."""

    def __init__(self, pool: Pool, named: list[Named], literacy: float, chunks: int) -> None:
        self._pool, self._named, self._literacy = pool, named, literacy
        self._worth = pool.term_scores.max(axis=0) + _TINY
        self._open = np.ones(len(pool.terms), np.float32)
        self._strengths = np.array([self._strength(name, chunks) for name in named]).reshape(-1, 2)
        self._is_subject = np.array([name.subject for name in named], bool)
        self.measure()

    def measure(self) -> None:
        """Call it when the pool has grown."""
        pool, scores = self._pool, self._pool.term_scores
        total = scores.sum(axis=1)
        self._best_total = float(total.max()) + _TINY
        self.all_terms: Floats = total / self._best_total
        top, floor = pool.dense.scores[[0, -1]]
        dense = np.clip((pool.cosines - floor) / max(top - floor, 1e-3), -2, 1)
        self._similarity = self._literacy * dense + (1 - self._literacy) * (1.5 * self.all_terms - 0.5)
        self._own_terms = scores * scores / ((scores.sum(axis=0) + _TINY) * self._worth.max(initial=_TINY))
        names, rows = pool.members([name.holders for name in self._named])
        subject = self._is_subject[names]
        self._subjects = names[subject], rows[subject]
        self._mentions = np.zeros(len(total))
        np.maximum.at(self._mentions, rows[~subject], self._strengths[names[~subject], 0])

    def cover(self, row: int, chance: float) -> None:
        self._open *= 1 - chance * (self._pool.term_scores[row] > 0)

    def signals(self, picked: Mask) -> Direct:
        open_terms = self._pool.term_scores @ self._open
        names, rows = self._subjects
        answered = np.bincount(names, picked[rows], len(self._named))
        named = np.zeros((len(picked), 2))
        np.maximum.at(named, rows, np.where(answered[:, None], 0, self._strengths)[names])
        return Direct(
            bias=1,
            similarity=self._similarity,
            open_terms=open_terms / (open_terms.max() + 0.1 * self._best_total),
            own_term=(self._own_terms * self._open).max(axis=1, initial=0),
            named=named[:, 0],
            named_words=named[:, 1],
            mentions=self._mentions,
            open_share=float(self._worth @ self._open / (self._worth.sum() + _TINY)),
            length=math.log1p(min(len(self._open), _LONG)),
        )

    def _strength(self, name: Named, chunks: int) -> tuple[float, float]:
        """By how rare its words are, and by how many they are. Both fall as more chunks share the name."""
        words = terms(name.spelling, keep_stop_words=True)
        worth = float(self._worth @ np.array([term in words for term in self._pool.terms], bool))
        crowd = (1 + math.log(len(name.holders))) ** (1 if name.subject else 0.5)
        return min(worth / math.log(chunks + 1), 2) / crowd, math.log(min(len(words) or 1, 5)) / crowd
