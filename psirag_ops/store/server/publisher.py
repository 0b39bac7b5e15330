"""Publishing versions of one corpus to Postgres and OpenSearch."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from io import BytesIO
from typing import Self

import pyarrow as pa

from psirag_ops.arrays import Floats
from psirag_ops.errors import ConflictError, PsiragError
from psirag_ops.keys import hash63
from psirag_ops.store.manifest import Manifest, Status
from psirag_ops.store.protocol import View
from psirag_ops.store.publisher import OVERTAKEN
from psirag_ops.store.rows import Rows, documents_in
from psirag_ops.store.scope import OPERATOR
from psirag_ops.store.server.codes import Quantiser
from psirag_ops.store.server.collect import collect, remove_incomplete
from psirag_ops.store.server.migrate import migrate
from psirag_ops.store.server.mirror import Mirror
from psirag_ops.store.server.opensearch import OpenSearch
from psirag_ops.store.server.pool import Connections, Row
from psirag_ops.store.server.postgres import Connection, Database, bigints
from psirag_ops.store.server.rows import RowWriter, write_file
from psirag_ops.store.server.store import read_status
from psirag_ops.store.server.vectors import index_vectors
from psirag_ops.store.server.view import ServerView, Version
from psirag_ops.tables import DOCUMENTS

_SETTINGS = {
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "lock_timeout": "2min",
    # The lock ends with the session, so the server must notice a dead publisher, even in an index build.
    "client_connection_check_interval": "500ms",
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}
_BRIEFLY = 2  # seconds: enough for a killed publisher's session to end, or for searches to finish
ERASURE_WAIT = 120


class ServerPublisher:
    """A context manager, which holds the corpus's lock on the connection that writes its versions."""

    def __init__(self, postgres: str, opensearch: str, name: str) -> None:
        self._database = Database(postgres, name)
        self._search = OpenSearch(opensearch, timeout=120, patience=60)

    def __enter__(self) -> Self:
        with self._database.explained(), ExitStack() as stack:
            stack.callback(self._search.close)
            self._connection = stack.enter_context(closing(self._connect()))
            if not self._connection.advisory_lock(hash63(self._database.schema), _BRIEFLY):
                raise ConflictError(
                    f"another run is publishing corpus {self._database.name!r} to this database; "
                    "wait for it to finish, or give this corpus another --name"
                )
            migrate(self._connection, self._database)
            self._connection.register_types()
            self._mirror = Mirror(self._connection, self._search, self._database.name)
            self._opened = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def status(self) -> Status | None:
        with self._database.explained():
            return read_status(self._connection, self._database)

    def stage(self, manifest: Manifest, rows: Rows) -> None:
        if (status := self.status()) and manifest.version <= status.versions[-1].version:
            raise ConflictError(f"another run has published version {manifest.version}; run this one again")
        connection = self._connection
        with self._database.explained():
            self._mirror.catch_up()  # a server that is down or refuses is better found before the long part
            base, base_vectors, quantiser = self._base(rows.sample().reshape(-1, manifest.encoder.dimensions))
            with connection.transaction():
                step = connection.value("UPDATE corpus SET last_step = last_step + 1 RETURNING last_step")
                connection.execute(f"CREATE TABLE vectors_{step} (LIKE vectors INCLUDING STORAGE)")
                RowWriter(connection, step).write(rows, f"vectors_{step}", base, quantiser)
                if manifest.encoder_file and rows.encoder_file:
                    with rows.encoder_file.open("rb") as file:
                        write_file(connection, manifest.encoder_file, file)
                staged = connection.execute("UPDATE versions SET state = 'removed' WHERE state = 'staged'")
                connection.execute(  # it has no table of vectors until they are indexed
                    "INSERT INTO versions (step, version, vectors, manifest, quantiser) "
                    "VALUES (%s, %s, '', %s, %s)",
                    (step, manifest.version, manifest.model_dump_json(), quantiser.stored()),
                )
            vectors = index_vectors(connection, self._connect, step, base_vectors, manifest)
            connection.execute("UPDATE versions SET vectors = %s WHERE step = %s", (vectors, step))
            if staged.rowcount:
                collect(connection, self._mirror, _BRIEFLY)
            self._mirror.catch_up()

    def counts(self, version: int) -> Mapping[str, int]:
        """Only the rows that this version wrote are looked up in the other tables."""
        with self._database.explained():
            step, _, vectors, *_ = self._find(version)
            bodies, embedded = self._connection.execute(
                f"""SELECT count(*) FILTER (WHERE old OR (SELECT true FROM bodies WHERE key = n.key)),
                           count(*) FILTER (WHERE old OR (SELECT true FROM {vectors} WHERE key = n.vector))
                    FROM (SELECT *, changed <> {step} AS old FROM nodes WHERE versions @> {step}) n"""
            ).fetchall()[0]
            return {"postgres": bodies, "pgvector": embedded, "opensearch": self._mirror.count(step)}

    def verify(self, version: int, *, thorough: bool) -> list[str]:
        """`switch` mends OpenSearch from Postgres, so only `thorough` reports on it."""
        with self._database.explained():
            step, _, vectors, stored, _ = self._find(version)
            manifest, value = Manifest.parse(stored), self._connection.value
            nodes, counting = sum(manifest.layers), f"SELECT count(*) FROM {{}} WHERE versions @> {step}"
            if thorough or (held := value(counting.format("nodes"))) < nodes:
                remove_incomplete(self._connection, step, vectors)
                if (held := value(counting.format("nodes"))) < min(nodes, self._mirror.count(step)):
                    self._mirror.mend()  # no row would ever lead to the deletion of their documents
            lacking = {"nodes in Postgres": nodes - held}
            if manifest.format > 1:
                lacking["documents in Postgres"] = manifest.documents - value(counting.format("documents"))
            if name := manifest.encoder_file:
                lacking["encoder in Postgres"] = not value("SELECT 1 FROM files WHERE name = %s", name)
            if thorough:
                lacking["nodes in OpenSearch"] = held - self._mirror.count(step)
        return [f"version {version} lacks {count:,} {what}" for what, count in lacking.items() if count > 0]

    @contextmanager
    def view(self, version: int) -> Iterator[View]:
        """It needs no pin, since only this publisher removes versions."""
        with self._database.explained():
            found = self._find(version)
        with closing(Connections(self._database, 4, timeout=120)) as pool:
            yield ServerView(Version(pool, self._search, self._database.name, *found), OPERATOR)

    def documents(self, version: int) -> pa.Table:
        with self._database.explained():
            step, _, _, manifest, _ = self._find(version)
            if Manifest.parse(manifest).format == 1:
                bodies = self._stream(f"node FROM nodes JOIN bodies USING (key) WHERE versions @> {step}")
                return documents_in(at for rows in bodies for (node,) in rows for at in node["occurrences"])
            batches = [
                pa.RecordBatch.from_pylist([own | {"metadata": stored} for own, stored in rows], DOCUMENTS)
                for rows in self._stream(f"fields, metadata FROM documents WHERE versions @> {step}")
            ]
        return pa.Table.from_batches(batches, DOCUMENTS).sort_by("id")

    def save(self, name: str, content: bytes) -> None:
        with self._database.explained(), self._connection.transaction():
            write_file(self._connection, name, BytesIO(content))

    def switch(self, manifest: Manifest, *, expected: int | None, refreshed: datetime) -> None:
        """Also mends OpenSearch if it has lost documents, even when the version is live already."""
        with self._database.explained():
            step = self._find(manifest.version)[0]
            self._mirror.catch_up()
            with self._connection.transaction():
                moved = self._connection.execute(
                    """WITH moved AS (
                           UPDATE corpus SET live = %s, refreshed = %s
                           WHERE (SELECT version FROM versions WHERE step = live) IS NOT DISTINCT FROM %s
                           RETURNING live)
                       UPDATE versions SET state = 'published', manifest = %s FROM moved WHERE step = live""",
                    (step, refreshed, expected, manifest.model_dump_json()),
                )
                if not moved.rowcount:
                    raise ConflictError(OVERTAKEN)
                self._connection.execute("CALL follow_live()")

    def retain(self, versions: Collection[int], *, erase: bool = False) -> None:
        """A version that is being read stays until a later call. `erase` waits for it, and else fails."""
        with self._database.explained():
            self._connection.execute(
                """UPDATE versions SET state = 'removed' FROM corpus
                   WHERE step IS DISTINCT FROM live AND version <> ALL(%s)""",
                (bigints(versions),),
            )
            read = collect(self._connection, self._mirror, ERASURE_WAIT if erase else _BRIEFLY)
            if erase:
                self._mirror.name_others()
        if read and erase:
            raise ConflictError(
                f"version {read[0]} is still being read after {ERASURE_WAIT} s, so it is not erased yet; "
                "let that query finish or stop its program, then run `psirag gc` again"
            )
        for version in read:
            message = "version %d is still being read, so its rows stay until the next refresh or gc"
            logging.getLogger(__name__).warning(message, version)

    def drop(self) -> None:
        with self._database.explained():
            self._mirror.drop()
            self._connection.execute(f"DROP SCHEMA {self._database.quoted} CASCADE")

    def _connect(self) -> Connection:
        return self._database.connect(_SETTINGS)

    def _stream(self, selection: str) -> Iterator[list[Row]]:
        with self._connection.transaction(), self._connection.cursor("stream") as cursor:
            cursor.execute(f"SELECT {selection}")
            yield from iter(lambda: cursor.fetchmany(10_000), [])

    def _find(self, version: int) -> Row:
        """Its step, pin, table of vectors, manifest and index token."""
        query = """SELECT step, pin, vectors, manifest::text, token FROM versions, corpus
            WHERE version = %s AND state <> 'removed' AND vectors <> ''"""
        if not (found := self._connection.execute(query, (version,)).fetchone()):
            raise PsiragError(f"Postgres does not hold version {version}; `psirag status` lists those kept")
        return found

    def _base(self, sample: Floats) -> tuple[int | None, str | None, Quantiser]:
        """The newest step whose table of vectors can take ones like these, that table, and its quantiser."""
        fresh = Quantiser.of(sample)
        query = "SELECT step, vectors, quantiser FROM versions WHERE vectors <> '' AND quantiser IS NOT NULL"
        for step, table, stored in self._connection.execute(f"{query} ORDER BY step DESC"):
            if (quantiser := Quantiser.parse(stored)).serves_for(fresh):
                return step, table, quantiser
        return None, None, fresh
