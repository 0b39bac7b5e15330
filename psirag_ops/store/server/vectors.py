"""The tables of vectors, and their indexes.

Each step loads its new vectors into a table of its own. A few are then moved to the table of the version
before; many stay, and the rest join them, because an index is far quicker to build than to fill.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xxhash
from pgvector import HalfVector
from psycopg import errors

from psirag_ops.arrays import Ints
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.rows import Nodes
from psirag_ops.store.server.codes import Quantiser
from psirag_ops.store.server.postgres import Connection

COLUMNS = {"key": "int8", "chunk": "bool", "embedding": "halfvec", "centroid": "halfvec", "code": "bytea"}

_INDEXED_DIMENSIONS = 4000  # pgvector's limit
_MOST_BUILD_MEMORY = 2 << 30
_REBUILD_SHARE, _REBUILD_ROWS = 0.2, 1000
_INSERTERS, _INSERT_ROWS = 4, 250


def vector_keys(nodes: Nodes) -> Ints:
    """Apart from the rest of a row, so that new readers or a new path cost no work in the index."""
    rows = zip(nodes.table["id"].to_pylist(), nodes.table["layer"].to_pylist(), *nodes[1:], strict=True)
    parts = (
        name.encode() + own.tobytes() + (mean.tobytes() if layer else b"") for name, layer, own, mean in rows
    )
    return np.fromiter((xxhash.xxh3_64_intdigest(part) >> 1 for part in parts), np.int64)


def vector_columns(nodes: Nodes, quantiser: Quantiser) -> Iterator[Iterable[Any]]:
    """COLUMNS after the key."""
    chunks = (nodes.table["layer"].to_numpy() == 0).tolist()
    yield chunks
    yield map(HalfVector, nodes.vectors)
    yield (None if chunk else HalfVector(mean) for chunk, mean in zip(chunks, nodes.centroids, strict=True))
    yield map(np.void.tobytes, quantiser.encode(nodes.vectors))


def index_vectors(
    connection: Connection, connect: Callable[[], Connection], step: int, base: str | None, manifest: Manifest
) -> str:
    """Returns the table that then holds all the step's vectors, indexed."""
    table, rows = f"vectors_{step}", sum(manifest.layers)
    if base:
        lacking = "WHERE NOT EXISTS (SELECT FROM {} WHERE key = v.key)".format
        (new,) = connection.integers("key", f"{table} v {lacking(base)}")
        if len(new) <= max(_REBUILD_ROWS, _REBUILD_SHARE * rows):
            _move(connect, table, base, new)
            connection.execute(f"DROP TABLE {table}")
            return base
        held = f"key IN (SELECT vector FROM nodes WHERE versions @> {step})"
        connection.execute(f"INSERT INTO {table} SELECT * FROM {base} v {lacking(table)} AND {held}")
    connection.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (key)")
    connection.execute(f"CREATE INDEX ON {table} (chunk, key) INCLUDE (code)")
    if manifest.encoder.dimensions <= _INDEXED_DIMENSIONS:
        _build_hnsw(connection, table, manifest.leaves, manifest.encoder.dimensions)
    connection.execute(f"ANALYZE {table} (key, chunk)")
    connection.execute("CALL grant_as_nodes(%s)", (table,))
    return table


def _move(connect: Callable[[], Connection], source: str, target: str, keys: Ints) -> None:
    """Each chunk takes a core milliseconds to index, so several connections share the work."""

    def insert(part: Ints) -> None:
        with connect() as connection:
            # The sessions of a killed publisher may still be inserting the same vectors.
            statement = (
                f"INSERT INTO {target} SELECT * FROM {source} WHERE key = ANY(%s) ON CONFLICT DO NOTHING"
            )
            connection.execute(statement, (part.tolist(),))

    with ThreadPoolExecutor(_INSERTERS) as threads:
        parts = min(_INSERTERS, -(-len(keys) // _INSERT_ROWS))
        list(threads.map(insert, (keys[part::parts] for part in range(parts))))


def _build_hnsw(connection: Connection, table: str, rows: int, dimensions: int) -> None:
    """Only services that read the view `live_chunks` use it."""
    build = (
        f"CREATE INDEX ON {table} USING hnsw ((embedding::halfvec({dimensions})) halfvec_ip_ops) WHERE chunk"
    )
    with connection.transaction():
        # Once the graph outgrows this memory, the rest is inserted on disk, row by row.
        connection.execute(
            """SELECT set_config(name, greatest(setting::bigint, %s)::text, true)
               FROM pg_settings WHERE name = 'maintenance_work_mem'""",
            (min(rows * (2 * dimensions + 1024), _MOST_BUILD_MEMORY) // 1024,),
        )
        try:
            with connection.transaction():
                connection.execute(build)
        except (errors.DiskFull, errors.OutOfMemory):
            # A parallel build keeps the graph in /dev/shm, of which a container has 64 MB by default.
            connection.execute("SET LOCAL max_parallel_maintenance_workers = 0")
            connection.execute(build)
