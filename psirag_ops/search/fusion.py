"""Reciprocal rank fusion, and which of the two searches found a chunk."""

from collections.abc import Callable

import numpy as np

from psirag_ops.search.results import KEYWORDS, VECTORS, best
from psirag_ops.store.protocol import Ranking

_RRF_CONSTANT = 60


def by_rank(*rankings: Ranking) -> Ranking:
    places = np.arange(1, 1 + max(len(ranking.refs) for ranking in rankings))
    scores = (1 / (_RRF_CONSTANT + places)).astype(np.float32)
    return _summed([Ranking(ranking.refs, scores[: len(ranking.refs)]) for ranking in rankings])


def found_by(dense: Ranking, keyword: Ranking) -> Callable[[int], str]:
    """Names the searches that brought a chunk."""
    sides = [(VECTORS, set(dense.refs.tolist())), (KEYWORDS, set(keyword.refs.tolist()))]
    return lambda ref: " and ".join([name for name, refs in sides if ref in refs]) or "shared names"


def _summed(parts: list[Ranking]) -> Ranking:
    refs, places = np.unique(np.concatenate([part.refs for part in parts]), return_inverse=True)
    totals = np.bincount(places, np.concatenate([part.scores for part in parts]))
    return best(refs, totals.astype(np.float32))
