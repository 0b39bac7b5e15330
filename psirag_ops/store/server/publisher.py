"""Publishing versions of one corpus to Postgres and OpenSearch."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from typing import Self

from psycopg import sql

from psirag_ops.errors import ConflictError, PsiragError
from psirag_ops.keys import hash63
from psirag_ops.store.manifest import Manifest, Status
from psirag_ops.store.nodes import Nodes
from psirag_ops.store.protocol import OVERTAKEN
from psirag_ops.store.server.binary import bigints
from psirag_ops.store.server.collect import collect
from psirag_ops.store.server.migrate import migrate
from psirag_ops.store.server.mirror import Mirror
from psirag_ops.store.server.opensearch import OpenSearch
from psirag_ops.store.server.postgres import Database
from psirag_ops.store.server.rows import write_rows
from psirag_ops.store.server.sketch import write_sketch
from psirag_ops.store.server.store import read_status
from psirag_ops.store.server.vectors import add_vectors, create_vectors, vector_keys

_SETTINGS = {
    "statement_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "default_transaction_isolation": "read committed",
    "lock_timeout": "2min",
    "jit": "off",
    # The lock ends with the session, so the server must notice a dead publisher, even in an index build.
    "client_connection_check_interval": "500ms",
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}


class ServerPublisher:
    """A context manager, which holds the corpus's lock on the connection that writes its versions."""

    def __init__(self, postgres: str, opensearch: str, name: str) -> None:
        self._database = Database(postgres, name)
        self._connect = partial(self._database.connect, _SETTINGS)
        self._search = OpenSearch(opensearch, timeout=120, patience=60)

    def __enter__(self) -> Self:
        with self._database.explained(), ExitStack() as stack:
            stack.callback(self._search.close)
            self._connection = self._connect()
            stack.callback(self._connection.close)
            if not self._connection.advisory_lock(hash63(self._database.schema)):
                raise ConflictError(
                    f"another run is publishing corpus {self._database.name!r} to this database; "
                    "wait for it to finish, or give this corpus another --name"
                )
            migrate(self._connection, self._database)
            self._mirror = Mirror(self._connection, self._search, self._database.name)
            self._opened = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def status(self) -> Status | None:
        with self._database.explained():
            return read_status(self._connection, self._database)

    def stage(self, manifest: Manifest, nodes: Nodes) -> None:
        if (status := self.status()) and manifest.version <= status.versions[-1].version:
            raise ConflictError(f"another run has published version {manifest.version}; run this one again")
        connection = self._connection
        with self._database.explained():
            self._mirror.catch_up()  # a server that is down or refuses is better found before the long part
            keys, vectors = vector_keys(nodes), self._last_vectors(manifest)
            if vectors and not add_vectors(self._connect, vectors, nodes, keys):
                vectors = None
            with connection.transaction():
                step = connection.value("UPDATE corpus SET last_step = last_step + 1 RETURNING last_step")
                vectors = vectors or create_vectors(connection, nodes, keys, step)
                write_rows(connection, nodes.table, keys, step)
                connection.execute("UPDATE versions SET state = 'removed' WHERE state = 'staged'")
                connection.execute(
                    "INSERT INTO versions (step, version, vectors, manifest) VALUES (%s, %s, %s, %s)",
                    (step, manifest.version, vectors, manifest.model_dump_json()),
                )
                write_sketch(connection, nodes, keys, step)
            collect(self._connection, self._mirror)

    def counts(self, version: int) -> Mapping[str, int]:
        with self._database.explained():
            step, vectors = self._find(version)
            joins = {"postgres": "bodies USING (key)", "pgvector": f"{vectors} v ON v.key = nodes.vector"}
            counting = "SELECT count(*) FROM nodes JOIN {} WHERE versions @> %s::integer"
            counts = {part: self._connection.value(counting.format(on), step) for part, on in joins.items()}
            return counts | {"opensearch": self._mirror.count(step)}

    def switch(self, version: int, *, expected: int | None, refreshed: datetime) -> None:
        """Also repairs OpenSearch if it has lost documents, even when `version` is live already."""
        with self._database.explained():
            step, _ = self._find(version)
            self._mirror.catch_up()
            moved = self._connection.execute(
                """WITH moved AS (
                       UPDATE corpus SET live = %s, refreshed = %s
                       WHERE (SELECT version FROM versions WHERE step = live) IS NOT DISTINCT FROM %s
                       RETURNING live)
                   UPDATE versions SET state = 'published' FROM moved WHERE step = live""",
                (step, refreshed, expected),
            )
        if not moved.rowcount:
            raise ConflictError(OVERTAKEN)

    def retain(self, versions: Collection[int]) -> None:
        """The rows of a version that is still being read stay until a later call."""
        with self._database.explained():
            self._connection.execute(
                """UPDATE versions SET state = 'removed' FROM corpus
                   WHERE step IS DISTINCT FROM live AND version <> ALL(%s)""",
                (bigints(versions),),
            )
            collect(self._connection, self._mirror)

    def drop(self) -> None:
        """Remove the whole corpus from both servers. Nothing else may be called afterwards."""
        with self._database.explained():
            self._mirror.drop()
            schema = sql.Identifier(self._database.schema)
            self._connection.execute(sql.SQL("DROP SCHEMA {} CASCADE").format(schema))

    def _find(self, version: int) -> tuple[int, str]:
        found = self._connection.execute(
            "SELECT step, vectors FROM versions WHERE version = %s AND state <> 'removed'", (version,)
        ).fetchone()
        if not found:
            raise PsiragError(f"Postgres does not hold version {version}; `psirag status` lists those kept")
        return found[0], found[1]

    def _last_vectors(self, manifest: Manifest) -> str | None:
        """The newest table of vectors from the same encoder."""
        versions = self._connection.execute("SELECT vectors, manifest::text FROM versions ORDER BY step DESC")
        return next((name for name, of in versions if Manifest.parse(of).encoder == manifest.encoder), None)
