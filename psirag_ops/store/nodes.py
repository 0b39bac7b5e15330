"""Nodes, as a version is published (`Nodes`) and as one is read back (`Node`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import orjson
import pyarrow as pa

from psirag_ops.arrays import Floats
from psirag_ops.store.scope import Facets, Scope

_STRINGS = pa.list_(pa.string())

OCCURRENCE = pa.struct(
    [
        ("document_id", pa.string()),
        ("title", pa.string()),
        ("source", pa.string()),
        ("start", pa.int32()),
        ("end", pa.int32()),
        ("section", pa.string()),
        ("page", pa.int32()),
        ("readers", _STRINGS),
        ("metadata", pa.string()),
    ]
)
BOUND = pa.struct([("field", pa.int64()), ("at_least", pa.float64()), ("at_most", pa.float64())])

NODES = pa.schema(
    [
        # What a reader gets back.
        ("id", pa.string()),
        ("layer", pa.int16()),
        ("text", pa.large_string()),  # a chunk as embedded, or an abstract's summary
        ("keywords", _STRINGS),  # empty for a chunk
        ("writer", pa.string()),  # null for a chunk
        ("size", pa.int32()),  # distinct chunks beneath it; 1 for a chunk
        ("children", _STRINGS),
        ("occurrences", pa.list_(OCCURRENCE)),  # sorted by document and offset; empty for an abstract
        # What a scope tests. A chunk passes if any of its documents may; an abstract only if all do.
        ("audiences", pa.list_(_STRINGS)),  # empty when public; an empty audience admits nobody
        ("tags", pa.list_(pa.int64())),
        ("bounds", pa.list_(BOUND)),
        # What finds it.
        ("terms", pa.large_string()),  # `text.terms.terms`, joined by spaces
        ("links", pa.list_(pa.int64())),  # keys from `text.links`; empty for an abstract
    ]
)
READ_COLUMNS = NODES.names[: NODES.names.index("audiences")]


@dataclass(frozen=True)
class Nodes:
    """A whole version. Rows are sorted by layer and id, so the chunks come first."""

    table: pa.Table
    vectors: Floats
    """One unit row per node."""
    centroids: Floats
    """One row per abstract: the mean of its children's centroids, normalised. A chunk's is its vector."""


class Parts(Protocol):
    """`Nodes` that may be made on demand. Whoever drops the table before asking for the rest holds half."""

    @property
    def table(self) -> pa.Table: ...

    @property
    def vectors(self) -> Floats: ...

    @property
    def centroids(self) -> Floats: ...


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


def read_node(ref: int, row: Mapping[str, Any], scope: Scope) -> Node | None:
    """A stored row, of `READ_COLUMNS`, that passed the store's test of `scope`, as the caller may see it.

    The store tests a chunk's documents together, so one may supply the readers and another the
    metadata. Here each is tested alone; None means that no single one is in scope.
    """
    occurrences = []
    for stored in row["occurrences"]:
        fields = {**stored, "metadata": orjson.loads(stored["metadata"])}
        if scope.can_read(fields.pop("readers")) and _matches(place := Occurrence(**fields), scope):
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
