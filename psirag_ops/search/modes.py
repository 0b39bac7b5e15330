"""Each search mode as a stream of results. What a mode ranks is followed by the rest, so k hits come back."""

from collections.abc import Callable, Iterator

import numpy as np

from psirag_ops.search.descent import by_vector, descend
from psirag_ops.search.fusion import by_rank, found_by
from psirag_ops.search.match import relevance
from psirag_ops.search.pool import first_pool
from psirag_ops.search.query import MAX_K, Query
from psirag_ops.search.results import KEYWORDS, VECTORS, Result, best, deepening, results
from psirag_ops.search.weights import Weights
from psirag_ops.settings.search import Mode, SearchSettings
from psirag_ops.store.protocol import Ranking, View

_CHUNKS_PER_EXTRACT = 4


def _dense(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    return deepening(lambda depth: view.nearest(query.vector, depth), VECTORS)


def _bm25(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    return deepening(lambda depth: view.matching(query.terms, depth), KEYWORDS)


def _tree(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    if (reached := descend(view, query.vector, MAX_K, settings)) is not None:
        yield from results(reached, "tree descent")
    yield from _dense(view, query, settings)


def _hybrid(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    if settings.fusion == "rrf":
        dense, keyword = (
            by_vector(view, query.vector, settings),
            view.matching(query.terms, settings.candidates),
        )
        via = found_by(dense, keyword)
        yield from (result._replace(via=via(result.ref)) for result in results(by_rank(dense, keyword), ""))
    else:
        pool, via = first_pool(view, query, settings)
        shares = np.exp(relevance(pool, Weights.of(view.manifest).match)) if len(pool.refs) else pool.cosines
        for row in np.argsort(-shares, kind="stable").tolist():
            ref = int(pool.refs[row])
            yield Result(ref, float(shares[row]), via(ref), None, pool.node(row))
    yield from _dense(view, query, settings)


def _auto(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    from psirag_ops.search.auto.walk import Walk  # its patterns take a while to compile

    yield from Walk(view, query, settings, Weights.of(view.manifest)).results()
    yield from _dense(view, query, settings)


def _collapsed(view: View, query: Query, settings: SearchSettings) -> Iterator[Result]:
    def rank(depth: int) -> Ranking:
        chunks, abstracts = (
            view.nearest(query.vector, depth),
            view.nearest(query.vector, depth, kind="abstracts"),
        )
        manifest = view.manifest
        if (
            len(chunks.refs)
            and manifest.format > 1
            and (manifest.writer, manifest.builder) == ("extractive", "psi")
        ):
            # An extract's vector is a centroid, whose cosines run higher than a chunk's.
            beside = (
                np.minimum(_CHUNKS_PER_EXTRACT * np.arange(1, len(abstracts.refs) + 1), len(chunks.refs)) - 1
            )
            abstracts = Ranking(abstracts.refs, np.minimum(abstracts.scores, chunks.scores[beside]))
        both = chunks, abstracts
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
