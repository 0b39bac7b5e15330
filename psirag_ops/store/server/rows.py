"""Writing a version's nodes to Postgres: only the rows that the step before it lacks."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from psirag_ops.arrays import Ints, Mask
from psirag_ops.store.nodes import READ_COLUMNS
from psirag_ops.store.server.binary import copy_pairs, packed, unpack
from psirag_ops.store.server.postgres import Connection
from psirag_ops.store.server.scopes import EVERYBODY, bound_term, group_keys, ref_of

_BATCH = 2048
_NODE_COLUMNS = {
    "key": "int8",
    "ref": "int8",
    "vector": "int8",
    "changed": "int4",
    "layer": "int2",
    "root": "bool",
    "versions": "bytea",  # the same in every row, so it is encoded once
    "children": "int8[]",
    "readers": "int8[]",
    "audiences": "jsonb",
    "tags": "int8[]",
    "fields": "int8[]",
    "at_least": "float8[]",
    "at_most": "float8[]",
}


def write_rows(connection: Connection, table: pa.Table, vector_keys: Ints, step: int) -> None:
    """Afterwards the open-ended rows are exactly these nodes, and no earlier step holds any more or fewer."""
    import pyarrow.compute as pc

    roots = ~pc.is_in(table["id"], pc.list_flatten(table["children"])).to_numpy()
    table = table.append_column("vector", [vector_keys]).append_column("root", [roots])
    keys = np.fromiter(map(_key, _rows(table)), np.int64, len(table))
    table = table.append_column("key", [keys])

    opened, closed = (
        unpack(connection.value(f"SELECT {packed('key')} FROM nodes WHERE {test} upper_inf(versions)"))
        for test in ("", "NOT")
    )
    for operator, changed in (("-", opened[~np.isin(opened, keys)]), ("+", closed[np.isin(closed, keys)])):
        connection.execute(
            f"""UPDATE nodes SET versions = versions {operator} multirange(int4range(%(step)s, NULL)),
                changed = %(step)s FROM unnest(%(keys)s) wanted WHERE key = wanted""",
            {"step": step, "keys": changed},
            prepare=False,
        )

    new = ~np.isin(keys, np.concatenate([opened, closed]))
    for batch in _batches(table, new):
        _copy_nodes(connection, batch.to_pylist(), step)
    _copy_links(connection, table.select(["links", "key"]).filter(new))

    # Until it is merged, every search reads the whole of a GIN index's list of recent entries.
    connection.execute(
        """SELECT gin_clean_pending_list(indexrelid) FROM pg_index JOIN pg_class c ON c.oid = indexrelid
           JOIN pg_am am ON am.oid = c.relam WHERE indrelid = 'nodes'::regclass AND amname = 'gin'"""
    )
    if new.sum() > len(opened) / 10:
        connection.execute("ANALYZE nodes, links, bodies (key)")


def _key(row: dict[str, Any]) -> int:
    return int.from_bytes(hashlib.sha256(orjson.dumps(row)).digest()[:8]) >> 1


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(_BATCH):
        yield from batch.to_pylist()


def _batches(table: pa.Table, wanted: Mask) -> Iterator[pa.Table]:
    """The wanted rows, without a copy of them all."""
    places = np.flatnonzero(wanted)
    for start in range(0, len(places), _BATCH):
        span = slice(places[start], places[start : start + _BATCH][-1] + 1)
        yield table[span].filter(wanted[span])


def _copy_nodes(connection: Connection, rows: list[dict[str, Any]], step: int) -> None:
    versions = connection.value("SELECT multirange_send(multirange(int4range(%s, NULL)))", step)
    bodies = []
    with connection.cursor().copy(f"COPY nodes ({', '.join(_NODE_COLUMNS)}) FROM STDIN BINARY") as copy:
        copy.set_types(list(_NODE_COLUMNS.values()))
        for row in rows:
            ref, bounds = ref_of(row["id"]), row["bounds"]
            readers, *others = [group_keys(audience) for audience in row["audiences"]] or [[EVERYBODY]]
            copy.write_row(
                (
                    *(row["key"], ref, row["vector"], step, row["layer"], row["root"], versions),
                    [ref_of(child) for child in row["children"]],
                    readers,
                    [list(map(str, audience)) for audience in others] or None,
                    row["tags"],
                    *([bound[part] for bound in bounds] for part in ("field", "at_least", "at_most")),
                )
            )
            search = {
                "ref": ref,
                "abstracts" if row["layer"] else "chunks": row["terms"],
                "readers": readers,
                "audiences": [{"readers": audience} for audience in others],
                "tags": row["tags"],
                "at_least": [bound_term(bound["field"], bound["at_least"]) for bound in bounds],
                "at_most": [bound_term(bound["field"], bound["at_most"]) for bound in bounds],
            }
            node = {name: row[name] for name in READ_COLUMNS}
            bodies.append((row["key"], orjson.dumps(node), orjson.dumps(search)))
    with connection.cursor().copy("COPY bodies (key, node, search) FROM STDIN BINARY") as copy:
        copy.set_types(["int8", "bytea", "bytea"])  # json's binary form is its text
        for body in bodies:
            copy.write_row(body)


def _copy_links(connection: Connection, table: pa.Table) -> None:
    """In the index's order, which fills it several times as fast and keeps a link's rows together."""
    import pyarrow.compute as pc

    links = pc.list_flatten(table["links"]).to_numpy()
    nodes = np.repeat(table["key"].to_numpy(), pc.list_value_length(table["links"]).to_numpy())
    order = np.lexsort((nodes, links))
    with connection.cursor().copy("COPY links (link, node) FROM STDIN BINARY") as copy:
        for block in copy_pairs(links[order], nodes[order]):
            copy.write(block)
