"""A question against the pool: how well each chunk matches it, and what the picks have left open."""

import math

import numpy as np

from psirag_ops.arrays import Floats, Mask
from psirag_ops.search.auto.named import Named
from psirag_ops.search.auto.signals import Direct
from psirag_ops.search.match import Match, relevance
from psirag_ops.search.pool import Pool
from psirag_ops.text.terms import terms

_TINY = 1e-6
_SIMPLE = 10  # terms
_LONG = 20  # terms, past which a question's length counts no further


class Question:
    def __init__(self, pool: Pool, named: list[Named], weights: Match) -> None:
        self._pool, self._named, self._weights = pool, named, weights
        self._worth = pool.term_scores.max(axis=0) + _TINY
        self._open = np.ones(len(pool.rarity), np.float32)
        self._strengths = np.array([self._strength(name) for name in named]).reshape(-1, 2)
        self._is_subject = np.array([name.subject for name in named], bool)
        self.length = math.log1p(min(len(self._open), _LONG))
        self.measure()

    def measure(self) -> None:
        """Call it when the pool has grown."""
        pool, scores = self._pool, self._pool.term_scores
        self.relevance = relevance(pool, self._weights)
        total = scores.sum(axis=1)
        self._best_total = float(total.max()) + _TINY
        self.all_terms: Floats = total / self._best_total
        names, rows = pool.members([name.refs for name in self._named])
        subject = self._is_subject[names]
        self._subjects = names[subject], rows[subject]
        self._mentions = np.zeros(len(total))
        np.maximum.at(self._mentions, rows[~subject], self._strengths[names[~subject], 0])

    def cover(self, row: int, chance: float) -> None:
        self._open *= 1 - chance * (self._pool.term_scores[row] > 0)

    @property
    def open_share(self) -> float:
        return float(self._worth @ self._open / (self._worth.sum() + _TINY))

    def open_terms(self) -> Floats:
        """Each chunk's BM25 score on the open terms, as a share of the best."""
        scores = self._pool.term_scores @ self._open
        shares: Floats = scores / (0.9 * scores.max() + 0.1 * self._best_total)
        return shares

    def signals(self, picked: Mask) -> Direct:
        names, rows = self._subjects
        answered = np.bincount(names, picked[rows], len(self._named))
        named = np.zeros((len(picked), 2))
        np.maximum.at(named, rows, np.where(answered[:, None], 0, self._strengths)[names])
        novelty = self.open_terms() - self.all_terms
        return Direct(
            bias=1,
            relevance=self.relevance - np.log(1.02 - np.exp(self.relevance)),
            remaining=math.log(np.exp(self.relevance[~picked]).sum() + 1e-3),
            open_terms_named=novelty * min(float(self._strengths[answered > 0, 0].sum()), 1),
            open_terms_long=novelty * max(self.length - math.log1p(_SIMPLE), 0),
            named=named[:, 0],
            named_words=named[:, 1],
            mentions=self._mentions,
            open_share=self.open_share,
            length=self.length,
        )

    def _strength(self, name: Named) -> tuple[float, float]:
        """By how rare its words are, and by how many they are. Both fall as more chunks share the name."""
        words = terms(name.spelling, keep_stop_words=True)
        worth = float(self._worth @ np.array([term in words for term in self._pool.query.key_terms], bool))
        crowd = (1 + math.log(len(name.refs))) ** (1 if name.subject else 0.5)
        rarest = float(self._pool.rarity[self._worth > 2 * _TINY].max(initial=1))
        return min(worth / rarest, 2) / crowd, math.log(min(len(words) or 1, 5)) / crowd
