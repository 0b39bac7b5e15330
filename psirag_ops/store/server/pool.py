"""A query process's Postgres connections: a pool for statements, and one more that holds the pins."""

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from psycopg import OperationalError, errors
from psycopg_pool import ConnectionPool, PoolTimeout

from psirag_ops.errors import UnavailableError
from psirag_ops.store.server.postgres import Connection, Database

T = TypeVar("T")
Row = tuple[Any, ...]

_SETTINGS = {
    "default_transaction_read_only": "on",
    "enable_seqscan": "off",  # a scan under a LIMIT looks cheap to the planner, and is not for a rare tag
}
_UNPIN = "(SELECT count(pg_advisory_unlock_shared(pin)) FROM unnest(%s::bigint[]) pin)"
_LINGER = 0.2  # seconds for which a closed view's pin waits for the next view's statement to release it


class Connections:
    """Connects when first asked, and lends a connection for one statement at a time."""

    def __init__(self, database: Database, size: int, timeout: float) -> None:
        self._database = database
        self._pool = ConnectionPool(
            kwargs=database.parameters,
            connection_class=Connection,
            configure=partial(_configure, database, timeout),
            min_size=0,
            max_size=size,
            timeout=timeout,
            reconnect_timeout=0,  # the next statement tries again, with no backoff to wait out
            num_workers=1,
            open=True,
        )
        self.close = weakref.finalize(self, self._pool.close)

    def fetch(self, query: str, parameters: Mapping[str, Any] | None = None) -> list[Row]:
        def run() -> list[Row]:
            with self._pool.connection() as connection:
                return connection.execute(query, parameters, binary=True).fetchall()

        with self._database.explained():
            try:
                return _twice(run, self._pool.drain)
            except errors.UndefinedTable:  # an outage ended the pin, and the version's vectors were dropped
                raise UnavailableError(
                    "the version was removed from Postgres while it was being read. Try again"
                ) from None


class Pins:
    """Shared advisory locks, which keep the rows of the versions that are being read.

    Every query starts here, on a connection opened in its own thread, so an outage or a wrong password
    is reported at once and with its cause.
    """

    def __init__(self, database: Database, timeout: float) -> None:
        self._database, self._timeout = database, timeout
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._closed: list[tuple[Connection, int]] = []
        self._timer: threading.Timer | None = None

    def run(self, read: Callable[[Connection], T]) -> T:
        def connected() -> T:
            if not self._connection or self._connection.closed:
                self._connection = self._database.connect(_SETTINGS)
                self._connection.patience, self._connection.prepare_threshold = self._timeout, 1
            return read(self._connection)

        if not self._lock.acquire(timeout=self._timeout):
            raise UnavailableError(f"Postgres is unavailable: no reply in {self._timeout} s. Try again later")
        try:
            with self._database.explained():
                return _twice(connected, self.close)
        finally:
            self._lock.release()

    @contextmanager
    def live(self) -> Iterator[Row | None]:
        """The live version's step, pin, table of vectors, manifest and index token, in one round trip."""

        def pin(connection: Connection) -> tuple[Connection, Row | None]:
            # By full names, so that a schema which the role may not use is refused, not passed over.
            query = f"""SELECT step, pin, vectors, manifest::text, token, {_UNPIN}
                FROM {self._database.quoted}.pin_live(), {self._database.quoted}.corpus"""
            with suppress(*UNPUBLISHED):
                return connection, connection.execute(query, (self._released(),)).fetchone()
            return connection, None

        connection, row = self.run(pin)
        try:
            yield row and row[:-1]
        finally:
            if row:
                self._closed.append((connection, row[1]))
                if not self._timer:
                    self._timer = timer = threading.Timer(_LINGER, self._release)
                    timer.daemon = True
                    timer.start()

    def close(self) -> None:
        if self._connection:
            with self._connection.lock:
                self._connection.close()

    def _released(self) -> list[int]:
        closed = [self._closed.pop() for _ in range(len(self._closed))]
        return [pin for holder, pin in closed if holder is self._connection]

    def _release(self) -> None:
        self._timer = None
        with self._lock, suppress(OperationalError):  # the locks have then gone with the connection
            if self._connection and (pins := self._released()):
                self._connection.execute(f"SELECT {_UNPIN}", (pins,))


UNPUBLISHED = (errors.InvalidSchemaName, errors.UndefinedTable, errors.UndefinedFunction)


def _configure(database: Database, timeout: float, connection: Connection) -> None:
    database.configure(connection, _SETTINGS | {"statement_timeout": f"{timeout}s"})
    connection.patience, connection.prepare_threshold = timeout, 1
    connection.register_types()


def _twice(run: Callable[[], T], reset: Callable[[], None]) -> T:
    """A connection that broke while idle says nothing of the server, which may only have restarted."""
    try:
        return run()
    except OperationalError as error:
        broken = error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))
        if not broken or isinstance(error, errors.ConnectionTimeout | PoolTimeout):
            raise
    reset()
    return run()
