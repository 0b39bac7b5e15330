"""From a query to its hits: check it, rank in the chosen mode, rerank if asked, and read the best."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from psirag_ops.errors import InputError
from psirag_ops.search.hits import Hit, Hits, node_hit
from psirag_ops.search.modes import MODES
from psirag_ops.search.query import Query, check_k
from psirag_ops.search.results import NAMED, Result, in_order
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import PLACES_READ, View

_LOOK_AHEAD = 5  # results read past the last hit, where its copies under other titles would be
_SHORTEST_COPY = 80  # characters; a shorter text, like "None.", means what its heading makes of it


def search(view: View, query: str, k: int, settings: SearchSettings) -> Hits:
    """The best `k` hits. Raises `InputError` for an empty or oversized query, or a bad `k`."""
    check_k(k)
    return hits_for(view, Query.of(query, view), k, settings)


def search_many(view: View, queries: Iterable[str], k: int, settings: SearchSettings) -> list[Hits]:
    """Like `search` for each query, but they are encoded together."""
    check_k(k)
    if isinstance(queries, str):
        raise InputError("search_many takes a list of queries; use search for one")
    checked = [Query.of(query, view) for query in queries]
    if settings.mode != "bm25":
        Query.encode_together(checked)
    return [hits_for(view, query, k, settings) for query in checked]


def hits_for(view: View, query: Query, k: int, settings: SearchSettings) -> Hits:
    """For a query that is checked already, and may be encoded already."""
    found = in_order(MODES[settings.mode](view, query, settings))
    if settings.reranker:
        head = _read(view, list(islice(found, settings.rerank)))
        found = in_order(chain(_reranked(settings.reranker, query, head), found))
    hits: list[Hit] = []
    ranks: dict[str, int] = {}
    batch = k + _LOOK_AHEAD
    while len(hits) < k and (wanted := list(islice(found, batch))):
        for result, node in _read(view, wanted):
            rank = ranks.setdefault(_wording(node), len(hits))
            if rank == len(hits) or result.via.startswith(NAMED):
                hits.append(node_hit(node, result.score, result.via, result.link))
            else:
                hits[rank] = hits[rank].also_at(node.occurrences)
        batch = min(2 * batch, 1000)
    return Hits(hits[:k], view.manifest.version)


def _wording(node: Node) -> str:
    """The same for chunks that differ only in their titles, headings and layout."""
    passage = "" if node.layer else node.passage(node.occurrences[0])
    return (
        " ".join(passage.replace("#", "").replace("*", "").split())
        if len(passage) >= _SHORTEST_COPY
        else node.id
    )


def _read(view: View, found: list[Result]) -> list[tuple[Result, Node]]:
    """Without the chunks of which no single occurrence is in scope."""
    unread = [result.ref for result in found if result.node is None]
    nodes = view.nodes(unread, PLACES_READ) if unread else {}
    return [(result, node) for result in found if (node := result.node or nodes.get(result.ref))]


def _reranked(model: str, query: Query, head: list[tuple[Result, Node]]) -> Iterator[Result]:
    """The reranker reads each chunk alone, and cannot see why a link leads to it."""
    from psirag_ops.search.rerank import relevance

    free = [result._replace(node=node) for result, node in head if not result.pinned]
    texts = [node.text for result, node in head if not result.pinned]
    scores = relevance(model, query.text, texts) if texts else []
    ordered = iter(sorted(zip(scores, free, strict=True), key=lambda pair: -pair[0]))
    score = max(scores, default=1.0)
    for result, node in head:
        if result.pinned:
            yield result._replace(score=score, node=node)
        else:
            score, moved = next(ordered)
            yield moved._replace(score=score, via=f"{moved.via}, reranked")
