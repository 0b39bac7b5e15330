"""Applying the numbered files in sql/ to a corpus's schema."""

from pathlib import Path

from psycopg import errors

from psirag_ops.errors import PsiragError
from psirag_ops.keys import hash63
from psirag_ops.store.server.postgres import Connection, Database

_PACKAGE = Path(__file__).parents[2]
MIGRATIONS = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"
"""Inside the package in a wheel, and beside it in a checkout."""

_OLDEST_PGVECTOR = [0, 8]  # the first whose index scans go on until a filter is satisfied


def migrate(connection: Connection, database: Database) -> None:
    """All that are due, or none. The lock is the database's, because corpora share the extension."""
    files = {int(path.name.partition("_")[0]): path for path in MIGRATIONS.glob("*.sql")}
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (hash63("psirag migrations"),))
        _require_pgvector(connection)
        # IF NOT EXISTS would still ask for the right to create one.
        if not connection.value("SELECT true FROM pg_namespace WHERE nspname = %s", database.schema):
            connection.execute(f"CREATE SCHEMA {database.quoted}")
        database.configure(connection, {})  # pgvector's schema may be new
        # A schema that this role may not use is passed over on the search path without a word.
        columns = "number int PRIMARY KEY, applied timestamptz DEFAULT now()"
        connection.execute(f"CREATE TABLE IF NOT EXISTS {database.quoted}.migrations ({columns})")
        applied = {number for (number,) in connection.execute("SELECT number FROM migrations")}
        if not applied <= files.keys():
            raise PsiragError(f"a later release has migrated corpus {database.name!r}; upgrade psirag-ops")
        for number in sorted(files.keys() - applied):
            connection.execute(files[number].read_bytes())
            connection.execute("INSERT INTO migrations (number) VALUES (%s)", (number,))


def _require_pgvector(connection: Connection) -> None:
    try:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    except (errors.InsufficientPrivilege, errors.FeatureNotSupported, errors.UndefinedFile):
        raise PsiragError(
            "this database lacks pgvector; install it on the server, "
            "and have a superuser run `CREATE EXTENSION vector` in the database"
        ) from None
    found = connection.value("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
    if [int(part) for part in found.split(".")[:2]] < _OLDEST_PGVECTOR:
        raise PsiragError(
            f"pgvector {found} is too old; install 0.8, then run `ALTER EXTENSION vector UPDATE`"
        )
