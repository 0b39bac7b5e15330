"""One document as a caller sees it: whether it is indexed and why, its chunks, and where a query ranks it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pyarrow.compute as pc

from psirag_ops.errors import UnavailableError
from psirag_ops.search.history import entries_of
from psirag_ops.search.hits import Hit
from psirag_ops.search.run import search
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Node, Occurrence
from psirag_ops.store.protocol import Store, View
from psirag_ops.store.scope import Scope

State = Literal["indexed", "skipped", "excluded", "deleted", "unknown"]
DEPTH = 100
"""Hits among which a document's rank is looked for."""
_OUTRANKING, _EXAMPLES = 10, 3


@dataclass(frozen=True)
class Chunk:
    id: str
    start: int
    end: int
    section: str
    page: int | None
    text: str


@dataclass(frozen=True)
class Document:
    version: int
    id: str
    state: State
    reason: str
    title: str = ""
    source: str | None = None
    readers: Sequence[str] | None = None
    """Only the operator is told them."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    chunks: Sequence[Chunk] = ()
    """In reading order."""
    rank: int | None = None
    """Of its best hit for the query, if that is among the first 100."""
    outranked_by: Sequence[Hit] = ()
    """The first ten hits, as far as they come before it."""


def document(store: Store, scope: Scope, name: str, query: str | None, settings: SearchSettings) -> Document:
    """A document that `scope` may not read is answered like an unknown one."""
    with store.view(scope) as view:
        version, places = view.manifest.version, _places(store, scope, "document_id", name, view.manifest)
        notes = _notes(view, view.manifest, scope, name, "skipped")
        if not places:
            return _absent(store, view, scope, name, notes)
        node, first = places[0]
        found = Document(
            *(version, name, "indexed", "; ".join([f"is in version {version}", *notes])),
            *(first.title, first.source, node.readers.get(name), first.metadata),
            [Chunk(node.id, at.start, at.end, at.section, at.page, node.passage(at)) for node, at in places],
        )
        if query is None:
            return found
        hits = search(view, query, DEPTH, settings)
    own = {chunk.id for chunk in found.chunks}
    ranks = (
        rank
        for rank, hit in enumerate(hits)
        if hit.id in own or any(at.document_id == name for at in hit.places)
    )
    before = next(ranks, None)
    return replace(
        found, rank=None if before is None else before + 1, outranked_by=hits[:before][:_OUTRANKING]
    )


def _places(
    store: Store, scope: Scope, key: str, name: str, manifest: Manifest
) -> list[tuple[Node, Occurrence]]:
    with store.view(replace(scope, conditions=Scope.of(where={key: [name]}).conditions)) as view:
        if view.manifest.version != manifest.version:
            raise UnavailableError("another version has just been published; ask again")
        found = [(node, at) for node in view.scan() for at in node.occurrences if getattr(at, key) == name]
    return sorted(found, key=lambda place: (place[1].document_id, place[1].start))


def _notes(view: View, manifest: Manifest, scope: Scope, name: str, change: str) -> list[str]:
    entries = entries_of(view, manifest, scope)
    within = pc.starts_with(pc.field("id"), f"{name}, ") & (pc.field("change") == "skipped")
    about = (pc.field("change") == change) & (pc.field("was" if change == "moved" else "id") == name)
    rows = entries.filter(about | within if change == "skipped" else about).slice(0, _EXAMPLES).to_pylist()
    return [
        f"was moved to {row['id']}"
        if change == "moved"
        else f"{row['id'].removeprefix(name).removeprefix(', ')} {row['reason']}".strip()
        for row in rows
    ]


def _absent(store: Store, view: View, scope: Scope, name: str, notes: list[str]) -> Document:
    live = view.manifest
    if ids := list(dict.fromkeys(at.document_id for _, at in _places(store, scope, "source", name, live))):
        held = f"is a file of {len(ids):,} documents, such as {', '.join(ids[:_EXAMPLES])}"
        return Document(live.version, name, "indexed", "; ".join([held, *notes]), source=name)
    if notes:
        return Document(live.version, name, "skipped", "; ".join(notes))
    # An earlier version's list may name a document that has been restricted since.
    for manifest in [live, *reversed(store.status().versions)] if scope.groups is None else [live]:
        for change in ("deleted", "moved"):
            for note in _notes(view, manifest, scope, name, change):
                return Document(live.version, name, "deleted", f"{note} (version {manifest.version})")
    return Document(live.version, name, "unknown", "is not the id of a document that you may read")
