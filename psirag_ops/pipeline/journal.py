"""Naming the documents that a version changes, and what its run skipped."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import rows_of
from psirag_ops.pipeline.definition import pattern_tables
from psirag_ops.pipeline.run import Run
from psirag_ops.read.fields import common_readers
from psirag_ops.read.formats import format_of
from psirag_ops.read.patterns import ReaderRules, is_excluded
from psirag_ops.store.journal import ENTRIES, to_file
from psirag_ops.store.publisher import Publisher
from psirag_ops.store.rows import document_keys

_Row = dict[str, Any]
_NAME_THEIR_READERS = ("Markdown", "XML")


def saved(store: Publisher, entries: pa.Table) -> str | None:
    """The name for a manifest."""
    if not len(entries):
        return None
    name, content = to_file(entries)
    store.save(name, content)
    return name


def changed(run: Run, documents: pa.Table, why_gone: str = "") -> pa.Table:
    """ENTRIES for the step from the live version to `documents`."""
    keys = document_keys(documents)
    new = documents.filter(rows_of(keys, run.before_keys) < 0)
    old = run.before.filter(rows_of(run.before_keys, keys) < 0)
    is_related = pc.or_(pc.is_in(new["id"], old["id"]), pc.is_in(new["content"], old["content"]))
    others = new.filter(pc.invert(is_related))
    columns = [pa.repeat("added", len(others)), others["id"], *[pa.nulls(len(others), pa.string())] * 2]
    rules, former = _rules(run), {row["id"]: row for row in old.to_pylist()}
    entries = list(_related(new.filter(is_related).to_pylist(), former))
    for row in former.values():
        readers = common_readers([row["readers"], *(each.readers(row["source"]) for each in rules)])
        excluded = "is now excluded" if is_excluded(row["source"], run.settings) else ""
        reason = why_gone or excluded or "is gone from its source, or has no text"
        entries.append({"change": "deleted", "id": row["id"], "reason": reason, "readers": readers})
    added = pa.table([*columns, others["readers"]], schema=ENTRIES)
    return pa.concat_tables([added, pa.Table.from_pylist(entries, ENTRIES)])


def _related(new: list[_Row], former: dict[str, _Row]) -> Iterator[_Row]:
    """Takes from `former` each document that is in `new` under its id or with its text."""
    ids, gone = {row["id"] for row in new}, dict[str, list[str]]()
    for name, row in former.items():
        if name not in ids:
            gone.setdefault(row["content"], []).append(name)
    for row in new:
        entry = {"id": row["id"], "readers": row["readers"]}
        if row["id"] not in former and not gone.get(row["content"]):
            yield entry | {"change": "added"}
            continue
        old = former.pop(row["id"] if row["id"] in former else gone[row["content"]].pop())
        if (old["id"], old["source"]) != (row["id"], row["source"]):
            was = old["id"] if old["id"] != row["id"] else old["source"]
            readers = common_readers([old["readers"], row["readers"]])  # it names both places
            yield entry | {"change": "moved", "was": was, "readers": readers}
        if parts := [part for key, part in (("content", "text"), ("metadata",) * 2) if old[key] != row[key]]:
            yield entry | {"change": "changed", "reason": f"has other {' and '.join(parts)}"}
        if old["readers"] != row["readers"]:
            narrower = common_readers([old["readers"], row["readers"]]) == row["readers"]
            yield entry | {
                "change": "readers",
                "reason": "has fewer readers" if narrower else "has new readers",
            }


def skipped(run: Run) -> pa.Table:
    """ENTRIES. Only a whole file that cannot name readers of its own has known ones: those of its path."""
    table, rules = run.folder.read_optional_table("skipped.parquet"), _rules(run)
    rows = table.to_pylist() if table else []
    indexed = run.table("documents", "id", "readers") if rows else ENTRIES.empty_table()
    indexed = indexed.filter(pc.is_in(indexed["id"], pa.array([row["source"] for row in rows], pa.string())))
    own = dict(zip(indexed["id"].to_pylist(), indexed["readers"].to_pylist(), strict=True))
    entries = []
    for place, reason in ((row["source"], row["reason"]) for row in rows):
        kind = format_of(place) if "." in place and ", " not in place else None
        # The notices about patterns and about readers that await confirmation name groups.
        known = kind and not kind.records and kind.name not in _NAME_THEIR_READERS and "readers" not in reason
        readers = common_readers([own.get(place), *(each.readers(place) for each in rules)]) if known else []
        entries.append({"change": "skipped", "id": place, "reason": reason, "readers": readers})
    return pa.Table.from_pylist(entries, ENTRIES)


def without_former_names(entries: pa.Table) -> pa.Table:
    """For erasure."""
    kept = entries.filter(pc.field("change") != "deleted")
    return kept.set_column(ENTRIES.get_field_index("was"), "was", pa.nulls(len(kept), pa.string()))


def _rules(run: Run) -> list[ReaderRules]:
    tables = pattern_tables(run.live.definition if run.live else None)
    return list(map(ReaderRules, [*tables, run.settings.reader_patterns]))
