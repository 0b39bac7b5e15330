"""How well each candidate matches the question: the ranking of `hybrid`, and the start of `auto`."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from psirag_ops.arrays import Floats
from psirag_ops.search.pool import Pool
from psirag_ops.search.recency import asks_for_latest, raised

Signal = float | NDArray[Any]

_FEW_WORDS = 3
_NEAREST = 5  # chunks whose wording shows how far keywords can be trusted


class Match(NamedTuple):
    """Each is on a scale where a weight is about 1. None is stretched to a fixed range within the query, so a
    side that has no clear winner counts for little.
    """

    closeness: Signal
    """The log of its distance from the query, against the nearest's: a ratio suits any encoder's scale."""
    paraphrase: Signal
    """`closeness` again, as far as the nearest chunks lack the question's words."""
    rare_terms: Signal
    """BM25 that also weighs each term by how few candidates have it."""
    pairs: Signal
    """BM25 over the question's pairs of adjacent words."""
    opening: Signal
    """Terms in its title, its headings or its first words."""
    keywords: Signal
    """It has every term of a query of a few words, as far as few candidates do."""
    document: Signal
    """How much the other candidates from its document add to its own match (log)."""


def relevance(pool: Pool, weights: Match) -> Floats:
    """The log of each chunk's share of the match. The pool is not empty."""
    scores = np.array(weights, np.float32) @ np.array(match_signals(pool), np.float32)
    if asks_for_latest(pool.query.text):
        for document, gain in raised(pool, scores).items():
            scores[pool.documents == document] += gain
    scores -= scores.max()
    shares: Floats = scores - np.log(np.exp(scores).sum())
    return shares


def match_signals(pool: Pool) -> Match:
    first = slice(pool.first_rows)
    local, held = _idf(pool.terms[first]), pool.terms > 0
    wording = float(pool.rarity @ held[first].any(axis=0)) + 1e-3  # of the terms that any candidate has
    distances = np.log(1.02 - pool.cosines)
    closeness = 7 * (distances.min() - distances) * pool.query.vocabulary_coverage
    nearest = np.argsort(distances[first], kind="stable")[:_NEAREST]
    unworded = 1 - float((held[nearest] @ pool.rarity).mean()) / wording
    bm25 = pool.terms @ pool.rarity / math.sqrt(wording)
    rough = np.exp(0.6 * closeness + bm25 - bm25.max()) + 1e-20
    has_all = held.all(axis=1) & (0 < held.shape[1] <= _FEW_WORDS)
    return Match(
        closeness=closeness,
        paraphrase=closeness * (4 * unworded - 2),
        rare_terms=_share(pool.terms @ (local * pool.rarity), 4),
        pairs=_share(pool.pairs @ _idf(pool.pairs[first]), 2),
        opening=_share(pool.opening @ local, 2),
        keywords=has_all * np.log(pool.first_rows / max(1, has_all[first].sum())) / max(1, held.shape[1]),
        document=np.log(np.bincount(pool.documents, rough)[pool.documents] / rough),
    )


def _idf(counts: Floats) -> Floats:
    """Among the candidates: what they all have cannot tell them apart, however rare it is elsewhere."""
    holders = np.count_nonzero(counts, axis=0)
    idf: Floats = np.log1p((len(counts) - holders + 0.5) / (holders + 0.5)).astype(np.float32)
    return idf


def _share(scores: Floats, slight: float) -> Floats:
    shares: Floats = 3 * scores / (scores.max() + slight)
    return shares
