"""Deleting from both servers what only removed versions hold. It can be killed anywhere and run again."""

import logging

from psirag_ops.store.server.binary import packed, unpack
from psirag_ops.store.server.mirror import Mirror
from psirag_ops.store.server.postgres import Connection


def collect(connection: Connection, mirror: Mirror) -> None:
    """Leaves OpenSearch up to date, whether or not there was anything to delete."""
    _forget_versions(connection)
    # Emptied first, so that a later version that wants such a row back sends it to OpenSearch again.
    connection.execute(
        """UPDATE nodes SET versions = '{}' WHERE NOT isempty(versions) AND NOT versions &&
           (SELECT coalesce(range_agg(int4range(step, step + 1)), '{}') FROM versions)"""
    )
    mirror.catch_up()
    if len(keys := unpack(connection.value(f"SELECT {packed('key')} FROM nodes WHERE isempty(versions)"))):
        mirror.delete(keys)
        with connection.transaction():
            for table, column in (("nodes", "key"), ("bodies", "key"), ("links", "node")):
                deletion = f"DELETE FROM {table} USING unnest(%s) unheld WHERE {column} = unheld"
                connection.execute(deletion, (keys,), prepare=False)
    _delete_unused_vectors(connection)


def _forget_versions(connection: Connection) -> None:
    removed = connection.execute("SELECT version, pin FROM versions WHERE state = 'removed'").fetchall()
    for version, pin in removed:
        if connection.advisory_lock(pin):
            connection.execute("DELETE FROM versions WHERE pin = %s", (pin,))
            connection.execute("SELECT pg_advisory_unlock(%s)", (pin,))
        else:
            logging.getLogger(__name__).warning(
                "version %d is still being read, so its rows stay until the next refresh or gc", version
            )


def _delete_unused_vectors(connection: Connection) -> None:
    used = {table for (table,) in connection.execute("SELECT vectors FROM versions")}
    listing = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema AND tablename ~ %s"
    for (table,) in connection.execute(listing, ("^vectors_[0-9]+$",)).fetchall():
        unnamed = f"DELETE FROM {table} v WHERE NOT EXISTS (SELECT FROM nodes n WHERE n.vector = v.key)"
        connection.execute(unnamed if table in used else f"DROP TABLE {table}", prepare=False)
