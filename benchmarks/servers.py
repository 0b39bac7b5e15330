"""Putting an embedded index's nodes on the servers that `scripts/services` starts."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import psycopg
import urllib3

from psirag_ops.folder import Folder
from psirag_ops.store.embedded import EmbeddedPublisher, EmbeddedStore
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Nodes
from psirag_ops.store.server import ServerPublisher


class Version(NamedTuple):
    manifest: Manifest
    nodes: Nodes


def live_version(index: Path) -> Version:
    manifest = EmbeddedStore(Folder.at(index)).status().manifest
    return Version(manifest, EmbeddedPublisher(Folder.at(index)).load(manifest.version))


@contextmanager
def scratch_corpus() -> Iterator[tuple[str, str, str]]:
    """Both URLs and a new corpus name, which is removed afterwards."""
    postgres, opensearch = (os.environ.get(f"PSIRAG_TEST_{name}_URL") for name in ("POSTGRES", "OPENSEARCH"))
    if not (postgres and opensearch):
        sys.exit(
            "this benchmark needs Postgres and OpenSearch; put `scripts/services run` before the command"
        )
    corpus = postgres, opensearch, f"benchmark-{uuid.uuid4().hex[:8]}"
    try:
        yield corpus
    finally:
        with ServerPublisher(*corpus) as publisher:
            publisher.drop()


def publish(publisher: ServerPublisher, version: Version) -> None:
    """All that a run asks of the servers, the count for its checks included."""
    status = publisher.status()
    number = status.live + 1 if status else 1
    publisher.stage(version.manifest.model_copy(update={"version": number}), version.nodes)
    assert set(publisher.counts(number).values()) == {len(version.nodes.table)}
    publisher.switch(number, expected=status and status.live, refreshed=datetime.now(UTC))


def written(postgres: str, opensearch: str, name: str) -> tuple[int, int]:
    """Nodes that the last publish added or closed in Postgres, and all documents ever sent to OpenSearch."""
    with psycopg.connect(postgres) as connection:
        connection.execute(f'SET search_path = "psirag_{name}"')
        counted = connection.execute(
            "SELECT count(*) FROM nodes, corpus WHERE changed = last_step"
        ).fetchall()
    stats = urllib3.request("GET", f"{opensearch}/psirag-{name}-*/_stats/indexing").json()
    return counted[0][0], stats["_all"]["primaries"]["indexing"]["index_total"]
