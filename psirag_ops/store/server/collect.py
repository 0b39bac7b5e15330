"""Deleting from both servers what no kept version holds. It can be killed anywhere and run again."""

from psirag_ops.arrays import Ints
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.server.mirror import Mirror
from psirag_ops.store.server.postgres import Connection

_UNHELD = "NOT versions && (SELECT coalesce(range_agg(int4range(step, step + 1)), '{}') FROM versions)"
_VECTOR_TABLES = "pg_tables WHERE schemaname = current_schema AND tablename ~ '^vectors_[0-9]+$'"


def collect(connection: Connection, mirror: Mirror, seconds: float) -> list[int]:
    """Returns the removed versions whose rows stay, because they were still read after waiting `seconds`."""
    for (pin,) in connection.execute("SELECT pin FROM versions WHERE state = 'removed'"):
        if connection.advisory_lock(pin, seconds):
            connection.execute("DELETE FROM versions WHERE pin = %s", (pin,))
            connection.execute("SELECT pg_advisory_unlock(%s)", (pin,))
    keys, vectors = connection.integers("key, vector", f"nodes WHERE {_UNHELD}")
    # Emptied first, so that a later version that wants such a row back sends it to OpenSearch again.
    connection.execute("UPDATE nodes SET versions = '{}' FROM unnest(%s) unheld WHERE key = unheld", (keys,))
    mirror.catch_up()
    kept = connection.execute("SELECT vectors, manifest::text, state, version FROM versions").fetchall()
    tables = {table for table, *_ in kept if table}
    if len(keys):
        mirror.delete(keys)
        with connection.transaction():
            _delete_nodes(connection, keys)
            for table in tables:
                unused = "key = unheld AND NOT EXISTS (SELECT FROM nodes WHERE vector = unheld)"
                connection.execute(f"DELETE FROM {table} USING unnest(%s) unheld WHERE {unused}", (vectors,))
    connection.execute(f"DELETE FROM documents WHERE {_UNHELD}")
    files = [name for _, manifest, *_ in kept for name in Manifest.parse(manifest).files]
    connection.execute("DELETE FROM files WHERE name <> ALL(%s::text[])", (files,))
    for (table,) in connection.execute(f"SELECT tablename FROM {_VECTOR_TABLES}"):
        if table not in tables:
            connection.execute(f"DROP TABLE {table}")
    return [version for *_, state, version in kept if state == "removed"]


def remove_incomplete(connection: Connection, step: int, vectors: str) -> None:
    """Delete the step's nodes that have lost a part, and parts that have lost their node.

    The version then counts short, and the next one writes those nodes afresh. It reads every table.
    """
    connection.execute(
        f"""WITH whole AS (
                SELECT n.key FROM nodes n JOIN bodies b USING (key) JOIN {vectors} v ON v.key = n.vector
                LEFT JOIN (SELECT node, count(*) FROM links GROUP BY node) l ON l.node = n.key
                WHERE b.links IS NULL OR cardinality(b.links) = coalesce(l.count, 0))
            DELETE FROM nodes n WHERE versions @> {step} AND NOT EXISTS (SELECT FROM whole WHERE key = n.key);
            DELETE FROM bodies b WHERE NOT EXISTS (SELECT FROM nodes WHERE key = b.key);
            DELETE FROM links l WHERE NOT EXISTS (SELECT FROM nodes WHERE key = l.node)"""
    )


def _delete_nodes(connection: Connection, keys: Ints) -> None:
    connection.execute("DELETE FROM nodes USING unnest(%s) unheld WHERE key = unheld", (keys,))
    listed = connection.value(
        """WITH b AS (DELETE FROM bodies USING unnest(%s) unheld WHERE key = unheld RETURNING key, links),
                l AS (DELETE FROM links USING (SELECT key, unnest(links) AS own FROM b) u
                      WHERE (link, node) = (own, key))
           SELECT count(links) FROM b""",
        keys,
    )
    if listed < len(keys):  # a body of format 1 does not list its links
        connection.execute("DELETE FROM links USING unnest(%s) unheld WHERE node = unheld", (keys,))
