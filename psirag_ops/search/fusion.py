"""One ranking from vector search and BM25."""

import numpy as np

from psirag_ops.arrays import Floats, Ints
from psirag_ops.search.descent import best
from psirag_ops.store.protocol import Ranking

_RRF_CONSTANT = 60


def scores_of(refs: Ints, ranking: Ranking, missing: float = 0.0) -> Floats:
    known = dict(zip(ranking.refs.tolist(), ranking.scores.tolist(), strict=True))
    return np.array([known.get(ref, missing) for ref in refs.tolist()], np.float32)


def by_rank(*rankings: Ranking) -> Ranking:
    refs = np.unique(np.concatenate([ranking.refs for ranking in rankings]))
    total = np.zeros(len(refs), np.float32)
    for ranking in rankings:
        total[np.searchsorted(refs, ranking.refs)] += 1 / (_RRF_CONSTANT + 1 + np.arange(len(ranking.refs)))
    return best(refs, total)


def by_score(dense: Ranking, keyword: Ranking) -> Ranking:
    refs = np.union1d(dense.refs, keyword.refs)
    total = np.zeros(len(refs), np.float32)
    for ranking, weight in (dense, 0.7), (keyword, 0.3):
        if len(ranking.refs):
            above = ranking.scores - ranking.scores[-1]
            total[np.searchsorted(refs, ranking.refs)] += weight * (above + 1e-6) / (above[0] + 1e-6)
    return best(refs, total)
