"""What a search returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from psirag_ops.store.nodes import Node, Occurrence
from psirag_ops.store.protocol import PLACES_READ

MAX_PLACES = PLACES_READ - 2


@dataclass(frozen=True)
class Link:
    """The last step of the path to a hit."""

    node: str
    """The id of the chunk that the link leads from."""
    document_id: str
    title: str
    name: str
    """What the two chunks share, as that chunk or its document spells it."""

    def __str__(self) -> str:
        return f"linked from {self.title or self.document_id} by '{' '.join(self.name.split())}'"


@dataclass(frozen=True)
class Place:
    """Where a hit's text stands too."""

    document_id: str
    title: str
    source: str
    start: int
    end: int
    section: str
    page: int | None


@dataclass(frozen=True)
class Hit:
    """A chunk at one of its places, or an abstract, which has no document and no offsets."""

    id: str
    document_id: str | None
    text: str
    score: float
    layer: int
    title: str = ""
    source: str | None = None
    start: int | None = None
    end: int | None = None
    section: str = ""
    page: int | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    keywords: tuple[str, ...] = ()
    via: str = ""
    """How it was reached, in words."""
    link: Link | None = None
    places: tuple[Place, ...] = ()
    """Up to 20 copies that the caller may read."""
    more_places: bool = False

    def also_at(self, occurrences: Sequence[Occurrence]) -> "Hit":
        room = MAX_PLACES - len(self.places)
        added = (
            Place(at.document_id, at.title, at.source, at.start, at.end, at.section, at.page)
            for at in occurrences[:room]
        )
        more = self.more_places or len(occurrences) > room
        return replace(self, places=(*self.places, *added), more_places=more)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "metadata": dict(self.metadata),
            "keywords": list(self.keywords),
            "link": self.link and dict(vars(self.link)),
            "places": [dict(vars(place)) for place in self.places],
        }


class Hits(list[Hit]):
    """Best first, all from one version."""

    def __init__(self, hits: Iterable[Hit], version: int) -> None:
        super().__init__(hits)
        self.version = version

    def to_json(self) -> dict[str, Any]:
        return {"version": self.version, "hits": [hit.to_json() for hit in self]}


def node_hit(node: Node, score: float, via: str, link: Link | None = None) -> Hit:
    """A chunk is shown at its first occurrence, and lists the others."""
    if node.layer:
        return Hit(node.id, None, node.text, score, node.layer, keywords=node.keywords, via=via)
    first, others = node.occurrences[0], node.occurrences[1:]
    hit = Hit(id=node.id, text=node.passage(first), score=score, layer=0, via=via, link=link, **vars(first))
    return hit.also_at(others) if others else hit
