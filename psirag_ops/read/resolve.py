"""Parsed rows to documents: each gets its id and its readers, and an id is given to one only."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.read.fields import common_readers

SKIPPED = pa.schema([("source", pa.string()), ("reason", pa.string())])
_ID_DIGITS = 12


def place_rows(files: pa.Table, parsed: pa.Table, *, ids_per_file: bool) -> pa.Table:
    """Each file's PARSED rows, with its `source`, a document `id`, and `readers` from the record or the path.

    `files` has `source`, `key` and `readers`. Copies of a file share a key, and each gets the rows.
    `own` says that the readers are the record's.
    """
    keys = pc.run_end_encode(parsed["key"].combine_chunks())
    ends = keys.run_ends.to_numpy().astype(np.int64)
    lengths = np.diff(ends, prepend=0)
    which = pc.index_in(files["key"], keys.values).to_numpy()
    counts = lengths[which]
    owners = files.take(np.repeat(np.arange(len(files)), counts))
    rows = parsed.take(np.arange(counts.sum()) + np.repeat(ends[which] - np.cumsum(counts), counts))
    source, given = owners["source"], rows["id"]
    if ids_per_file:
        given = pc.binary_join_element_wise(source, given, "#")
    own = pc.is_valid(rows["readers"])
    columns = {
        "source": source,
        "id": pc.coalesce(given, _made_ids(rows, source)),
        "readers": pc.coalesce(rows["readers"], owners["readers"]),
        "own": own,
    }
    return pa.table({name: rows[name] for name in rows.column_names} | columns)


def _made_ids(rows: pa.Table, source: pa.ChunkedArray) -> pa.Array:
    """A file's is its path. A record's comes from its content, so that adding a row renames no other."""
    whole_file = pc.equal(rows["place"], "")
    nameless = pc.and_not(pc.and_(pc.is_null(rows["id"]), pc.is_null(rows["reason"])), whole_file)
    seen: Counter[str] = Counter()
    made = []
    for path, content in zip(
        *(c.filter(nameless).to_pylist() for c in (source, rows["content"])), strict=True
    ):
        seen[name := f"{path}#{content[:_ID_DIGITS]}"] += 1
        made.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    paths = pc.if_else(whole_file, source, pa.scalar(None, pa.string())).combine_chunks()
    return pc.replace_with_mask(paths, nameless.combine_chunks(), pa.array(made, pa.string()))


def distinct(rows: pa.Table) -> tuple[pa.Table, list[tuple[str, str]]]:
    """One row for each id, sorted, and a report of the others that differ from it.

    The first file by name wins, and within a file the content decides, so the order of lines does not.
    Only groups that may read every claimant may read the winner.
    """
    rows = rows.sort_by([(name, "ascending") for name in ("id", "source", "content", "metadata")])
    repeats = np.zeros(len(rows), bool)
    repeats[1:] = pc.equal(rows["id"][1:], rows["id"][:-1]).to_numpy()
    if not repeats.any():
        return rows, []
    contested = repeats | np.roll(repeats, -1)
    winners, report = [], []
    for name, group in groupby(_dicts(rows.filter(contested)), lambda row: row["id"]):
        first, *others = group
        for other in others:
            if any(other[column] != first[column] for column in ("content", "metadata", "readers")):
                reason = (
                    f"repeats the id {name!r} of {where(first['source'], first['place'])} with different "
                    "content; give it another id, or set read.ids_per_file"
                )
                report.append((where(other["source"], other["place"]), reason))
        readers = common_readers(row["readers"] for row in (first, *others))
        winners.append(first | {"readers": readers, "own": first["own"] or readers != first["readers"]})
    settled = [rows.filter(~contested), pa.Table.from_pylist(winners, rows.schema)]
    return pa.concat_tables(settled).sort_by("id"), report


def where(source: str, place: str) -> str:
    return f"{source}, {place}" if place else source


def _dicts(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(10_000):
        yield from batch.to_pylist()
