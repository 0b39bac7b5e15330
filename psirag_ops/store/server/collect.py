"""Deleting from both servers what no kept version holds. It can be killed anywhere and run again."""

from psirag_ops.arrays import Ints
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.server.mirror import Mirror
from psirag_ops.store.server.postgres import Connection, packed, unpack

_UNHELD = "NOT versions && (SELECT coalesce(range_agg(int4range(step, step + 1)), '{}') FROM versions)"


def forget_removed(connection: Connection, seconds: float) -> list[int]:
    """Returns the removed versions that were still being read after waiting so long for each."""
    read = []
    for version, pin in connection.execute(
        "SELECT version, pin FROM versions WHERE state = 'removed'"
    ).fetchall():
        if connection.advisory_lock(pin, seconds):
            connection.execute("DELETE FROM versions WHERE pin = %s", (pin,))
            connection.execute("SELECT pg_advisory_unlock(%s)", (pin,))
        else:
            read.append(version)
    return read


def collect(connection: Connection, mirror: Mirror) -> None:
    """Leaves OpenSearch up to date, whether or not there was anything to delete."""
    # Emptied first, so that a later version that wants such a row back sends it to OpenSearch again.
    emptying = f"UPDATE nodes SET versions = '{{}}' WHERE {_UNHELD} RETURNING key, vector"
    keys, vectors = unpack(
        connection.value(f"WITH n AS ({emptying}) SELECT {packed('key', 'vector')} FROM n"), 2
    )
    mirror.catch_up()
    kept = connection.execute("SELECT vectors, manifest::text FROM versions").fetchall()
    tables = {table for table, _ in kept if table}
    if len(keys):
        mirror.delete(keys)
        with connection.transaction():
            _delete_nodes(connection, keys)
            for table in tables:
                unused = "key = unheld AND NOT EXISTS (SELECT FROM nodes WHERE vector = unheld)"
                connection.execute(
                    f"DELETE FROM {table} USING unnest(%s) unheld WHERE {unused}", (vectors,), prepare=False
                )
    connection.execute(f"DELETE FROM documents WHERE {_UNHELD}")
    files = [Manifest.parse(manifest).encoder_file or "" for _, manifest in kept]
    connection.execute("DELETE FROM encoder_files WHERE name <> ALL(%s::text[])", (files,))
    listing = (
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema AND tablename ~ '^vectors_[0-9]+$'"
    )
    for table in {table for (table,) in connection.execute(listing)} - tables:
        connection.execute(f"DROP TABLE {table}", prepare=False)


def remove_incomplete(connection: Connection, step: int, vectors: str) -> None:
    """Delete the step's nodes that have lost a part, and parts that have lost their node.

    The version then counts short, and the next one writes those nodes afresh. It reads every table.
    """
    with connection.transaction():
        connection.execute(
            f"""WITH whole AS (
                    SELECT n.key FROM nodes n JOIN bodies b USING (key) JOIN {vectors} v ON v.key = n.vector
                    LEFT JOIN (SELECT node, count(*) FROM links GROUP BY node) l ON l.node = n.key
                    WHERE b.links IS NULL OR cardinality(b.links) = coalesce(l.count, 0))
                DELETE FROM nodes n WHERE versions @> {step}
                AND NOT EXISTS (SELECT FROM whole WHERE key = n.key)"""
        )
        for table, column in (("bodies", "key"), ("links", "node")):
            connection.execute(
                f"DELETE FROM {table} t WHERE NOT EXISTS (SELECT FROM nodes WHERE key = t.{column})"
            )


def _delete_nodes(connection: Connection, keys: Ints) -> None:
    connection.execute("DELETE FROM nodes USING unnest(%s) unheld WHERE key = unheld", (keys,), prepare=False)
    listed = connection.execute(
        """WITH b AS (DELETE FROM bodies USING unnest(%s) unheld WHERE key = unheld RETURNING key, links),
                l AS (DELETE FROM links USING (SELECT key, unnest(links) AS own FROM b) u
                      WHERE (link, node) = (own, key))
           SELECT count(links) FROM b""",
        (keys,),
        prepare=False,
    ).fetchall()[0][0]
    if listed < len(keys):  # a body of format 1 does not list its links
        connection.execute(
            "DELETE FROM links USING unnest(%s) unheld WHERE node = unheld", (keys,), prepare=False
        )
