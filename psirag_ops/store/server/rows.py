"""Writing a version's rows to Postgres: only those that it lacks, a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from psirag_ops.arrays import Ints
from psirag_ops.store.rows import READ_COLUMNS, Rows
from psirag_ops.store.server.codes import Quantiser
from psirag_ops.store.server.postgres import Connection, binary_arrays, packed, unpack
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
            (stored,) = self._open_only("documents", rows.document_keys)
            for table in rows.documents(~np.isin(rows.document_keys, stored)):
                for part in _parts(table):
                    self._documents(part)
            in_base = f"(versions @> {base or 0})::integer"
            stored, stored_vectors, based = self._open_only("nodes", rows.keys, "vector", in_base)
            for batch in rows.nodes(wanted := ~np.isin(rows.keys, stored[based == 1])):
                keys, own = batch.table["key"].to_numpy(), vector_keys(batch)
                places = stored.searchsorted(keys)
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

    def _open_only(self, table: str, keys: Ints, *columns: str) -> Ints:
        """Close the stored rows that are not among `keys`, and reopen those that are. Returns all, by key."""
        listing = f"SELECT {packed('key', *columns, 'upper_inf(versions)::integer')} FROM {table}"
        stored = unpack(self._connection.value(listing), len(columns) + 2)
        stored = stored[:, np.argsort(stored[0])]
        opened, wanted = stored[-1] == 1, np.isin(stored[0], keys)
        for operator, changed in (("-", opened & ~wanted), ("+", wanted & ~opened)):
            self._connection.execute(
                f"""UPDATE {table} SET versions = versions {operator} multirange(int4range(%(step)s, NULL)),
                    changed = %(step)s FROM unnest(%(keys)s) wanted WHERE key = wanted""",
                {"step": self._step, "keys": stored[0, changed]},
                prepare=False,
            )
        return stored[:-1]

    def _documents(self, table: pa.Table) -> None:
        fields = map(orjson.dumps, table.drop_columns(["key", "metadata"]).to_pylist())
        self._copy(
            "documents",
            _DOCUMENTS,
            table["key"].to_pylist(),
            *self._since,
            fields,
            table["metadata"].to_pylist(),
        )

    def _nodes(self, table: pa.Table) -> None:
        """Lists are encoded a column at a time: a Python object for each item would take most of the time."""
        keys, refs, layers = (
            table["key"].to_pylist(),
            refs_of(table["id"].to_pylist()).tolist(),
            table["layer"].to_pylist(),
        )
        audiences = [
            [_group_keys(*each) for each in own] or [[EVERYBODY]] for own in table["audiences"].to_pylist()
        ]
        readers = _Lists.of(pa.chunked_array([[own[0] for own in audiences]], pa.list_(pa.int64())))
        tags, links = _Lists.of(table["tags"]), _Lists.of(table["links"])
        fields, *bounds = (_Lists.of(table["bounds"], name) for name in ("field", "at_least", "at_most"))
        children = _Lists.of(table["children"])

        lists = children._replace(items=refs_of(children.items)), readers, tags, fields, *bounds
        others = ([list(map(str, each)) for each in own[1:]] or None for own in audiences)
        columns = refs, table["vector"].to_pylist(), layers, table["root"].to_pylist(), others
        self._copy("nodes", _NODES, keys, *self._since, *columns, *(each.arrays() for each in lists))

        terms = (fields._replace(items=bound_terms(fields.items, each.items)).rows() for each in bounds)
        search = (
            {"ref": ref, "abstracts" if layer else "chunks": words, "readers": own[0], "tags": tagged}
            | {"audiences": [{"readers": each} for each in own[1:]], "at_least": lows, "at_most": highs}
            for ref, layer, words, own, tagged, lows, highs in zip(
                refs, layers, table["terms"].to_pylist(), audiences, tags.rows(), *terms, strict=True
            )
        )
        bodies = (map(orjson.dumps, each) for each in (table.select(READ_COLUMNS).to_pylist(), search))
        documents = _Lists.of(table["occurrences"], "document")
        self._copy("bodies", _BODIES, keys, *bodies, documents.arrays(), links.arrays())

        pairs = np.full(
            len(links.items), np.array((2, 8, 0, 8, 0), ">i2, >i4, >i8, >i4, >i8")
        )  # rows of a COPY
        pairs["f2"], pairs["f4"] = links.items, np.repeat(keys, np.diff(links.starts))
        with self._connection.cursor().copy(self._copying("links", ("link", "node"))) as copy:
            copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8) + pairs.tobytes() + b"\xff\xff")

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
        self._connection.execute(
            ";".join([f"TRUNCATE {_TABLES}", *(drop for drop, _ in indexes)]), prepare=False
        )
        yield
        self._connection.execute(";".join(create for _, create in indexes), prepare=False)


def write_encoder(connection: Connection, name: str | None, path: Path | None) -> None:
    if name and path and not connection.value("SELECT true FROM encoder_files WHERE name = %s", name):
        with path.open("rb") as file:
            for part, content in enumerate(iter(lambda: file.read(_PART_BYTES), b"")):
                connection.execute("INSERT INTO encoder_files VALUES (%s, %s, %b)", (name, part, content))


def _parts(table: pa.Table) -> Iterator[pa.Table]:
    return (table.slice(start, _BATCH) for start in range(0, len(table), _BATCH))


@lru_cache(4096)
def _group_keys(*groups: str) -> list[int]:
    return group_keys(groups)
