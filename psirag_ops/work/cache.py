"""Costly results by content key, in immutable Parquet segments that tasks on many machines share.

A key is a `keys.digest`. It has one or more rows, all in one segment. The first write wins: models do not
repeat themselves exactly, and the index must be a function of the corpus and the caches.
"""

import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Ints, prefixes
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
from psirag_ops.work.segments import GROUP_ROWS, SegmentIndex, segment_index, segment_names

Keys: TypeAlias = Collection[str] | pa.Array | pa.ChunkedArray

FLUSH_SECONDS = 2.0
SEGMENT_BYTES = 64 << 20
_MAX_SMALL_SEGMENTS = 16


@dataclass(frozen=True)
class Cache:
    """Reading a damaged segment raises `DamagedError`; `salvage` then removes it."""

    folder: Folder
    schema: pa.Schema
    """Has a string column `key`."""

    @classmethod
    def found_in(cls, folder: Folder) -> "Cache":
        """A cache of whatever kind, with the schema of its segments."""
        for name in segment_names(folder):
            with suppress(DamagedError), folder.parquet(name) as file:
                return cls(folder, file.schema_arrow)
        return cls(folder, pa.schema([("key", pa.string())]))

    def missing(self, keys: Keys) -> list[str]:
        """The distinct `keys` that have no entry, in their first order."""
        wanted = key_array(keys)
        return list(pc.unique(wanted.filter(self.positions(wanted) < 0)).to_pylist())

    def positions(self, keys: Keys) -> Ints:
        """Numbers that sort `keys` as they are stored, which is the quick order to read in; -1 if absent."""
        return self._index().positions(prefixes(key_array(keys)))

    def get(self, keys: Keys, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of those `keys` that have an entry. One key's rows keep their order."""
        empty = self.schema.empty_table()
        return pa.concat_tables([empty.select(columns or empty.column_names), *self.parts(keys, columns)])

    def parts(self, keys: Keys, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """`get`, a segment at a time."""
        for name, rows in self._index().locate(prefixes(key_array(keys))).items():
            yield self._read(name, rows, columns)

    def column(self, name: str) -> Iterator[pa.ChunkedArray]:
        """One column of every entry, a segment at a time."""
        return (self.folder.read_table(each, [name])[name] for each in segment_names(self.folder))

    def put(self, rows: pa.Table) -> None:
        if rows.num_rows:
            self._write(_segment_name(time.time_ns()), rows)

    @contextmanager
    def writer(self) -> Iterator["CacheWriter"]:
        """Collects entries into segments. What it was given is kept even if the block fails."""
        writer = CacheWriter(self)
        try:
            yield writer
        finally:
            writer.flush()

    def compact(self) -> None:
        """Merge small segments. Only the lease's holder may, and only while nobody reads rows."""
        index = self._index()
        if small := self._small(index.lengths):
            self._rewrite(small, index.locate(index.keys))

    def retain(self, keys: Ints, *, before: datetime, slack: float = 0.0) -> None:
        """Drop entries older than `before`, but for those with these `prefixes`. Only the lease's holder may.

        A segment is left alone while at most `slack` of its rows are unwanted.
        """
        for name in set(self.folder.names()) - set(segment_names(self.folder)):
            self.folder.remove(name)  # what a killed writer left
        index, limit = self._index(), _segment_name(int(before.timestamp() * 1e9))
        kept, old = index.locate(keys), {name: rows for name, rows in index.lengths.items() if name < limit}
        for name in old.keys() - kept.keys():  # first, since it needs no room on a full disk
            self.folder.remove(name)
        old = {name: rows for name, rows in old.items() if name in kept}
        sparse = {name for name, rows in old.items() if len(kept[name]) < (1 - slack) * rows}
        self._rewrite(sparse | self._small(old), kept)

    def salvage(self, sound: Callable[[pa.Table], bool]) -> list[str]:
        """Read every segment, and keep only the `sound` row groups. Returns the damaged segments' paths."""
        damaged = []
        for name in segment_names(self.folder):
            groups: list[pa.Table | None] = [None]
            with suppress(DamagedError):
                with self.folder.parquet(name) as file:
                    groups = [None] * file.num_row_groups
                for number in range(len(groups)):
                    with suppress(DamagedError), self.folder.parquet(name) as file:
                        group = file.read_row_group(number).cast(self.schema)
                        group.validate(full=True)
                        groups[number] = group if sound(group) else None
            if any(group is None for group in groups):
                self._replace([name], _whole_entries(groups))
                damaged.append(f"{self.folder}/{name}")
        return damaged

    def _index(self) -> SegmentIndex:
        return segment_index(self.folder)

    def _small(self, lengths: Mapping[str, int]) -> set[str]:
        """The segments worth merging, if they are many."""
        few_rows = [name for name, rows in lengths.items() if rows < 2 * GROUP_ROWS]
        if len(few_rows) <= _MAX_SMALL_SEGMENTS:
            return set()
        small = {name for name in few_rows if self._size(name) < SEGMENT_BYTES // 8}
        return small if len(small) > _MAX_SMALL_SEGMENTS else set()

    def _size(self, name: str) -> int:
        return int(self.folder.fs.size(self.folder.child(name)))

    def _rewrite(self, names: Collection[str], kept: Mapping[str, Ints]) -> None:
        batch, parts, size, ordered = [], [], 0, sorted(names)
        for name in ordered:
            batch.append(name)
            if name in kept:
                parts.append(self._read(name, kept[name], None))
                size += parts[-1].nbytes
            if size > SEGMENT_BYTES or name == ordered[-1]:
                self._replace(batch, parts)
                batch, parts, size = [], [], 0

    def _replace(self, names: Sequence[str], parts: Sequence[pa.Table]) -> None:
        if sum(map(len, parts)):
            # It sorts just before its oldest part, so its rows still beat later writes.
            self._write(_segment_name(int(names[0].partition("-")[0]) - 1), pa.concat_tables(parts))
        for name in names:
            self.folder.remove(name)

    def _read(self, name: str, rows: Ints, columns: Sequence[str] | None) -> pa.Table:
        groups, place = np.unique(rows // GROUP_ROWS, return_inverse=True)
        with self.folder.parquet(name) as file:
            table = file.read_row_groups(groups.tolist(), columns)
            table = table.cast(pa.schema([self.schema.field(column) for column in table.column_names]))
            return table if len(rows) == len(table) else table.take(place * GROUP_ROWS + rows % GROUP_ROWS)

    def _write(self, name: str, rows: pa.Table) -> None:
        table = rows.select(self.schema.names).cast(self.schema)
        self.folder.write_table(
            name, table, row_group_size=GROUP_ROWS, use_dictionary=False, write_statistics=False
        )


class CacheWriter:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._pending: list[pa.Table] = []
        self._seen: set[str] = set()
        self._bytes = 0
        self._flushed = time.monotonic()

    def add(self, rows: pa.Table) -> None:
        """Takes all the rows of some keys, and writes a segment when one is due."""
        keys = rows["key"].to_pylist()
        if not self._seen.isdisjoint(keys):
            rows = rows.filter([key not in self._seen for key in keys])
        self._seen.update(keys)
        self._pending.append(rows)
        self._bytes += rows.nbytes
        if self._bytes > SEGMENT_BYTES or time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._seen, self._bytes = self._pending, [], set(), 0
        if pending:
            self._cache.put(pa.concat_tables(pending))
        self._flushed = time.monotonic()


def lookup(table: pa.Table, column: str, keys: Keys) -> pa.Table:
    """For each of `keys` in order, the first row of `table` that has it in `column`, or a row of nulls."""
    return table.take(pc.index_in(key_array(keys), table[column]))


def chunk_texts(chunks: Cache, leaves: pa.Table) -> pa.ChunkedArray:
    """From a cache of CHUNKS, the embedded text of each of `leaves`, by its `content` and `text_key`."""
    texts = lookup(chunks.get(leaves["content"], ["text_key", "text"]), "text_key", leaves["text_key"])[
        "text"
    ]
    if texts.null_count:
        raise DamagedError(str(chunks.folder))
    return texts


def key_array(keys: Keys) -> pa.Array:
    if isinstance(keys, pa.ChunkedArray):
        return keys.combine_chunks()
    return keys if isinstance(keys, pa.Array) else pa.array(list(keys), pa.string())


def _segment_name(nanoseconds: int) -> str:
    return f"{nanoseconds:020d}-{uuid.uuid4().hex[:12]}.parquet"


def _whole_entries(groups: Sequence[pa.Table | None]) -> list[pa.Table]:
    """The row groups that were read, less the keys that may have had rows in a lost one beside them."""
    cut = [
        group["key"][edge].as_py()
        for number, group in enumerate(groups)
        for edge, beside in ((0, number - 1), (-1, number + 1))
        if group is not None and 0 <= beside < len(groups) and groups[beside] is None
    ]
    return [group.filter(~pc.field("key").isin(key_array(cut))) for group in groups if group is not None]
