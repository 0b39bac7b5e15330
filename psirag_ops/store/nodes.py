"""Nodes as a query reads them back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from psirag_ops.store.scope import Facets, Scope


@dataclass(frozen=True)
class Occurrence:
    """One place where a chunk stands."""

    document_id: str
    title: str
    source: str
    start: int
    end: int
    section: str
    page: int | None
    metadata: Mapping[str, Any]


@dataclass(frozen=True)
class Node:
    ref: int
    id: str
    layer: int
    text: str
    keywords: tuple[str, ...]
    writer: str | None
    size: int
    children: tuple[str, ...]
    occurrences: tuple[Occurrence, ...]
    """Only those in the caller's scope."""

    def passage(self, occurrence: Occurrence) -> str:
        """The document's own characters from `start` to `end`, without the title and headings."""
        return self.text[len(self.text) - (occurrence.end - occurrence.start) :]


def abstract_text(summary: str, keywords: Sequence[str]) -> str:
    """An abstract as it is embedded and keyword-indexed."""
    return f"{'; '.join(keywords)}\n{summary}"


def read_nodes(
    rows: Mapping[int, Mapping[str, Any]], scope: Scope, metadata: Callable[[list[int]], Mapping[int, str]]
) -> dict[int, Node]:
    """Rows of `READ_COLUMNS`, by ref, that passed the store's test of `scope`, as the caller sees them.

    `metadata` gives the JSON of the documents with some keys. It is called once at most.
    """
    places = [each for row in rows.values() for each in row["occurrences"] if scope.can_read(each["readers"])]
    keys = list({place["document"] for place in places if "document" in place})
    parsed = {key: orjson.loads(stored) for key, stored in metadata(keys).items()} if keys else {}
    return {ref: node for ref, row in rows.items() if (node := _read_node(ref, row, scope, parsed))}


def _read_node(ref: int, row: Mapping[str, Any], scope: Scope, metadata: Mapping[int, Any]) -> Node | None:
    """The store tests a chunk's documents together, so one may supply the readers and another the
    metadata. Here each is tested alone; None means that no single one is in scope.
    """
    occurrences = []
    for stored in row["occurrences"]:
        fields = dict(stored)
        if scope.can_read(fields.pop("readers")):
            key = fields.pop("document", None)
            fields["metadata"] = orjson.loads(fields["metadata"]) if key is None else metadata[key]
            if _matches(place := Occurrence(**fields), scope):
                occurrences.append(place)
    if row["layer"] == 0 and not occurrences:
        return None
    return Node(
        ref=ref,
        id=row["id"],
        layer=row["layer"],
        text=row["text"],
        keywords=tuple(row["keywords"]),
        writer=row["writer"],
        size=row["size"],
        children=tuple(row["children"]),
        occurrences=tuple(occurrences),
    )


def _matches(place: Occurrence, scope: Scope) -> bool:
    if not scope.conditions:
        return True
    facets = Facets.of(place.document_id, place.title, place.source, place.metadata)
    return all(map(facets.satisfy, scope.conditions))
