"""What may go into a context, best first, in batches that are read from the store only when needed."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal

import numpy as np

from psirag_ops.search.context.pieces import read_nodes
from psirag_ops.search.hits import Hit, node_hit
from psirag_ops.search.outline import MOST_TOPICS, topics
from psirag_ops.search.query import MAX_K, Query
from psirag_ops.search.run import hits_for
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.nodes import Node, abstract_text
from psirag_ops.store.protocol import PLACES_READ, View
from psirag_ops.text.terms import terms

Widen = Literal["children", "parents"]

_TOPS = 128
_SOURCE_LINE = 100  # characters that a piece costs besides its text
_CHILDREN = 4  # that follow an abstract, when widened


def searched(view: View, query: Query, first: int, settings: SearchSettings) -> Iterator[list[Hit]]:
    done, k = 0, min(first, MAX_K)
    while hits := hits_for(view, query, k, settings)[done:]:
        yield hits
        if done + len(hits) < k or k == MAX_K:
            return
        done, k = k, min(4 * k, MAX_K)


def nearest_abstracts(view: View, query: Query, k: int) -> list[Hit]:
    refs, scores = (column.tolist() for column in view.nearest(query.vector, k, kind="abstracts"))
    nodes = view.nodes(refs)
    via = "abstract on the question's subject"
    return [node_hit(nodes[ref], score, via) for ref, score in zip(refs, scores, strict=True)]


def from_the_top(view: View, query: Query, batch: int) -> Iterator[list[Hit]]:
    """Everything in scope. The first batch is its topics; then come the other abstracts, largest first."""
    waiting = topics(view, _tops(view, query))
    total, seen = sum(node.size for node in waiting), {node.id for node in waiting}
    said, size = set[str](), MOST_TOPICS

    def hits(nodes: Iterable[Node]) -> list[Hit]:
        return [node_hit(node, node.size / total, "overview, from the top of the tree") for node in nodes]

    while abstracts := heapq.nsmallest(size, (n for n in waiting if n.layer), lambda n: (-n.size, n.id)):
        yield hits(abstracts)
        said.update(term for node in abstracts for term in terms(abstract_text(node.text, node.keywords)))
        below = {child for node in abstracts for child in node.children} - seen
        waiting = [node for node in waiting if node not in abstracts] + list(read_nodes(view, below).values())
        seen, size = seen | below, batch
    chunks = _most_telling(waiting, said)
    yield from iter(lambda: hits(islice(chunks, batch)), [])


def _most_telling(chunks: Sequence[Node], said: set[str]) -> Iterator[Node]:
    """Each is the one that, for its length, holds most of the recurring terms that have not been `said`."""
    held = [set(terms(chunk.text)) for chunk in chunks]
    counts = Counter(chain.from_iterable(held))

    def entry(row: int) -> tuple[float, str, int]:
        gain = sum(counts[term] - 1 for term in held[row] - said)
        return -gain / (len(chunks[row].text) + _SOURCE_LINE), chunks[row].id, row

    heap = sorted(map(entry, range(len(chunks))))
    while heap:  # a gain only falls, so an old one is a bound
        if (fresh := entry(heap[0][2])) == heapq.heapreplace(heap, fresh):
            yield chunks[row := heapq.heappop(heap)[2]]
            said |= held[row]


def widened(view: View, query: Query, hits: Sequence[Hit], widen: Widen) -> list[Hit]:
    """Each hit, followed by its parents or by the children nearest to the question."""
    refs = view.refs({hit.id for hit in hits})
    if widen == "parents":
        related = {ref: parents.tolist() for ref, parents in view.parents(list(refs.values())).items()}
    else:
        related = {
            refs[hit.id]: _best_children(view, query, refs[hit.id], _CHILDREN) for hit in hits if hit.layer
        }
    nodes = view.nodes(list({ref for others in related.values() for ref in others}), PLACES_READ)
    via = "parent of the piece before" if widen == "parents" else "child of an abstract before"
    wide = []
    for hit in hits:
        others = [nodes[ref] for ref in related.pop(refs[hit.id], []) if ref in nodes]
        wide += [hit, *(node_hit(node, hit.score, via) for node in others)]
    return wide


def _best_children(view: View, query: Query, parent: int | None, most: int) -> list[int]:
    found = view.branches(None if parent is None else np.array([parent]), query.vector)
    refs, scores = found.refs[found.visible], found.scores[found.visible]
    return list(refs[np.lexsort((refs, -scores))[:most]].tolist())


def _tops(view: View, query: Query) -> list[Node]:
    """The roots; and where permissions or a filter hide those, the highest nodes that are in scope."""
    tops = set(_best_children(view, query, None, _TOPS))
    nearest = view.nearest(query.vector, _TOPS, kind="abstracts"), view.nearest(query.vector, _TOPS)
    climbing = {ref for ranking in nearest for ref in ranking.refs.tolist()}
    while climbing:
        parents = view.parents(list(climbing))
        tops |= climbing - parents.keys()
        climbing = {parent for above in parents.values() for parent in above.tolist()}
    return list(view.nodes(list(tops), PLACES_READ).values())
