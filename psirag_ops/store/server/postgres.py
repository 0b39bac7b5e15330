"""Connecting to a corpus's schema, and saying why Postgres failed without repeating a password."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import orjson
import psycopg
from numpy.typing import NDArray
from pgvector.psycopg import register_vector
from psycopg import errors, pq
from psycopg.abc import PQGen
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow
from psycopg.types.json import set_json_loads

from psirag_ops.arrays import Ints
from psirag_ops.errors import InputError, PsiragError, UnavailableError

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
_SETTINGS = {"default_transaction_isolation": "read committed", "idle_session_timeout": "0", "jit": "off"}
_CONFIGURE = """
    SELECT set_config(name, value, false), set_config('search_path', concat_ws(',', quote_ident(%s),
        (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector')), false)
    FROM unnest(%s::text[], %s::text[]) s(name, value)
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

    def register_types(self) -> None:
        """A `HalfVector` is then a `halfvec`, and a NumPy array a `bigint[]`. It needs the extension."""
        register_vector(self)
        self.adapters.register_dumper(np.ndarray, _BigintsDumper)
        set_json_loads(orjson.loads, self)

    def value(self, query: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, parameters or None, binary=True).fetchone()
        return row[0] if row else None

    def integers(self, columns: str, source: str) -> Ints:
        """A row for each of the columns of `SELECT columns FROM source`."""
        names = columns.split(", ")
        return unpack(self.value(f"SELECT {packed(*names)} FROM {source}"), len(names))

    def advisory_lock(self, key: int, seconds: float) -> bool:
        with suppress(errors.LockNotAvailable), self.transaction():
            self.execute(f"SET LOCAL lock_timeout = '{seconds}s'")
            self.execute("SELECT pg_advisory_lock(%s)", (key,))
            return True
        return False


class Database:
    def __init__(self, url: str, name: str) -> None:
        self.name = name
        self.schema = SCHEMA_PREFIX + name
        self.quoted = psycopg.sql.Identifier(self.schema).as_string()
        fixed = {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
        self.parameters: dict[str, Any] = _DEFAULTS | _parse(url) | fixed

    def connect(self, settings: Mapping[str, str]) -> Connection:
        connection = Connection.connect(**self.parameters)
        self.configure(connection, settings)
        return connection

    def configure(self, connection: Connection, settings: Mapping[str, str]) -> None:
        """Also puts the corpus's schema and pgvector's on the search path."""
        connection.patience, settings = int(self.parameters["connect_timeout"]), _SETTINGS | dict(settings)
        connection.execute(_CONFIGURE, (self.schema, list(settings), list(settings.values())))
        connection.patience = None

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except errors.InsufficientPrivilege as error:
            raise PsiragError(
                f"Postgres refused: {_cause(error)}. `psirag docs stores` lists each role's grants"
            ) from None
        except (psycopg.OperationalError, psycopg.InterfaceError) as error:
            advice = "Check the server and its URL, then try again"
            if "password" in str(error):
                advice = "Set PSIRAG_POSTGRES and PSIRAG_OPENSEARCH to the URLs, with their passwords"
            raise UnavailableError(f"Postgres is unavailable: {_cause(error)}. {advice}") from None
        except psycopg.Error as error:
            raise PsiragError(
                f"Postgres failed on corpus {self.name!r}: {_cause(error)}. "
                "`psirag docs stores` says what the store needs of the server"
            ) from None


def bigints(values: Iterable[int]) -> Ints:
    """A `bigint[]` parameter."""
    return np.fromiter(values, np.int64)


def packed(*columns: str) -> str:
    """SQL that aggregates integer columns into one value, which `unpack` reads without a Python loop."""
    return f"string_agg({' || '.join(f'int8send({column})' for column in columns)}, '')"


def unpack(value: bytes | None, columns: int = 1) -> Ints:
    """A row for each column."""
    return np.frombuffer(value or b"", ">i8").astype(np.int64).reshape(-1, columns).T


def binary_arrays(items: NDArray[Any], starts: Sequence[int]) -> list[bytes]:
    """Runs of int64 or float64 items, each in the binary form of a Postgres array."""
    elements = np.empty(len(items), [("length", ">i4"), ("value", items.dtype.newbyteorder(">"))])
    elements["length"], elements["value"] = 8, items
    oid, content = (
        psycopg.postgres.types["float8" if items.dtype.kind == "f" else "int8"].oid,
        elements.tobytes(),
    )
    return [
        struct.pack(">5i", 1, 0, oid, end - at, 1) + content[12 * at : 12 * end]
        for at, end in pairwise(starts)
    ]


class _BigintsDumper(Dumper):
    format = pq.Format.BINARY
    oid = psycopg.postgres.types["int8"].array_oid

    def dump(self, values: Ints) -> bytes:
        return binary_arrays(values, (0, len(values)))[0]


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
