"""Nodes as a query reads them back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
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
    readers: Mapping[str, Sequence[str] | None] = field(default_factory=dict, repr=False, compare=False)
    """Of the documents of those occurrences, by id. Only the operator is told them."""

    def passage(self, occurrence: Occurrence) -> str:
        """The document's own characters from `start` to `end`, without the title and headings."""
        return self.text[len(self.text) - (occurrence.end - occurrence.start) :]


def abstract_text(summary: str, keywords: Sequence[str]) -> str:
    """An abstract as it is embedded and keyword-indexed."""
    return f"{'; '.join(keywords)}\n{summary}"


def read_nodes(
    rows: Mapping[int, Mapping[str, Any]],
    scope: Scope,
    metadata: Callable[[list[int]], Mapping[int, str]],
    places: int | None = None,
) -> dict[int, Node]:
    """Rows of `READ_COLUMNS`, by ref, that passed the store's test of `scope`, as the caller sees them.

    `metadata` gives the JSON of the documents with some keys. It is called once at most. Without a filter, a
    row's occurrences are iterated only until `places` of them are found.
    """
    most = None if scope.conditions else places
    readable = {
        ref: list(islice((each for each in row["occurrences"] if scope.can_read(each["readers"])), most))
        for ref, row in rows.items()
    }
    keys = list({each["document"] for own in readable.values() for each in own if "document" in each})
    parsed = {key: orjson.loads(stored) for key, stored in metadata(keys).items()} if keys else {}
    nodes = {}
    for ref, row in rows.items():
        # The store tests a chunk's documents together, so one may supply the readers and another the
        # metadata. Here each is tested alone.
        own = (_occurrence(each, parsed) for each in readable[ref])
        occurrences = tuple(islice((place for place in own if _matches(place, scope)), places))
        if occurrences or row["layer"]:
            nodes[ref] = _node(ref, row, occurrences)
            if scope.groups is None:
                readers = {each["document_id"]: each["readers"] for each in readable[ref]}
                nodes[ref] = replace(nodes[ref], readers=readers)
    return nodes


def _occurrence(stored: Mapping[str, Any], metadata: Mapping[int, Any]) -> Occurrence:
    fields = dict(stored)
    del fields["readers"]
    key = fields.pop("document", None)
    fields["metadata"] = orjson.loads(fields["metadata"]) if key is None else metadata[key]
    return Occurrence(**fields)


def _node(ref: int, row: Mapping[str, Any], occurrences: tuple[Occurrence, ...]) -> Node:
    return Node(
        ref=ref,
        id=row["id"],
        layer=row["layer"],
        text=row["text"],
        keywords=tuple(row["keywords"]),
        writer=row["writer"],
        size=row["size"],
        children=tuple(row["children"]),
        occurrences=occurrences,
    )


def _matches(place: Occurrence, scope: Scope) -> bool:
    if not scope.conditions:
        return True
    facets = Facets.of(place.document_id, place.title, place.source, place.metadata)
    return all(map(facets.satisfy, scope.conditions))
