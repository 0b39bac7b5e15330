"""A large version's signs, which readers hold in memory to choose the vectors that Postgres scores.

HNSW loses recall as its graph grows, and searching it deeply enough takes several times as long as this.
"""

import io
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from psirag_ops.arrays import Ints
from psirag_ops.store.nodes import Nodes
from psirag_ops.store.server.pool import Pool
from psirag_ops.store.server.postgres import Connection
from psirag_ops.store.server.scopes import ref_of
from psirag_ops.store.signs import Signs

_LEAST_NODES = 20_000  # below it, HNSW misses next to nothing
_PART_BYTES = 8 << 20
# Readers do not migrate, so the table may not be there yet.
_MIGRATED = "SELECT to_regclass(quote_ident(current_schema) || '.signs') IS NOT NULL"


class Sketch(NamedTuple):
    """A row for each node, chunks first."""

    refs: Ints
    vectors: Ints
    """Keys in the version's table of vectors."""
    signs: Signs


def write_sketch(connection: Connection, nodes: Nodes, vector_keys: Ints, step: int) -> None:
    if len(vector_keys) < _LEAST_NODES:
        return
    refs, archive = np.fromiter(map(ref_of, nodes.table["id"].to_pylist()), np.int64), io.BytesIO()
    np.savez(archive, refs=refs, vectors=vector_keys, **Signs.of(nodes.vectors)._asdict())
    content = archive.getbuffer()
    for part, start in enumerate(range(0, len(content), _PART_BYTES)):
        row = step, part, content[start : start + _PART_BYTES]
        connection.execute("INSERT INTO signs VALUES (%s, %s, %b)", row)


class Sketches:
    """Thread-safe. All scopes share a version's, and the live version's and the one before it are kept."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._loading = threading.Lock()
        self._load: Callable[[int], Sketch | None] = lru_cache(2)(self._read)

    def of(self, pin: int) -> Sketch | None:
        """None if the version has none."""
        with self._loading:
            return self._load(pin)

    def _read(self, pin: int) -> Sketch | None:
        if not self._pool.run(lambda connection: connection.value(_MIGRATED)):
            return None
        archive, part = io.BytesIO(), 0
        while content := self._pool.run(partial(_part, pin, part)):
            archive.write(content)
            part += 1
        if not part:
            return None
        archive.seek(0)
        arrays = np.load(archive)
        return Sketch(arrays["refs"], arrays["vectors"], Signs(*(arrays[name] for name in Signs._fields)))


def _part(pin: int, part: int, connection: Connection) -> bytes | None:
    query = """SELECT (SELECT content FROM signs JOIN versions USING (step) WHERE pin = %s AND part = %s)
        WHERE still_kept(%s)"""
    content: bytes | None = connection.execute(query, (pin, part, pin), binary=True).fetchall()[0][0]
    return content
