"""One ranking from vector search and BM25."""

from collections.abc import Callable

import numpy as np

from psirag_ops.arrays import Floats, Ints
from psirag_ops.search.results import KEYWORDS, VECTORS, best
from psirag_ops.store.protocol import Ranking

_RRF_CONSTANT = 60
_DENSE_SHARE = 0.7


def by_rank(*rankings: Ranking) -> Ranking:
    """Reciprocal rank fusion."""
    places = np.arange(1, 1 + max(len(ranking.refs) for ranking in rankings))
    scores = (1 / (_RRF_CONSTANT + places)).astype(np.float32)
    return _summed([Ranking(ranking.refs, scores[: len(ranking.refs)]) for ranking in rankings])


def by_score(dense: Ranking, keyword: Ranking, depth: int, literacy: float) -> Ranking:
    """Each side counts by its lead over its last candidate, so a chunk that it did not bring gets nothing.

    BM25's lead is measured against its own best score, so it hardly counts when all its candidates are alike.
    """
    share, parts = _DENSE_SHARE * literacy, []
    if len(dense.refs):
        lead = dense.scores - dense.scores[-1] + 1e-6
        parts.append(Ranking(dense.refs, share * lead / lead[0]))
    if len(keyword.refs):
        floor = keyword.scores[-1] if len(keyword.refs) == depth else 0
        parts.append(Ranking(keyword.refs, (1 - share) * (keyword.scores - floor) / keyword.scores[0]))
    return _summed(parts or [dense])


def found_by(dense: Ranking, keyword: Ranking) -> Callable[[int], str]:
    """Names the searches that brought a chunk."""
    sides = [(VECTORS, set(dense.refs.tolist())), (KEYWORDS, set(keyword.refs.tolist()))]
    return lambda ref: " and ".join([name for name, refs in sides if ref in refs]) or "shared names"


def scores_of(refs: Ints, ranking: Ranking, missing: float) -> Floats:
    known = dict(zip(ranking.refs.tolist(), ranking.scores.tolist(), strict=True))
    return np.array([known.get(ref, missing) for ref in refs.tolist()], np.float32)


def _summed(parts: list[Ranking]) -> Ranking:
    refs, places = np.unique(np.concatenate([part.refs for part in parts]), return_inverse=True)
    totals = np.bincount(places, np.concatenate([part.scores for part in parts]))
    return best(refs, totals.astype(np.float32))
