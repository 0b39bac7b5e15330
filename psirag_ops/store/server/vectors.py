"""The tables of vectors, and their HNSW indexes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xxhash
from psycopg import errors

from psirag_ops.arrays import Ints
from psirag_ops.store.nodes import Nodes
from psirag_ops.store.server.binary import HalfVector, packed, unpack
from psirag_ops.store.server.postgres import Connection

_INDEXED_DIMENSIONS = 4000  # pgvector's limit
_MOST_BUILD_MEMORY = 2 << 30
# Inserting into an index costs several times as much as building one, so past this share a new table wins.
_REBUILD_SHARE, _REBUILD_ROWS = 0.2, 1000
_INSERTERS, _INSERT_ROWS = 4, 250


def indexed(vector: str, dimensions: int) -> str:
    """SQL for what the index orders by. Of a wider vector it sees the start, and all of it is then scored."""
    if dimensions > _INDEXED_DIMENSIONS:
        return f"subvector({vector}, 1, {_INDEXED_DIMENSIONS})::halfvec({_INDEXED_DIMENSIONS})"
    return f"{vector}::halfvec({dimensions})"


def vector_keys(nodes: Nodes) -> Ints:
    """Apart from the rest of a row, so that new readers or a new path cost no work in the index."""
    leaves, keys = len(nodes.vectors) - len(nodes.centroids), np.empty(len(nodes.vectors), np.int64)
    for row, name in enumerate(nodes.table["id"].to_pylist()):
        centroid = nodes.centroids[row - leaves].tobytes() if row >= leaves else b""
        keys[row] = xxhash.xxh3_64_intdigest(name.encode() + nodes.vectors[row].tobytes() + centroid) >> 1
    return keys


def add_vectors(connect: Callable[[], Connection], table: str, nodes: Nodes, keys: Ints) -> bool:
    """Give `table` the vectors that it lacks, unless a new table would be quicker.

    Each takes a core milliseconds to index, so several connections share the work. They commit
    ahead of the version, which is harmless: a vector that no node names is never found.
    """

    def insert(rows: Ints) -> None:
        with connect() as connection, connection.transaction():
            _copy(connection, f"COPY {table} FROM STDIN BINARY", nodes, keys, rows)

    with connect() as connection:
        new = np.flatnonzero(~np.isin(keys, unpack(connection.value(f"SELECT {packed('key')} FROM {table}"))))
    if len(new) > max(_REBUILD_ROWS, _REBUILD_SHARE * len(keys)):
        return False
    with ThreadPoolExecutor(_INSERTERS) as threads:
        list(threads.map(insert, (new[at : at + _INSERT_ROWS] for at in range(0, len(new), _INSERT_ROWS))))
    return True


def create_vectors(connection: Connection, nodes: Nodes, keys: Ints, step: int) -> str:
    """A new table of them all, indexed once it is loaded. Returns its name."""
    table = f"vectors_{step}"
    connection.execute(f"CREATE TABLE {table} (LIKE vectors INCLUDING STORAGE)")
    _copy(connection, f"COPY {table} FROM STDIN (FORMAT binary, FREEZE)", nodes, keys, np.arange(len(keys)))
    connection.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (key)")
    _build_indexes(connection, table, *nodes.vectors.shape)
    connection.execute(f"ANALYZE {table} (key, chunk)")
    connection.execute("CALL grant_as_nodes(%s)", (table,))
    return table


def _copy(connection: Connection, statement: str, nodes: Nodes, keys: Ints, rows: Ints) -> None:
    leaves = len(nodes.vectors) - len(nodes.centroids)
    with connection.cursor().copy(statement) as copy:
        copy.set_types(["int8", "bool", "bytea", "bytea"])
        for row, key in zip(rows.tolist(), keys[rows].tolist(), strict=True):
            centroid = HalfVector.of(nodes.centroids[row - leaves]) if row >= leaves else None
            copy.write_row((key, row < leaves, HalfVector.of(nodes.vectors[row]), centroid))


def _build_indexes(connection: Connection, table: str, rows: int, dimensions: int) -> None:
    # Once the graph outgrows this memory, the rest is inserted on disk, row by row.
    connection.execute(
        """SELECT set_config(name, greatest(setting::bigint, %s)::text, true)
           FROM pg_settings WHERE name = 'maintenance_work_mem'""",
        (min(rows * (2 * dimensions + 1024), _MOST_BUILD_MEMORY) // 1024,),
    )
    for kind in ("chunk", "NOT chunk"):
        build = (
            f"CREATE INDEX ON {table} USING hnsw (({indexed('embedding', dimensions)}) halfvec_ip_ops) "
            f"WHERE {kind}"
        )
        try:
            with connection.transaction():
                connection.execute(build)
        except (errors.DiskFull, errors.OutOfMemory):
            # A parallel build keeps the graph in /dev/shm, of which a container has 64 MB by default.
            connection.execute("SET LOCAL max_parallel_maintenance_workers = 0")
            connection.execute(build)
