"""Putting an embedded index's nodes on the servers that `scripts/services` starts."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psycopg
import pyarrow as pa
import urllib3

from psirag_ops.arrays import Floats, Mask
from psirag_ops.folder import Folder
from psirag_ops.store.embedded import EmbeddedPublisher
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.rows import STORED_DOCUMENTS, Nodes
from psirag_ops.store.server import ServerPublisher

BATCH = 20_000


@dataclass(frozen=True)
class Version:
    manifest: Manifest
    nodes: Nodes
    """All of them, but with centroids for the abstracts only."""
    stored_documents: pa.Table
    encoder_file: Path | None


class Stored:
    """A `Version` as `store.rows.Rows`."""

    def __init__(self, version: Version) -> None:
        self._version, self.encoder_file = version, version.encoder_file
        self.keys = version.nodes.table["key"].to_numpy()
        self.document_keys = version.stored_documents["key"].to_numpy()

    def nodes(self, wanted: Mask) -> Iterator[Nodes]:
        (table, vectors, centroids), leaves = self._version.nodes, self._version.manifest.leaves
        for start in range(0, len(table), BATCH):
            if len(rows := start + np.flatnonzero(own := wanted[start : start + BATCH])):
                means = vectors[rows]
                means[rows >= leaves] = centroids[rows[rows >= leaves] - leaves]
                yield Nodes(table.slice(start, BATCH).filter(own), vectors[rows], means)

    def documents(self, wanted: Mask) -> Iterator[pa.Table]:
        yield self._version.stored_documents.filter(wanted)

    def sample(self) -> Floats:
        leaves = self._version.manifest.leaves
        return self._version.nodes.vectors[: leaves : leaves // 10_000 + 1]


def live_version(index: Path) -> Version:
    publisher = EmbeddedPublisher(Folder.at(index))
    files = publisher.open(publisher.status().live)
    documents = files.documents[0].whole if files.documents else STORED_DOCUMENTS.empty_table()
    nodes = Nodes(files.nodes.whole, files.vectors, files.centroids)
    return Version(files.manifest, nodes, documents, files.encoder_file())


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
    manifest = version.manifest.model_copy(update={"version": number})
    publisher.stage(manifest, Stored(version))
    assert set(publisher.counts(number).values()) == {len(version.nodes.table)}
    publisher.switch(manifest, expected=status and status.live, refreshed=datetime.now(UTC))


def written(postgres: str, opensearch: str, name: str) -> tuple[int, int]:
    """Nodes that the last publish added or closed in Postgres, and all documents ever sent to OpenSearch."""
    with psycopg.connect(postgres) as connection:
        connection.execute(f'SET search_path = "psirag_{name}"')
        counted = connection.execute(
            "SELECT count(*) FROM nodes, corpus WHERE changed = last_step"
        ).fetchall()
    stats = urllib3.request("GET", f"{opensearch}/psirag-{name}-*/_stats/indexing").json()
    return counted[0][0], stats["_all"]["primaries"]["indexing"]["index_total"]
