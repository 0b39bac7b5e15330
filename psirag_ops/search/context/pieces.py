"""The pieces of a context, each with the documents that it comes from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

from psirag_ops.search.hits import Hit
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import PLACES_READ, View

MAX_SOURCES = 10
_NAMED_SOURCES = 3  # in the text, where each costs tokens


@dataclass(frozen=True)
class Piece(Hit):
    sources: tuple[str, ...] = ()
    """Up to 10 document ids: where a chunk stands, or from across the children of an abstract."""

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"sources": list(self.sources)}

    def render(self, number: int) -> str:
        more = ", …" if len(self.sources) > _NAMED_SOURCES else ""
        if self.layer:
            source = f"Abstract of {', '.join(self.sources[:_NAMED_SOURCES])}{more}"
            label = f"{source}: {'; '.join(self.keywords)}" if self.keywords else source
        else:
            places = [
                self.document_id,
                self.title,
                *self.section.split(" > "),
                self.page and f"page {self.page}",
            ]
            label = " > ".join(dict.fromkeys(str(place) for place in places if place))
            if self.sources[1:]:
                label += f" (also in {', '.join(self.sources[1:_NAMED_SOURCES])}{more})"
        return f"[{number}] {' '.join(label.split())}\n{self.text}".removesuffix("" if self.text else "\n")


def to_pieces(view: View, hits: Sequence[Hit]) -> list[Piece]:
    """One piece for each distinct node, in order."""
    distinct: dict[str, Hit] = {}
    for hit in hits:
        distinct.setdefault(hit.id, hit)
    beneath = _documents_beneath(view, [hit.id for hit in hits if hit.layer])
    return [
        Piece(
            **vars(hit),
            sources=beneath.get(node) or _first([hit.document_id, *(at.document_id for at in hit.places)]),
        )
        for node, hit in distinct.items()
    ]


def read_nodes(view: View, ids: Collection[str]) -> Mapping[str, Node]:
    nodes = view.nodes(list(view.refs(ids).values()), PLACES_READ) if ids else {}
    return {node.id: node for node in nodes.values()}


def _documents_beneath(view: View, abstracts: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Follows a few branches of each, a layer at a time, so the cost does not grow with the corpus."""
    documents: dict[str, list[str]] = {top: [] for top in abstracts}
    branches: dict[str, tuple[str, ...]] = {top: (top,) for top in abstracts}
    while wanted := set(chain.from_iterable(branches.values())):
        nodes = read_nodes(view, wanted)
        for top, ids in branches.items():
            read = [nodes[each] for each in ids if each in nodes]
            documents[top] += [place.document_id for node in read for place in node.occurrences]
            branches[top] = _first(chain.from_iterable(zip_longest(*[node.children for node in read])))
    return {top: _first(found) for top, found in documents.items()}


def _first(ids: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(islice(dict.fromkeys(filter(None, ids)), MAX_SOURCES))
