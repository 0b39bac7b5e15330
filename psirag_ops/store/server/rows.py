"""Writing a version's rows to Postgres: only those that it lacks, a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from itertools import pairwise, repeat
from typing import IO, Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from psirag_ops.arrays import Ints
from psirag_ops.store.rows import READ_COLUMNS, Rows
from psirag_ops.store.server.codes import Quantiser
from psirag_ops.store.server.postgres import Connection, binary_arrays
from psirag_ops.store.server.scopes import EVERYBODY, bound_terms, group_keys, refs_of
from psirag_ops.store.server.vectors import COLUMNS, vector_columns, vector_keys

_BATCH = 2048  # rows that are Python objects at once
_PART_BYTES = 8 << 20
# What is in Postgres's binary form already goes as bytea: ranges, arrays, and json, whose form is its text.
_SHARED = {"key": "int8", "changed": "int4", "versions": "bytea"}
_DOCUMENTS = _SHARED | {"fields": "bytea", "metadata": "text"}
_NODES = _SHARED | {"ref": "int8", "vector": "int8", "layer": "int2", "root": "bool", "audiences": "jsonb"}
_NODES |= dict.fromkeys(("children", "readers", "tags", "fields", "at_least", "at_most"), "bytea")
_BODIES = {"key": "int8"} | dict.fromkeys(("node", "search", "documents", "links"), "bytea")
# A binary COPY of two bigints: a row is its number of fields, then each one's length and value.
_COPY_PAIR = np.array((2, 8, 0, 8, 0), ">i2, >i4, >i8, >i4, >i8")
_COPY_START, _COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_TABLES = "nodes, bodies, links, documents"


class _Lists(NamedTuple):
    """A column of lists, or one field of their items."""

    items: NDArray[Any]
    starts: list[int]

    @classmethod
    def of(cls, column: pa.ChunkedArray, field: str | None = None) -> "_Lists":
        lists = column.combine_chunks()
        items, starts = lists.flatten().field(field) if field else lists.flatten(), lists.offsets.to_numpy()
        return cls(items.to_numpy(zero_copy_only=False), (starts - starts[0]).tolist())

    def rows(self) -> list[list[Any]]:
        items = self.items.tolist()
        return [items[start:end] for start, end in pairwise(self.starts)]

    def arrays(self) -> list[bytes]:
        return binary_arrays(self.items, self.starts)


class RowWriter:
    """For one step, inside its transaction. Afterwards the open-ended rows are exactly the version's."""

    def __init__(self, connection: Connection, step: int) -> None:
        self._connection, self._step = connection, step
        onwards = connection.value("SELECT multirange_send(multirange(int4range(%s, NULL)))", step)
        self._since = repeat(step), repeat(onwards)
        self._first = connection.value("SELECT NOT EXISTS (TABLE versions) AND NOT EXISTS (TABLE nodes)")

    def write(self, rows: Rows, vectors: str, base: int | None, quantiser: Quantiser) -> None:
        """The table `vectors` gets the vectors of the nodes that the step `base` does not hold."""
        with self._unindexed() if self._first else nullcontext():
            (stored,) = self._open_only("documents", rows.document_keys, "key")
            for table in rows.documents(~np.isin(rows.document_keys, stored, assume_unique=True)):
                for part in _parts(table):
                    self._documents(part)
            columns = f"key, vector, (versions @> {base or 0})::integer"
            stored, stored_vectors, based = self._open_only("nodes", rows.keys, columns)
            for batch in rows.nodes(wanted := ~np.isin(rows.keys, stored[based == 1], assume_unique=True)):
                keys, own = batch.table["key"].to_numpy(), vector_keys(batch)
                places = stored.searchsorted(keys)
                # A row that returns from an earlier version needs only its vector, under the key it had.
                returning = stored.searchsorted(keys, "right") > places
                own[returning] = stored_vectors[places[returning]]
                self._copy(vectors, COLUMNS, own.tolist(), *vector_columns(batch, quantiser))
                for part in _parts(batch.table.append_column("vector", [own]).filter(~returning)):
                    self._nodes(part)
        # Until it is merged, every search reads the whole of a GIN index's list of recent entries.
        self._connection.execute(
            """SELECT gin_clean_pending_list(indexrelid) FROM pg_index JOIN pg_class c ON c.oid = indexrelid
               JOIN pg_am am ON am.oid = c.relam WHERE indrelid = 'nodes'::regclass AND amname = 'gin'"""
        )
        if wanted.sum() > len(stored) / 10:
            self._connection.execute("ANALYZE nodes, links, bodies (key), documents (key, versions)")

    def _open_only(self, table: str, keys: Ints, columns: str) -> Ints:
        """Close the stored rows that `keys` lacks, and reopen the others. Returns all rows, by key."""
        stored = self._connection.integers(f"{columns}, upper_inf(versions)::integer", table)
        stored = stored[:, np.argsort(stored[0])]
        opened, wanted = stored[-1] == 1, np.isin(stored[0], keys, assume_unique=True)
        for operator, changed in (("-", opened & ~wanted), ("+", wanted & ~opened)):
            self._connection.execute(
                f"""UPDATE {table} SET versions = versions {operator} '{{[{self._step},)}}',
                    changed = {self._step} FROM unnest(%s) wanted WHERE key = wanted""",
                (stored[0, changed],),
            )
        return stored[:-1]

    def _documents(self, table: pa.Table) -> None:
        fields = map(orjson.dumps, table.drop_columns(["key", "metadata"]).to_pylist())
        keys, metadata = table["key"].to_pylist(), table["metadata"].to_pylist()
        self._copy("documents", _DOCUMENTS, keys, *self._since, fields, metadata)

    def _nodes(self, table: pa.Table) -> None:
        """Lists are encoded a column at a time: a Python object for each item would take most of the time."""
        plain = table.select(["key", "id", "vector", "layer", "root", "audiences", "terms"]).to_pydict()
        keys, ids, vectors, layers, roots, named, terms = plain.values()
        refs = refs_of(ids).tolist()
        audiences = [[_group_keys(*each) for each in own] or [[EVERYBODY]] for own in named]
        readers = _Lists.of(pa.chunked_array([[own[0] for own in audiences]], pa.list_(pa.int64())))
        children, tags, links = (_Lists.of(table[name]) for name in ("children", "tags", "links"))
        fields, *bounds = (_Lists.of(table["bounds"], name) for name in ("field", "at_least", "at_most"))

        lists = children._replace(items=refs_of(children.items)), readers, tags, fields, *bounds
        others = ([list(map(str, each)) for each in own[1:]] or None for own in audiences)
        columns = keys, *self._since, refs, vectors, layers, roots, others, *map(_Lists.arrays, lists)
        self._copy("nodes", _NODES, *columns)

        limits = (fields._replace(items=bound_terms(fields.items, each.items)).rows() for each in bounds)
        search = map(_search_document, refs, layers, terms, audiences, tags.rows(), *limits)
        bodies = map(orjson.dumps, table.select(READ_COLUMNS).to_pylist())
        documents = _Lists.of(table["occurrences"], "document")
        self._copy("bodies", _BODIES, keys, bodies, search, documents.arrays(), links.arrays())

        pairs = np.full(len(links.items), _COPY_PAIR)
        pairs["f2"], pairs["f4"] = links.items, np.repeat(keys, np.diff(links.starts))
        with self._connection.cursor().copy(self._copying("links", ("link", "node"))) as copy:
            copy.write(_COPY_START + pairs.tobytes() + _COPY_END)

    def _copy(self, table: str, types: Mapping[str, str], *columns: Iterable[Any]) -> None:
        with self._connection.cursor().copy(self._copying(table, types)) as copy:
            copy.set_types(list(types.values()))
            for row in zip(*columns, strict=False):
                copy.write_row(row)

    def _copying(self, table: str, columns: Iterable[str]) -> str:
        return f"COPY {table} ({', '.join(columns)}) FROM STDIN (FORMAT binary, FREEZE {self._first})"

    @contextmanager
    def _unindexed(self) -> Iterator[None]:
        """Building an index takes a fraction of the time that filling it does. Nobody is reading yet."""
        indexes = self._connection.execute(
            """SELECT coalesce(t || ' DROP CONSTRAINT ' || conname, 'DROP INDEX ' || indexrelid::regclass),
                      coalesce(t || ' ADD ' || pg_get_constraintdef(c.oid), pg_get_indexdef(indexrelid))
               FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid,
                   concat('ALTER TABLE ', indrelid::regclass) t WHERE indrelid = ANY(%s::regclass[])""",
            (f"{{{_TABLES}}}",),
        ).fetchall()
        self._connection.execute(";".join([f"TRUNCATE {_TABLES}", *(drop for drop, _ in indexes)]))
        yield
        self._connection.execute(";".join(create for _, create in indexes))


def write_file(connection: Connection, name: str, file: IO[bytes]) -> None:
    """Inside a transaction. A file's name is a hash of its content."""
    if not connection.value("SELECT true FROM files WHERE name = %s LIMIT 1", name):
        for part, content in enumerate(iter(lambda: file.read(_PART_BYTES), b"")):
            connection.execute("INSERT INTO files VALUES (%s, %s, %b)", (name, part, content))


def _search_document(ref: int, layer: int, terms: str, audiences: list[list[int]], *facets: Any) -> bytes:
    document = {"ref": ref, "abstracts" if layer else "chunks": terms, "readers": audiences[0]}
    document["audiences"] = [{"readers": each} for each in audiences[1:]]
    return orjson.dumps(document | dict(zip(("tags", "at_least", "at_most"), facets, strict=True)))


def _parts(table: pa.Table) -> Iterator[pa.Table]:
    return (table.slice(start, _BATCH) for start in range(0, len(table), _BATCH))


@lru_cache(4096)
def _group_keys(*groups: str) -> list[int]:
    return group_keys(groups)
