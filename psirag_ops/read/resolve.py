"""Parsed rows to documents: each gets its id and its readers, and an id is given to one only."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.read.fields import ANCHOR_DIGITS
from psirag_ops.read.groups import common_readers

SKIPPED = pa.schema([("source", pa.string()), ("reason", pa.string())])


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
        "readers": _readers(rows, owners["readers"]),
        "own": own,
    }
    return pa.table({name: rows[name] for name in rows.column_names} | columns)


def _readers(rows: pa.Table, of_paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """A record's own, or else its path's. Those of an attachment or a nested field hold with the path's."""
    readers = pc.coalesce(rows["readers"], of_paths)
    both = pc.and_(rows["narrows"], pc.is_valid(of_paths)).combine_chunks()
    if not both.true_count:
        return readers
    pairs = zip(readers.filter(both).to_pylist(), of_paths.filter(both).to_pylist(), strict=True)
    narrowed = pa.array(map(common_readers, pairs), readers.type)
    which = np.arange(len(rows))
    which[both.to_numpy(zero_copy_only=False)] = len(rows) + np.arange(len(narrowed))
    return pa.chunked_array([*readers.chunks, narrowed], readers.type).take(which)


def _made_ids(rows: pa.Table, source: pa.ChunkedArray) -> pa.Array:
    """A file's is its path. A record's comes from its content, so that adding a row renames no other."""
    whole_file = pc.equal(rows["place"], "")
    named = pc.or_(pc.is_null(rows["reason"]), pc.is_valid(rows["anchor"]))
    nameless = pc.and_not(pc.and_(pc.is_null(rows["id"]), named), whole_file)
    anchors = pc.coalesce(rows["anchor"], pc.utf8_slice_codeunits(rows["content"], 0, ANCHOR_DIGITS))
    columns = pc.binary_join_element_wise(source, anchors, "#"), pc.is_null(rows["quotes"])
    seen: Counter[str] = Counter()
    made = []
    for name, is_new in zip(*(column.filter(nameless).to_pylist() for column in columns), strict=True):
        seen[name] += is_new  # a mail without its quotes follows the whole one, and shares its id
        made.append(name if seen[name] <= 1 else f"{name}-{seen[name]}")
    paths = pc.if_else(whole_file, source, pa.scalar(None, pa.string())).combine_chunks()
    return pc.replace_with_mask(paths, nameless.combine_chunks(), pa.array(made, pa.string()))


def distinct(rows: pa.Table) -> tuple[pa.Table, list[tuple[str, str]]]:
    """One row for each id, sorted, and a report of the others that differ from it."""
    if rows["quotes"].null_count == len(rows):
        return _one_for_each_id(rows)
    shortened = pc.is_valid(rows["quotes"])
    documents, report = _one_for_each_id(rows.filter(pc.invert(shortened)))
    return _without_quotes(documents, rows.filter(shortened)), report


def _one_for_each_id(rows: pa.Table) -> tuple[pa.Table, list[tuple[str, str]]]:
    rows = rows.sort_by("id")
    repeats = np.zeros(len(rows), bool)
    repeats[1:] = pc.equal(rows["id"][1:], rows["id"][:-1]).to_numpy()
    if not repeats.any():
        return rows, []
    contested = repeats | np.roll(repeats, -1)
    settled, report = list[dict[str, Any]](), list[tuple[str, str]]()
    for _, group in groupby(_dicts(rows.filter(contested)), lambda row: row["id"]):
        settled += _settle(sorted(group, key=_precedence), report)
    # A new id may itself be taken.
    documents, more = _one_for_each_id(
        pa.concat_tables([rows.filter(~contested), pa.Table.from_pylist(settled, rows.schema)])
    )
    return documents, report + more


def _precedence(row: dict[str, Any]) -> tuple[Any, ...]:
    """Plain texts first, then rows with a main text, then by file. The order of lines never decides."""
    anchor, content = row["anchor"], row["content"]
    rank = 0 if anchor is None else 1 if len(anchor) == ANCHOR_DIGITS else 2
    return rank, row["source"], anchor or "", content, row["metadata"]


def _settle(claimants: list[dict[str, Any]], report: list[tuple[str, str]]) -> Iterator[dict[str, Any]]:
    """The first keeps the id. Tables count from 1 and repeat their keys, so their other rows get `path#id`.

    Plain texts with one id are taken for versions of one document, as are rows with the same main text.
    Only groups that may read every version may read any of them.
    """
    first = claimants[0]
    versions: dict[str | None, list[list[str] | None]] = {}
    for row in claimants:
        versions.setdefault(row["anchor"], []).append(row["readers"])
    shared = {anchor: common_readers(lists) for anchor, lists in versions.items()}
    kept: set[tuple[str, str]] = set()
    names: Counter[str] = Counter()
    for row in claimants:
        name, said = row["id"], (row["content"], row["metadata"])
        if row is not first and row["anchor"] is None:
            if said not in kept or row["readers"] != first["readers"]:
                reason = (
                    f"repeats the id {name!r} of {where(first['source'], first['place'])} with different "
                    "content; give it another id, or set read.ids_per_file"
                )
                report.append((where(row["source"], row["place"]), reason))
        elif said not in kept:
            kept.add(said)
            if row is not first:
                name = name if name.startswith(f"{row['source']}#") else f"{row['source']}#{name}"
            names[name] += 1
            readers = shared[row["anchor"]]
            yield row | {
                "id": name if names[name] == 1 else f"{name}~{names[name]}",
                "readers": readers,
                "own": row["own"] or readers != row["readers"],
            }


def _without_quotes(documents: pa.Table, shortened: pa.Table) -> pa.Table:
    """A mail loses its quotes if each quoted paragraph is the own text of a mail with the same readers."""
    said: dict[tuple[str, ...] | None, set[int]] = {}
    for row in _dicts(
        documents.select(["readers", "paragraphs"]).filter(pc.is_valid(documents["paragraphs"]))
    ):
        said.setdefault(_key(row["readers"]), set()).update(row["paragraphs"])
    positions = pc.index_in(shortened["id"], documents["id"].combine_chunks())
    shortened, positions = shortened.filter(pc.is_valid(positions)), positions.drop_null()
    wholes = _dicts(documents.select(["source", "place", "readers"]).take(positions))
    shorts = _dicts(shortened.select(["source", "place", "quotes"]))
    which = np.arange(len(documents))
    for number, (position, whole, short) in enumerate(
        zip(positions.to_pylist(), wholes, shorts, strict=True)
    ):
        same_mail = (whole["source"], whole["place"]) == (short["source"], short["place"])
        if same_mail and said.get(_key(whole["readers"]), set()).issuperset(short["quotes"]):
            which[position] = len(documents) + number
    contents = pa.chunked_array([*documents["content"].chunks, *shortened["content"].chunks]).take(which)
    return documents.set_column(documents.column_names.index("content"), "content", contents)


def _key(readers: list[str] | None) -> tuple[str, ...] | None:
    return None if readers is None else tuple(readers)


def where(source: str, place: str) -> str:
    return f"{source}, {place}" if place else source


def _dicts(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(10_000):
        yield from batch.to_pylist()
