"""Connecting to a corpus's schema, and saying why Postgres failed without repeating a password."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg import errors, pq
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow

from psirag_ops.errors import InputError, PsiragError, UnavailableError
from psirag_ops.store.server.binary import register_dumpers

T = TypeVar("T")
SCHEMA_PREFIX = "psirag_"

# A URL may override these. Without them, a host that vanishes is noticed after hours.
_DEFAULTS = {
    "application_name": "psirag",
    "connect_timeout": "5",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
_SEARCH_PATH = """
    SELECT set_config('search_path', concat_ws(',', quote_ident(%s),
        (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector')), false)
"""


class Connection(psycopg.Connection[TupleRow]):
    patience: float | None = None
    """Seconds to wait for each reply. A frozen server does not enforce its own `statement_timeout`."""

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        try:
            return super().wait(gen, interval, self.patience or timeout)
        except psycopg.OperationalError:
            if not self.patience or self.pgconn.transaction_status != pq.TransactionStatus.ACTIVE:
                raise
            self.pgconn.finish()
            raise errors.ConnectionTimeout(f"no reply in {self.patience} s") from None

    def value(self, query: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, parameters or None).fetchone()
        return row[0] if row else None

    def advisory_lock(self, key: int) -> bool:
        """Waits just long enough for a killed publisher's session to end, or for searches to finish."""
        with suppress(errors.LockNotAvailable), self.transaction():
            self.execute("SET LOCAL lock_timeout = '2s'")
            self.execute("SELECT pg_advisory_lock(%s)", (key,))
            return True
        return False


class Database:
    def __init__(self, url: str, name: str) -> None:
        self.name = name
        self.schema = SCHEMA_PREFIX + name
        self._parameters: dict[str, Any] = _DEFAULTS | _parse(url) | {"client_encoding": "UTF8"}

    def connect(self, settings: Mapping[str, str]) -> Connection:
        connection = Connection.connect(autocommit=True, prepare_threshold=1, **self._parameters)
        try:
            connection.patience = int(self._parameters["connect_timeout"]) or None
            register_dumpers(connection)
            connection.execute(
                "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) s(name, value)",
                (list(settings), list(settings.values())),
            )
            self.enter_schema(connection)
        except BaseException:
            connection.close()
            raise
        connection.patience = None
        return connection

    def enter_schema(self, connection: Connection) -> None:
        connection.execute(_SEARCH_PATH, (self.schema,))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except errors.InsufficientPrivilege as error:
            raise PsiragError(
                f"Postgres refused: {_cause(error)}. docs/stores.md lists the grants that each role needs"
            ) from None
        except (psycopg.OperationalError, psycopg.InterfaceError) as error:
            raise UnavailableError(
                f"Postgres is unavailable: {_cause(error)}. Check the server and its URL, then try again"
            ) from None
        except psycopg.Error as error:
            raise PsiragError(
                f"Postgres failed on corpus {self.name!r}: {_cause(error)}. "
                "docs/stores.md says what the store needs of the server"
            ) from None


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes a URL that it cannot read, and takes part of a password with `@` or `/` for the host."""
    try:
        parameters = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        parameters = {}
    if not parameters or any("@" in str(parameters.get(part, "")) for part in ("host", "port", "dbname")):
        raise InputError(
            "cannot read the Postgres URL; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "and percent-encode any of @ : / ? # % in the password"
        )
    return parameters


def _cause(error: psycopg.Error) -> str:
    """Without the server's detail, which can quote a row."""
    return (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")
