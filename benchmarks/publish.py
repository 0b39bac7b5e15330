"""Publishing to Postgres and OpenSearch, against batched INSERTs and default `helpers.bulk`; then a refresh.

Run it under `scripts/services run`.
"""

import gzip
import json
import random
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psycopg
from opensearchpy import OpenSearch, helpers
from pgvector import HalfVector
from pgvector.psycopg import register_vector
from psycopg.types.json import Jsonb

from benchmarks.common import indexed, parser, print_table, records, source, timed
from benchmarks.servers import Version, live_version, publish, scratch_corpus, written
from psirag_ops.store.server import ServerPublisher

BATCH = 1000


def plain_postgres(url: str, version: Version) -> None:
    """The same type and HNSW parameters as ours. It stores no centroids, filters or versions."""
    table, vectors = version.nodes.table, version.nodes.vectors
    with psycopg.connect(url) as connection:
        register_vector(connection)
        connection.execute(
            f"""CREATE TABLE plain (id text PRIMARY KEY, layer smallint, text text, children text[],
                    occurrences jsonb, links bigint[], embedding halfvec({vectors.shape[1]}));
                CREATE INDEX ON plain USING hnsw (embedding halfvec_ip_ops);
                CREATE INDEX ON plain USING gin (links)"""
        )
        columns = table.select(["id", "layer", "text", "children", "occurrences", "links"])
        for start in range(0, len(table), BATCH):
            rows = [
                (*(row | {"occurrences": Jsonb(row["occurrences"])}).values(), HalfVector(vectors[number]))
                for number, row in enumerate(columns.slice(start, BATCH).to_pylist(), start)
            ]
            connection.cursor().executemany("INSERT INTO plain VALUES (%s, %s, %s, %s, %s, %s, %b)", rows)
            connection.commit()


def plain_opensearch(client: OpenSearch, index: str, version: Version) -> None:
    mappings = {"properties": {"terms": {"type": "text", "analyzer": "whitespace"}}}
    client.indices.create(index=index, body={"mappings": mappings})
    rows = version.nodes.table.select(["id", "layer", "terms"]).to_pylist()
    helpers.bulk(client, ({"_index": index, "_id": row["id"], "_source": row} for row in rows))
    client.indices.refresh(index=index)


def plain(version: Version) -> float:
    with (
        scratch_corpus() as (postgres, opensearch, name),
        psycopg.connect(postgres, autocommit=True) as admin,
    ):
        client = OpenSearch(opensearch, timeout=120)
        admin.execute("CREATE EXTENSION IF NOT EXISTS vector")
        try:
            seconds, _ = timed(lambda: plain_postgres(postgres, version))
            return seconds + timed(lambda: plain_opensearch(client, name, version))[0]
        finally:
            admin.execute("DROP TABLE IF EXISTS plain")
            client.indices.delete(index=name, ignore_unavailable=True)


@contextmanager
def edited(args: Namespace, share: float) -> Iterator[Version]:
    """The real pipeline's next version, after a sentence is added to `share` of the documents."""
    original, rng = source(args.data, args.name), random.Random(0)
    with tempfile.TemporaryDirectory(dir=args.work) as temporary:
        copy = Namespace(data=args.data, work=Path(temporary))
        shutil.copytree(args.work / args.name, copy.work / args.name)
        (corpus := copy.work / "source").mkdir()
        for part in sorted(original.glob("*.jsonl*")) if original.is_dir() else [original]:
            rows = records(part)
            for row in rng.sample(rows, round(share * len(rows))):
                row["text"] += " This entry was revised."
            with (gzip.open if part.suffix == ".gz" else open)(corpus / part.name, "wt") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        yield live_version(indexed(copy, args.name, corpus))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--name", default="wiki-100k", help="the data set")
    args = arguments.parse_args()
    first = live_version(indexed(args, args.name))
    rows, sent = [], 0
    with (
        edited(args, 0.001) as second,
        edited(args, 0.01) as third,
        scratch_corpus() as corpus,
        ServerPublisher(*corpus) as publisher,
    ):
        for label, version in (("first version", first), ("0.1% edited", second), ("1% edited", third)):
            if version is third:  # so that it, too, is measured against the first
                publish(publisher, first)
                publisher.retain([])
                sent = written(*corpus)[1]
            seconds, _ = timed(partial(publish, publisher, version))
            changed, total = written(*corpus)
            rows.append([label, f"{seconds:.1f}", f"{changed:,}", f"{total - sent:,}"])
            sent = total
    nodes = f"{len(first.nodes.table):,}"
    rows.append(["first version, by INSERTs and `helpers.bulk`", f"{plain(first):.1f}", nodes, nodes])
    print_table([f"{first.manifest.chunks:,} chunks", "seconds", "nodes written", "documents sent"], rows)


if __name__ == "__main__":
    main()
