"""Access never widens by accident: readers are held to what another state of the corpus allows."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Ints, Mask, rows_of
from psirag_ops.keys import digest
from psirag_ops.pipeline.definition import Patterns, pattern_tables
from psirag_ops.pipeline.run import Run
from psirag_ops.read.fields import common_readers
from psirag_ops.read.patterns import ReaderRules
from psirag_ops.store.rows import document_keys
from psirag_ops.store.scope import any_readers
from psirag_ops.tables import DOCUMENTS

Readers = list[str] | None

_DELETED = pa.schema([("key", pa.string()), DOCUMENTS.field("readers")])
"""The last readers of deleted restricted documents, by content key and by the digest of their id."""


def hold_back(run: Run, documents: pa.Table, keys: Ints) -> tuple[pa.Table, pa.Table]:
    """The scanned `documents`, none of them with new readers unless its own record names those.

    Also the documents that this holds back, with the readers that they are `wanted` to have.
    """
    before, changed = run.before, rows_of(keys, run.before_keys) < 0
    rows = np.flatnonzero(changed & ~documents["own"].to_numpy())
    scanned, tables = documents.take(rows), pattern_tables(run.live.definition if run.live else None)
    limits = _limits(scanned, before, tables, _deleted(run))
    bereft = pc.is_in(scanned["source"], _lost_field(before, documents)).to_numpy()
    for row in np.flatnonzero(bereft & ~pc.is_in(scanned["id"], before["id"]).to_numpy()):
        limits[row] = limits[row] or []  # a new record lacks the field just as the others do
    result, narrowed = _narrowed(documents, rows, limits)
    own = documents["own"].to_numpy().copy()
    own[rows[bereft & narrowed]] = True  # so that the next run sees the same loss
    result = result.set_column(DOCUMENTS.get_field_index("own"), "own", [own])
    held = result.take(rows[narrowed]).select(["id", "readers"])
    return result, held.append_column("wanted", scanned["readers"].filter(narrowed))


def restricted(documents: pa.Table, other: pa.Table, tables: Sequence[Patterns]) -> pa.Table | None:
    """`documents`, less the readers that `other` documents or these patterns exclude; None if unchanged."""
    rows = np.flatnonzero(rows_of(document_keys(documents), document_keys(other)) < 0)
    result, narrowed = _narrowed(documents, rows, _limits(documents.take(rows), other, tables, {}))
    return result if narrowed.any() else None


def remember_deleted(run: Run, documents: pa.Table) -> None:
    """Before `documents` go live. A restricted document that returns at another path is still known."""
    gone = run.before.filter(pc.is_valid(run.before["readers"]))
    gone = gone.filter(pc.invert(pc.is_in(gone["id"], documents["id"])))
    if len(gone):
        by_id = dict(zip(map(digest, gone["id"].to_pylist()), gone["readers"].to_pylist(), strict=True))
        deleted = _deleted(run) | by_id | _by_content(gone)
        table = pa.table([list(deleted), list(deleted.values())], schema=_DELETED)
        for copy in "ab":
            (run.work / "access").write_table(f"deleted-{copy}.parquet", table)


def _deleted(run: Run) -> dict[str, Readers]:
    """There are two copies, since nothing else could tell what they hold."""
    for copy in "ab":
        if table := (run.work / "access").read_optional_table(f"deleted-{copy}.parquet"):
            return dict(zip(table["key"].to_pylist(), table["readers"].to_pylist(), strict=True))
    return {}


def _lost_field(before: pa.Table, now: pa.Table) -> pa.ChunkedArray:
    """The files that had no public record, and in which those that named their readers now all name none."""
    had = before.filter(before["own"])
    if not len(had):
        return had["source"]
    had = had.filter(pc.or_(pc.is_in(had["id"], now["id"]), pc.is_in(had["content"], now["content"])))
    mixed = before["source"].filter(pc.is_null(before["readers"])), now["source"].filter(now["own"])
    return had["source"].filter(pc.invert(pc.or_(*(pc.is_in(had["source"], files) for files in mixed))))


def _limits(
    documents: pa.Table, other: pa.Table, tables: Sequence[Patterns], deleted: dict[str, Readers]
) -> list[Readers]:
    """For each document, the most readers that its id, its content and its path allow."""
    if not (tables or deleted or other["readers"].null_count < len(other)):
        return [None] * len(documents)
    same_id = other.filter(pc.is_in(other["id"], documents["id"]))
    by_id = dict(zip(same_id["id"].to_pylist(), same_id["readers"].to_pylist(), strict=True))
    by_content = deleted | _by_content(other.filter(pc.is_in(other["content"], documents["content"])))
    rules = list(map(ReaderRules, tables))
    by_path = cache(lambda path: common_readers(each.readers(path) for each in rules))
    columns = (documents[name].to_pylist() for name in ("id", "content", "source", "own"))
    return [
        common_readers(
            [
                by_id.get(name, deleted.get(digest(name))),
                by_content.get(content),
                None if own else by_path(path),
            ]
        )
        for name, content, path, own in zip(*columns, strict=True)
    ]


def _by_content(documents: pa.Table) -> dict[str, Readers]:
    """Whoever may read one copy of a text knows it."""
    copies: dict[str, list[Readers]] = {}
    for content, readers in zip(
        documents["content"].to_pylist(), documents["readers"].to_pylist(), strict=True
    ):
        copies.setdefault(content, []).append(readers)
    return {content: any_readers(lists) for content, lists in copies.items()}


def _narrowed(documents: pa.Table, rows: Ints, limits: list[Readers]) -> tuple[pa.Table, Mask]:
    """`documents` with the readers of `rows` cut to `limits`, and for which of `rows` that changed them."""
    wanted = documents["readers"].take(rows).to_pylist()
    allowed = [
        own if limit is None else common_readers([own, limit])
        for own, limit in zip(wanted, limits, strict=True)
    ]
    narrowed = np.array([new != old for new, old in zip(allowed, wanted, strict=True)], bool)
    column, places = DOCUMENTS.field("readers"), np.arange(len(documents))
    places[rows] = len(documents) + np.arange(len(rows))
    readers = pa.chunked_array(
        [*documents["readers"].cast(column.type).chunks, pa.array(allowed, column.type)]
    )
    return documents.set_column(DOCUMENTS.get_field_index("readers"), column, readers.take(places)), narrowed
