"""Reading a corpus from Postgres and OpenSearch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from functools import lru_cache, partial
from typing import Any, NoReturn

from psirag_ops.errors import PsiragError
from psirag_ops.store.manifest import Manifest, Status
from psirag_ops.store.protocol import View
from psirag_ops.store.scope import Scope
from psirag_ops.store.server.opensearch import OpenSearch
from psirag_ops.store.server.pool import UNPUBLISHED, Connections, Pins
from psirag_ops.store.server.postgres import SCHEMA_PREFIX, Connection, Database
from psirag_ops.store.server.view import ServerView, Version

_SCOPES_KEPT = 64


class ServerStore:
    """Connects when first asked. An open view is a shared advisory lock, all of them on one connection."""

    def __init__(
        self, postgres: str, opensearch: str, name: str, *, connections: int = 12, timeout: float = 10
    ) -> None:
        """`timeout` is the seconds that any one reply, or the wait for a connection, may take."""
        self._database = Database(postgres, name)
        self._search = OpenSearch(opensearch, timeout=timeout, patience=min(timeout, 0.5))
        self._pool = Connections(self._database, connections, timeout)
        self._pins = Pins(self._database, timeout)
        self._scoped = lru_cache(1)(partial(_views_of, self._pool, self._search, name))

    def status(self) -> Status:
        return self._pins.run(
            lambda connection: read_status(connection, self._database) or self._refuse(connection)
        )

    @contextmanager
    def view(self, scope: Scope) -> Iterator[View]:
        with self._pins.live() as row:
            yield self._scoped(*row or self._pins.run(self._refuse))(scope)

    def close(self) -> None:
        self._pool.close()
        self._pins.close()
        self._search.close()

    def _refuse(self, connection: Connection) -> NoReturn:
        names = connection.value(
            """SELECT string_agg(substr(nspname, length(%s) + 1), ', ' ORDER BY nspname) FROM pg_namespace
               WHERE starts_with(nspname, %s) AND nspname <> %s AND has_schema_privilege(oid, 'USAGE')""",
            *(SCHEMA_PREFIX, SCHEMA_PREFIX, self._database.schema),
        )
        raise PsiragError(
            f"no version of corpus {self._database.name!r} is published in this database; run `psirag index` "
            "with --postgres and --opensearch" + (f", or give --name, one of: {names}" if names else "")
        )


def _views_of(*version: Any) -> Callable[[Scope], ServerView]:
    return lru_cache(_SCOPES_KEPT)(partial(ServerView, Version(*version)))


def read_status(connection: Connection, database: Database) -> Status | None:
    query = f"""SELECT manifest::text, step = live, refreshed
        FROM {database.quoted}.versions, {database.quoted}.corpus
        WHERE state = 'published' ORDER BY version"""
    with suppress(*UNPUBLISHED):
        rows = connection.execute(query).fetchall()
        versions = tuple(Manifest.parse(stored) for stored, _, _ in rows)
        for manifest, (_, live, refreshed) in zip(versions, rows, strict=True):
            if live:
                return Status(live=manifest.version, refreshed=refreshed.astimezone(UTC), versions=versions)
    return None
