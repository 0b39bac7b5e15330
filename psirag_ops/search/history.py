"""What a version changed, by name, as one caller may see it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import list_rows
from psirag_ops.store.journal import ENTRIES, KINDS, from_file
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.protocol import View
from psirag_ops.store.scope import Scope


@dataclass(frozen=True)
class Entry:
    id: str
    """Of a document; for what was skipped, its place in the source."""
    reason: str | None
    was: str | None
    """A moved document's earlier id or file."""


@dataclass(frozen=True)
class Changes:
    added: list[Entry]
    changed: list[Entry]
    moved: list[Entry]
    deleted: list[Entry]
    readers: list[Entry]
    """Documents that were given other readers."""
    skipped: list[Entry]
    """By the last run that found this version live, or published it."""
    totals: dict[str, int]
    """Of each list, which may be cut short."""

    @classmethod
    def of(cls, entries: pa.Table, most: int | None = None) -> "Changes":
        parts = {kind: entries.filter(pc.field("change") == kind) for kind in KINDS}
        lists = {
            kind: [Entry(**row) for row in part.select(["id", "reason", "was"]).slice(0, most).to_pylist()]
            for kind, part in parts.items()
        }
        return cls(**lists, totals={kind: len(part) for kind, part in parts.items()})


def entries_of(view: View, manifest: Manifest, scope: Scope) -> pa.Table:
    """Those of `manifest`, which is a kept version's, that `scope` may read."""
    names = filter(None, [manifest.changes_file, manifest.skipped_file])
    found = filter(None, (from_file(name, view.saved(name)) for name in names))
    entries = pa.concat_tables([*found] or [ENTRIES.empty_table()])
    if scope.groups is None:
        return entries
    groups, rows = list_rows(entries["readers"])
    visible = np.array(pc.is_null(entries["readers"]), bool)
    visible[rows[np.array(pc.is_in(groups, pa.array(scope.groups, pa.string())), bool)]] = True
    return entries.filter(visible)
