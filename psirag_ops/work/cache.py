"""Costly results by content key, in immutable Parquet segments that tasks on many machines share.

A key has one or more rows, all in one segment. The first write wins: models do not repeat
themselves exactly, and the index must be a function of the corpus and the caches.
"""

import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from psirag_ops.folder import Folder

Keys: TypeAlias = Collection[str] | pa.Array | pa.ChunkedArray

FLUSH_SECONDS = 2.0
SEGMENT_BYTES = 64 << 20
_GROUP_ROWS = 2048  # the least that a lookup reads
_MAX_SMALL_SEGMENTS = 16


@dataclass(frozen=True)
class Cache:
    folder: Folder
    schema: pa.Schema
    """Has a string column `key`."""

    @classmethod
    def found_in(cls, folder: Folder) -> "Cache":
        """A cache of whatever kind, with the schema of its segments."""
        cache = cls(folder, pa.schema([("key", pa.string())]))
        for name in cache._segments()[:1]:
            with folder.parquet(name) as file:
                return cls(folder, file.schema_arrow)
        return cache

    def missing(self, keys: Keys) -> list[str]:
        """The distinct `keys` that have no entry, in their first order."""
        wanted = pc.unique(key_array(keys))
        held = pa.chunked_array([self._keys(name) for name in self._segments()], pa.string())
        return list(wanted.filter(pc.invert(pc.is_in(wanted, held))).to_pylist())

    def get(self, keys: Keys, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of those `keys` that have an entry. One key's rows keep their order."""
        empty = self.schema.empty_table()
        return pa.concat_tables([empty.select(columns or empty.column_names), *self.parts(keys, columns)])

    def parts(self, keys: Keys, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """`get`, a segment at a time."""
        for name, rows in self._locate(keys).items():
            if len(rows):
                yield self._read(name, rows, columns)

    def column(self, name: str) -> pa.ChunkedArray:
        """One column of every entry."""
        chunks = [self.folder.read_table(each, [name])[name].combine_chunks() for each in self._segments()]
        return pa.chunked_array(chunks, self.schema.field(name).type)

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

    def retain(self, keys: Keys, *, before: datetime, slack: float = 0.0) -> None:
        """Drop every other entry older than `before`, and merge small segments. Only the lease's holder may.

        A segment is left alone while at most `slack` of its rows are unwanted.
        """
        for name in set(self.folder.names()) - set(self._segments()):
            self.folder.remove(name)  # what a killed writer left
        limit = _segment_name(int(before.timestamp() * 1e9))
        located = {name: rows for name, rows in self._locate(keys).items() if name < limit}
        sizes = {name: self.folder.fs.size(self.folder.child(name)) for name in located}
        small = {name for name in located if sizes[name] < SEGMENT_BYTES // 8}
        merge = small if len(small) > _MAX_SMALL_SEGMENTS else set()
        batch: list[str] = []
        for name, rows in located.items():
            if name in merge or len(rows) < (1 - slack) * len(self._keys(name)):
                batch.append(name)
            if batch and (sum(map(sizes.__getitem__, batch)) > SEGMENT_BYTES or name == max(located)):
                kept = pa.concat_tables([self._read(old, located[old], None) for old in batch])
                if kept.num_rows:
                    # It sorts just before its oldest part, so its rows still beat later writes.
                    self._write(_segment_name(int(batch[0].partition("-")[0]) - 1), kept)
                for old in batch:
                    self.folder.remove(old)
                batch = []

    def _segments(self) -> list[str]:
        return [name for name in self.folder.names() if name.endswith(".parquet")]

    def _keys(self, name: str) -> pa.Array:
        return _segment_keys(self.folder, name)

    def _locate(self, keys: Keys) -> dict[str, np.ndarray]:
        """For each segment, oldest first, the rows in it that answer `keys`."""
        names, wanted = self._segments(), key_array(keys)
        held = pa.chunked_array([self._keys(name) for name in names], pa.string())
        lengths = [len(self._keys(name)) for name in names]
        starts = np.cumsum([0, *lengths])
        which = pc.fill_null(pc.index_in(held, wanted), -1).to_numpy()
        rows = np.flatnonzero(which >= 0)
        segment = np.searchsorted(starts, rows, side="right") - 1
        first = np.full(len(wanted), len(names))
        np.minimum.at(first, which[rows], segment)
        rows = rows[first[which[rows]] == segment]
        cuts = np.searchsorted(rows, starts)
        return {name: rows[cuts[i] : cuts[i + 1]] - starts[i] for i, name in enumerate(names)}

    def _read(self, name: str, rows: np.ndarray, columns: Sequence[str] | None) -> pa.Table:
        groups, place = np.unique(rows // _GROUP_ROWS, return_inverse=True)
        with self.folder.parquet(name) as file:
            table = file.read_row_groups(groups.tolist(), columns)
        table = table.cast(pa.schema([self.schema.field(column) for column in table.column_names]))
        return table if len(rows) == table.num_rows else table.take(place * _GROUP_ROWS + rows % _GROUP_ROWS)

    def _write(self, name: str, rows: pa.Table) -> None:
        with self.folder.writing(name) as file:
            table = rows.select(self.schema.names).cast(self.schema)
            pq.write_table(
                table, file, row_group_size=_GROUP_ROWS, use_dictionary=False, write_statistics=False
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


def _segment_name(nanoseconds: int) -> str:
    return f"{nanoseconds:020d}-{uuid.uuid4().hex[:12]}.parquet"


def key_array(keys: Keys) -> pa.Array:
    if isinstance(keys, pa.ChunkedArray):
        return keys.combine_chunks()
    return keys if isinstance(keys, pa.Array) else pa.array(list(keys), pa.string())


@lru_cache(maxsize=4096)
def _segment_keys(folder: Folder, name: str) -> pa.Array:
    """Safe to remember, because a segment never changes and no name is used twice."""
    return folder.read_table(name, ["key"])["key"].combine_chunks()
