"""Postgres connections for readers, each lent for one statement.

They are opened in the caller's thread, unlike psycopg_pool's. So a failure arrives at once and with its
cause, the first call after an outage succeeds, and an unclosed pool does not hold up the program's exit.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from psycopg import OperationalError, errors, pq

from psirag_ops.errors import UnavailableError
from psirag_ops.store.server.postgres import Connection, Database

T = TypeVar("T")

_SETTINGS = {
    "default_transaction_read_only": "on",
    "default_transaction_isolation": "read committed",
    "idle_session_timeout": "0",  # a pin's connection is idle for as long as its view is open
    "jit": "off",
    "enable_seqscan": "off",  # a scan under a LIMIT looks cheap to the planner, and is not for a rare tag
    "hnsw.iterative_scan": "relaxed_order",  # go on through the graph until enough nodes are in scope
    "hnsw.scan_mem_multiplier": "8",
}


class Pool:
    def __init__(self, database: Database, size: int, timeout: float) -> None:
        self._database = database
        self._timeout = timeout
        self._free = threading.Semaphore(size)
        self._idle = deque[Connection]()
        self._closed = False

    def run(self, read: Callable[[Connection], T]) -> T:
        if not self._free.acquire(timeout=self._timeout):
            raise UnavailableError(
                f"Postgres is unavailable: no connection came free in {self._timeout} s. Try again later"
            )
        try:
            with self._database.explained():
                while connection := self._take():
                    try:
                        return self._lend(connection, read)
                    except OperationalError as error:
                        # One that broke while idle says nothing of the server, which may have restarted.
                        if not connection.closed or isinstance(error, errors.ConnectionTimeout):
                            raise
                return self._lend(self._open(), read)
        finally:
            self._free.release()

    def close(self) -> None:
        self._closed = True
        while connection := self._take():
            connection.close()

    def _take(self) -> Connection | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None

    def _open(self) -> Connection:
        connection = self._database.connect(_SETTINGS | {"statement_timeout": f"{self._timeout}s"})
        connection.patience = self._timeout
        return connection

    def _lend(self, connection: Connection, read: Callable[[Connection], T]) -> T:
        try:
            return read(connection)
        finally:
            with connection.lock:
                if connection.pgconn.transaction_status == pq.TransactionStatus.IDLE and not self._closed:
                    self._idle.append(connection)
                else:
                    connection.close()
