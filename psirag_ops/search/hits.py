"""What a search returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from psirag_ops.store.nodes import Node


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
class Hit:
    """One place where a chunk stands, or an abstract, which has no document and no offsets."""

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

    def to_json(self) -> dict[str, Any]:
        link = self.link and dict(vars(self.link))
        return vars(self) | {"metadata": dict(self.metadata), "keywords": list(self.keywords), "link": link}


class Hits(list[Hit]):
    """Best first, all from one version."""

    def __init__(self, hits: Iterable[Hit], version: int) -> None:
        super().__init__(hits)
        self.version = version

    def to_json(self) -> dict[str, Any]:
        return {"version": self.version, "hits": [hit.to_json() for hit in self]}


def node_hits(node: Node, score: float, via: str, link: Link | None = None) -> list[Hit]:
    """One hit for an abstract, and one for each visible occurrence of a chunk."""
    if node.layer:
        return [Hit(node.id, None, node.text, score, node.layer, keywords=node.keywords, via=via)]
    return [
        Hit(id=node.id, text=node.passage(place), score=score, layer=0, via=via, link=link, **vars(place))
        for place in node.occurrences
    ]
