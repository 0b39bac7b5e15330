"""From a query to its hits: check it, rank in the chosen mode, rerank if asked, and read the best."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from psirag_ops.errors import InputError
from psirag_ops.search.hits import Hit, Hits, node_hits
from psirag_ops.search.modes import MODES
from psirag_ops.search.query import Query, check_k
from psirag_ops.search.rerank import relevance
from psirag_ops.search.results import Result, in_order
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import View


def search(view: View, query: str, k: int, settings: SearchSettings) -> Hits:
    """The best `k` hits. Raises `InputError` for an empty or oversized query, or a bad `k`."""
    check_k(k)
    return hits_for(view, Query(query, view.manifest.encoder), k, settings)


def search_many(view: View, queries: Iterable[str], k: int, settings: SearchSettings) -> list[Hits]:
    """Like `search` for each query, but they are encoded together."""
    check_k(k)
    if isinstance(queries, str):
        raise InputError("search_many takes a list of queries; use search for one")
    checked = [Query(query, view.manifest.encoder) for query in queries]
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
    batch = k
    while len(hits) < k and (wanted := list(islice(found, batch))):
        for result, node in _read(view, wanted):
            hits += node_hits(node, result.score, result.via, result.link)
            if len(hits) >= k:
                break
        batch = min(2 * batch, 1000)
    return Hits(hits[:k], view.manifest.version)


def _read(view: View, found: list[Result]) -> list[tuple[Result, Node]]:
    """Without the chunks of which no single occurrence is in scope."""
    unread = [result.ref for result in found if result.node is None]
    nodes = view.nodes(unread) if unread else {}
    return [(result, node) for result in found if (node := result.node or nodes.get(result.ref))]


def _reranked(model: str, query: Query, head: list[tuple[Result, Node]]) -> Iterator[Result]:
    scores = relevance(model, query.text, [node.text for _, node in head]) if head else []
    for score, (result, node) in sorted(zip(scores, head, strict=True), key=lambda pair: -pair[0]):
        yield result._replace(score=score, node=node, via=f"{result.via}, reranked")
