"""Each search mode as a stream of results. What a mode ranks is followed by the rest, so k hits come back."""

from collections.abc import Callable, Iterator

import numpy as np

from psirag_ops.search.descent import descend
from psirag_ops.search.fusion import by_rank, by_score, found_by
from psirag_ops.search.query import MAX_K, Query
from psirag_ops.search.results import KEYWORDS, VECTORS, Result, best, deepening, results
from psirag_ops.settings.search import Mode, SearchSettings
from psirag_ops.store.protocol import Ranking, View

_LONGEST_QUESTION = 256  # distinct terms; more is a text to match, with no hops to follow


def _dense(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    return deepening(lambda depth: view.nearest(query.vector, depth), VECTORS)


def _bm25(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    return deepening(lambda depth: view.matching(query.terms, depth), KEYWORDS)


def _tree(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    if (reached := descend(view, query.vector, MAX_K, settings)) is not None:
        yield from results(reached, "tree descent")
    yield from _dense(view, query, settings)


def _hybrid(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    dense, keyword = _candidates(view, query, settings), view.matching(query.terms, settings.candidates)
    if settings.fusion == "rrf":
        fused = by_rank(dense, keyword)
    else:
        fused = by_score(dense, keyword, settings.candidates, query.literacy)
    via = found_by(dense, keyword)
    yield from (result._replace(via=via(result.ref)) for result in results(fused, ""))
    yield from _dense(view, query, settings)


def _auto(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    from psirag_ops.search.auto.walk import Walk  # its patterns take a while to compile

    if len(query.terms) > _LONGEST_QUESTION:
        yield from _hybrid(view, query, settings)
    elif len((dense := _candidates(view, query, settings)).refs):
        yield from Walk(view, query, dense, settings).results()
        yield from _dense(view, query, settings)


def _candidates(view: View, query: Query, settings: SearchSettings) -> Ranking:
    reached = (
        descend(view, query.vector, settings.candidates, settings) if settings.vectors == "tree" else None
    )
    return view.nearest(query.vector, settings.candidates) if reached is None else reached


def _collapsed(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    def rank(depth: int) -> Ranking:
        both = view.nearest(query.vector, depth), view.nearest(query.vector, depth, kind="abstracts")
        return best(np.concatenate([r.refs for r in both]), np.concatenate([r.scores for r in both]), depth)

    return deepening(rank, VECTORS)


MODES: dict[Mode, Callable[[View, Query, SearchSettings], Iterator[Result]]] = {
    "auto": _auto,
    "dense": _dense,
    "tree": _tree,
    "bm25": _bm25,
    "hybrid": _hybrid,
    "collapsed": _collapsed,
}
