"""Reading a corpus from Postgres and OpenSearch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from functools import lru_cache, partial

import psycopg
from psycopg import errors, sql

from psirag_ops.errors import PsiragError
from psirag_ops.store.manifest import Manifest, Status
from psirag_ops.store.protocol import View
from psirag_ops.store.scope import Scope
from psirag_ops.store.server.keywords import index_name
from psirag_ops.store.server.opensearch import OpenSearch
from psirag_ops.store.server.pool import Pool
from psirag_ops.store.server.postgres import SCHEMA_PREFIX, Connection, Database
from psirag_ops.store.server.sketch import Sketches
from psirag_ops.store.server.view import ServerView, Version

_SCOPES_KEPT = 64
_UNPUBLISHED = (errors.InvalidSchemaName, errors.UndefinedTable, errors.UndefinedFunction)


class ServerStore:
    """Connects when first asked. An open view is a shared advisory lock, all of them on one connection."""

    def __init__(
        self, postgres: str, opensearch: str, name: str, *, connections: int = 12, timeout: float = 10
    ) -> None:
        """`timeout` is the seconds that any one reply, or the wait for a connection, may take."""
        self._database = Database(postgres, name)
        self._search = OpenSearch(opensearch, timeout=timeout, patience=min(timeout, 0.5))
        self._pool = Pool(self._database, connections, timeout)
        self._pins = Pool(self._database, 1, timeout)
        self._view = lru_cache(_SCOPES_KEPT)(
            partial(ServerView, self._pool, self._search, Sketches(self._pool))
        )
        self._pinning = _in_schema(
            "SELECT step, pin, vectors, manifest::text, token FROM {0}.pin_live(), {0}.corpus", self._database
        )

    def status(self) -> Status:
        def read(connection: Connection) -> Status:
            if status := read_status(connection, self._database):
                return status
            raise self._unpublished(connection)

        return self._pool.run(read)

    @contextmanager
    def view(self, scope: Scope) -> Iterator[View]:
        connection, version = self._pins.run(self._pin)
        try:
            yield self._view(version, scope)
        finally:
            with suppress(psycopg.Error):  # the lock has then gone with the connection
                connection.execute("SELECT pg_advisory_unlock_shared(%s)", (version.pin,))

    def close(self) -> None:
        self._pool.close()
        self._pins.close()
        self._search.close()

    def _pin(self, connection: Connection) -> tuple[Connection, Version]:
        with suppress(*_UNPUBLISHED):
            if row := connection.execute(self._pinning).fetchone():
                step, pin, vectors, manifest, token = row
                return connection, Version(
                    step, pin, vectors, manifest, index_name(self._database.name, token)
                )
        raise self._unpublished(connection)

    def _unpublished(self, connection: Connection) -> PsiragError:
        names = connection.value(
            """SELECT string_agg(substr(nspname, length(%s) + 1), ', ' ORDER BY nspname) FROM pg_namespace
               WHERE starts_with(nspname, %s) AND nspname <> %s AND has_schema_privilege(oid, 'USAGE')""",
            *(SCHEMA_PREFIX, SCHEMA_PREFIX, self._database.schema),
        )
        connection.close()  # its search path was set when pgvector may not have been there yet
        return PsiragError(
            f"no version of corpus {self._database.name!r} is published in this database; run `psirag index` "
            "with --postgres and --opensearch" + (f", or give --name, one of: {names}" if names else "")
        )


def read_status(connection: Connection, database: Database) -> Status | None:
    query = """SELECT manifest::text, step = live, refreshed FROM {0}.versions, {0}.corpus
        WHERE state = 'published' ORDER BY version"""
    try:
        rows = connection.execute(_in_schema(query, database)).fetchall()
    except _UNPUBLISHED:
        return None
    versions = tuple(Manifest.parse(stored) for stored, _, _ in rows)
    for manifest, (_, live, refreshed) in zip(versions, rows, strict=True):
        if live:
            return Status(live=manifest.version, refreshed=refreshed.astimezone(UTC), versions=versions)
    return None


def _in_schema(query: str, database: Database) -> str:
    """By its full name, so that a schema which the role may not use is refused rather than passed over."""
    return sql.SQL(query).format(sql.Identifier(database.schema)).as_string()
