"""Each search mode as a stream of results. What a mode ranks is followed by the rest, so k hits come back."""

from collections.abc import Callable, Iterator

import numpy as np

from psirag_ops.search.descent import best, descend
from psirag_ops.search.fusion import by_rank, by_score
from psirag_ops.search.query import MAX_K, Query
from psirag_ops.search.results import Result, deepening, results
from psirag_ops.settings.search import Mode, SearchSettings
from psirag_ops.store.protocol import Ranking, View


def _dense(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    return deepening(lambda depth: view.nearest(query.vector, depth), "vector search")


def _bm25(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    return deepening(lambda depth: view.matching(query.terms, depth), "keywords")


def _tree(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    yield from results(descend(view, query.vector, MAX_K, settings), "tree descent")
    yield from _dense(view, query, settings)


def _hybrid(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    fuse = by_rank if settings.fusion == "rrf" else by_score
    depth = settings.candidates
    if settings.vectors == "tree":
        dense = descend(view, query.vector, depth, settings)
    else:
        dense = view.nearest(query.vector, depth)
    yield from results(fuse(dense, view.matching(query.terms, depth)), "vector search and keywords")
    yield from _dense(view, query, settings)


def _collapsed(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    def rank(depth: int) -> Ranking:
        both = view.nearest(query.vector, depth), view.nearest(query.vector, depth, kind="abstracts")
        return best(np.concatenate([r.refs for r in both]), np.concatenate([r.scores for r in both]), depth)

    return deepening(rank, "vector search")


MODES: dict[Mode, Callable[[View, Query, SearchSettings], Iterator[Result]]] = {
    "auto": _hybrid,
    "dense": _dense,
    "tree": _tree,
    "bm25": _bm25,
    "hybrid": _hybrid,
    "collapsed": _collapsed,
}
