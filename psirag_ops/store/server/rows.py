"""Writing a version's rows to Postgres: only those that it lacks, a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from psirag_ops.arrays import Ints, Mask, list_rows
from psirag_ops.store.rows import READ_COLUMNS, Rows
from psirag_ops.store.server.postgres import Connection, packed, unpack
from psirag_ops.store.server.scopes import EVERYBODY, bound_term, group_keys, ref_of
from psirag_ops.store.server.vectors import COLUMNS, vector_keys, vector_rows

_BATCH = 2048  # rows that are Python objects at once
_PART_BYTES = 8 << 20
# The binary form of json is its text, and `versions` is encoded once, so both go as bytea.
_SHARED = {"key": "int8", "changed": "int4", "versions": "bytea"}
_DOCUMENTS = _SHARED | {"fields": "bytea", "metadata": "text"}
_NODES = _SHARED | {"ref": "int8", "vector": "int8", "layer": "int2", "root": "bool", "audiences": "jsonb"}
_NODES |= dict.fromkeys(("children", "readers", "tags", "fields"), "int8[]")
_NODES |= dict.fromkeys(("at_least", "at_most"), "float8[]")
_BODIES = {"key": "int8", "node": "bytea", "search": "bytea", "documents": "int8[]", "links": "int8[]"}
_TABLES = "nodes, bodies, links, documents"


class RowWriter:
    """For one step, inside its transaction. Afterwards the open-ended rows are exactly the version's."""

    def __init__(self, connection: Connection, step: int) -> None:
        self._connection, self._step = connection, step
        self._since = step, connection.value("SELECT multirange_send(multirange(int4range(%s, NULL)))", step)
        self._first = connection.value("SELECT NOT EXISTS (TABLE versions) AND NOT EXISTS (TABLE nodes)")

    def write(self, rows: Rows, vectors: str, base: int | None) -> None:
        """The table `vectors` gets the vectors of the nodes that the step `base` does not hold."""
        with self._unindexed() if self._first else nullcontext():
            (stored,) = self._open_only("documents", rows.document_keys)
            for table in rows.documents(~np.isin(rows.document_keys, stored)):
                self._documents(table)
            in_base = f"(versions @> {base or 0})::integer"
            stored, stored_vectors, based = self._open_only("nodes", rows.keys, "vector", in_base)
            for batch in rows.nodes(wanted := ~np.isin(rows.keys, stored[based == 1])):
                keys, own = batch.table["key"].to_numpy(), vector_keys(batch)
                places = stored.searchsorted(keys)
                returning = stored.searchsorted(keys, "right") > places
                own[returning] = stored_vectors[places[returning]]
                self._copy(vectors, COLUMNS, vector_rows(batch, own))
                self._nodes(batch.table.append_column("vector", [own]), ~returning)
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
        for batch in table.to_batches(_BATCH):
            fields = map(orjson.dumps, batch.drop_columns(["key", "metadata"]).to_pylist())
            rows = zip(batch["key"].to_pylist(), fields, batch["metadata"].to_pylist(), strict=True)
            self._copy("documents", _DOCUMENTS, ((key, *self._since, *rest) for key, *rest in rows))

    def _nodes(self, table: pa.Table, new: Mask) -> None:
        table = table if new.all() else table.filter(new)
        for batch in table.to_batches(_BATCH):
            nodes, bodies = (
                zip(*map(self._encoded, batch.to_pylist()), strict=True) if len(batch) else ((), ())
            )
            self._copy("nodes", _NODES, nodes)
            self._copy("bodies", _BODIES, bodies)
        links, holders = list_rows(table["links"])
        pairs = np.full(len(links), np.array((2, 8, 0, 8, 0), ">i2, >i4, >i8, >i4, >i8"))  # rows of a COPY
        pairs["f2"], pairs["f4"] = links.to_numpy(), table["key"].to_numpy()[holders]
        with self._connection.cursor().copy(self._copying("links", ("link", "node"))) as copy:
            copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8) + pairs.tobytes() + b"\xff\xff")

    def _encoded(self, row: dict[str, Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Its rows of `nodes` and of `bodies`."""
        ref, tags = ref_of(row["id"]), row["tags"]
        readers, *others = [_group_keys(*audience) for audience in row["audiences"]] or [[EVERYBODY]]
        fields, lows, highs = (
            [each[part] for each in row["bounds"]] for part in ("field", "at_least", "at_most")
        )
        search = {
            "ref": ref,
            "abstracts" if row["layer"] else "chunks": row["terms"],
            "readers": readers,
            "audiences": [{"readers": audience} for audience in others],
            "tags": tags,
            "at_least": list(map(bound_term, fields, lows)),
            "at_most": list(map(bound_term, fields, highs)),
        }
        audiences = [list(map(str, audience)) for audience in others] or None
        place = ref, row["vector"], row["layer"], row["root"], audiences, list(map(ref_of, row["children"]))
        node = orjson.dumps({name: row[name] for name in READ_COLUMNS})
        documents = [occurrence["document"] for occurrence in row["occurrences"]]
        return (
            (row["key"], *self._since, *place, readers, tags, fields, lows, highs),
            (row["key"], node, orjson.dumps(search), documents, row["links"]),
        )

    def _copy(self, table: str, columns: Mapping[str, str], rows: Iterable[tuple[Any, ...]]) -> None:
        with self._connection.cursor().copy(self._copying(table, columns)) as copy:
            copy.set_types(list(columns.values()))
            for row in rows:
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


@lru_cache(4096)
def _group_keys(*groups: str) -> list[int]:
    return group_keys(groups)
