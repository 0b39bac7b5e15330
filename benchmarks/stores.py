"""The same index in both stores: recall, latency and round trips in every mode; then vector search
under filters, and beside pgvector's own indexes.

Run it under `scripts/services run`.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import get_args
from unittest.mock import patch

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from pgvector import HalfVector
from pgvector.psycopg import register_vector
from urllib3 import HTTPConnectionPool

from benchmarks.common import indexed, parser, print_table, timed
from benchmarks.servers import Version, live_version, publish, scratch_corpus
from psirag_ops.arrays import Floats
from psirag_ops.embed.encoder import query_encoder
from psirag_ops.evaluate.dataset import Dataset, load_dataset
from psirag_ops.evaluate.retrieval import score_retrieval
from psirag_ops.folder import Folder
from psirag_ops.search.run import search
from psirag_ops.settings.search import Mode, SearchSettings
from psirag_ops.store.embedded import EmbeddedStore
from psirag_ops.store.protocol import Store
from psirag_ops.store.scope import OneOf, Scope
from psirag_ops.store.server import ServerPublisher, ServerStore
from psirag_ops.store.server.scopes import refs_of

SHARES = (0.5, 0.1, 0.01, 0.001)


@contextmanager
def on_servers(version: Version) -> Iterator[Store]:
    with scratch_corpus() as corpus:
        with ServerPublisher(*corpus) as publisher:
            publish(publisher, version)
        with closing(ServerStore(*corpus)) as store:
            yield store


def round_trips(store: Store, dataset: Dataset, mode: Mode) -> list[int]:
    """Statements and HTTP requests of each query, the opening of its view included."""
    counts = []
    with (
        patch.object(
            psycopg.Cursor, "execute", autospec=True, side_effect=psycopg.Cursor.execute
        ) as statements,
        patch.object(
            HTTPConnectionPool, "urlopen", autospec=True, side_effect=HTTPConnectionPool.urlopen
        ) as posts,
    ):
        for question in dataset.questions[:200]:
            with store.view(Scope()) as view:
                search(view, question.text, 10, SearchSettings(mode=mode))
            counts.append(statements.call_count + posts.call_count)
    return np.diff(counts).tolist()


def modes(index: Path, dataset: Dataset) -> None:
    rows = []
    with on_servers(live_version(index)) as servers:
        for mode in get_args(Mode):
            scores = []
            for store in (EmbeddedStore(Folder.at(index)), servers):
                with store.view(Scope()) as view:
                    scores.append(score_retrieval(view, dataset, SearchSettings(mode=mode)))
            recalls = [f"{100 * score.recall[5]:.1f}" for score in scores]
            trips = "{:.0f} ({:.0f})".format(*np.percentile(round_trips(servers, dataset, mode), [50, 95]))
            rows.append([f"`{mode}`", *recalls, *(f"{score.p50_ms:.0f}" for score in scores), trips])
    print_table(
        ["mode", "Recall@5, embedded", "servers", "median ms, embedded", "servers", "round trips (p95)"], rows
    )


def filters(version: Version, queries: Floats) -> None:
    """Each filter is a tag on some chunks: those drawn at random, or those nearest to one chunk."""
    table, leaves = version.nodes.table, version.nodes.vectors[: version.manifest.leaves]
    orders = {
        "at random": np.random.default_rng(0).permutation(len(leaves)),
        "on one topic": np.argsort(-leaves @ leaves[0]),
    }
    cases = {"all": np.arange(len(leaves))} | {
        f"{share:.1%} {how}": order[: round(share * len(leaves))]
        for how, order in orders.items()
        for share in SHARES
    }
    tags: list[list[int]] = [[] for _ in range(len(table))]
    for tag, members in enumerate(cases.values()):
        for member in members:
            tags[member].append(tag)
    tagged = table.set_column(table.column_names.index("tags"), "tags", pa.array(tags, table["tags"].type))
    counts = pc.value_counts(pc.list_flatten(table["links"])).to_pylist()
    commonest = [each["values"] for each in sorted(counts, key=lambda each: -each["counts"])[:10]]

    rows, refs = [], refs_of(table["id"].to_pylist())
    with on_servers(replace(version, nodes=version.nodes._replace(table=tagged))) as store:
        for tag, (label, members) in enumerate(cases.items()):
            best = refs[members[np.argsort(-queries @ leaves[members].T)[:, :10]]]
            with store.view(Scope(conditions=(OneOf(frozenset([tag])),))) as view:
                seconds, found = zip(
                    *(timed(partial(view.nearest, query, 10)) for query in queries), strict=True
                )
                recall = fmean(
                    np.isin(wanted, got.refs).mean() for wanted, got in zip(best, found, strict=True)
                )
                linking, _ = timed(partial(view.linked, dict.fromkeys(commonest, 100)))
            rows.append([label, f"{recall:.3f}", f"{1000 * median(seconds):.1f}", f"{1000 * linking:.1f}"])
    print_table(["chunks in scope", "Recall@10", "median ms", "ten commonest links, first time, ms"], rows)


def pgvector_indexes(vectors: Floats, queries: Floats) -> None:
    """What the two-bit codes are preferred to. Each takes so many candidates, and rescores them."""
    width, centre = vectors.shape[1], HalfVector(vectors.mean(axis=0)).to_text()
    best, rows = np.argsort(-queries @ vectors.T)[:, :10], []
    by_bits = f"bits <~> (SELECT binary_quantize(%(query)s - '{centre}'))"
    with scratch_corpus() as (url, *_), psycopg.connect(url, autocommit=True) as connection:
        register_vector(connection)
        connection.execute(
            f"""SET temp_buffers = '1GB'; SET maintenance_work_mem = '2GB'; SET hnsw.scan_mem_multiplier = 64;
                SET hnsw.iterative_scan = relaxed_order; SET hnsw.max_scan_tuples = 1000000;
                CREATE TEMP TABLE whole (id int PRIMARY KEY, vector halfvec({width}))"""
        )
        with connection.cursor().copy("COPY whole FROM STDIN BINARY") as copy:
            copy.set_types(["int4", "halfvec"])
            for row in enumerate(map(HalfVector, vectors)):
                copy.write_row(row)
        bits = f"binary_quantize(vector - '{centre}')::bit({width}) AS bits"
        connection.execute(f"CREATE TEMP TABLE narrow AS SELECT id, {bits} FROM whole")
        for label, table, index, order, depths in (
            ("scan of centred bits", "narrow", None, by_bits, [2000]),
            ("HNSW of centred bits", "narrow", "bits bit_hamming_ops", by_bits, [1000, 4000]),
            (
                "HNSW of `halfvec`",
                "whole",
                "vector halfvec_ip_ops",
                "vector <#> %(query)s",
                [450, 1000, 2000],
            ),
        ):
            if index:
                connection.execute(f"CREATE INDEX ON {table} USING hnsw ({index}); SET enable_seqscan = off")
            for depth in depths:
                connection.execute(f"SET hnsw.ef_search = {min(depth, 1000)}")
                query = f"""SELECT id FROM (SELECT id FROM {table} ORDER BY {order} LIMIT {depth}) c,
                    LATERAL (SELECT vector FROM whole WHERE id = c.id LIMIT 1) v
                    ORDER BY vector <#> %(query)s LIMIT 10"""
                runs = [
                    timed(partial(connection.execute, query, {"query": HalfVector(each)})) for each in queries
                ]
                recall = fmean(
                    np.isin(own, got.fetchall()).mean() for own, (_, got) in zip(best, runs, strict=True)
                )
                rows.append(
                    [label, depth, f"{recall:.3f}", f"{1000 * median(seconds for seconds, _ in runs):.1f}"]
                )
    print_table(["pgvector", "candidates", "Recall@10", "median ms"], rows)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--questions", type=int, default=1000, help="how many of 2wiki's to ask")
    arguments.add_argument("--large", default="wiki-100k", help="the data set for vector search")
    args = arguments.parse_args()
    dataset = load_dataset(args.data / "2wiki")
    modes(indexed(args, "2wiki"), replace(dataset, questions=dataset.questions[: args.questions]))
    large = live_version(indexed(args, args.large))
    texts = [question.text for question in dataset.questions[: min(args.questions, 200)]]
    filters(large, queries := query_encoder(large.manifest.encoder).queries(texts))
    pgvector_indexes(large.nodes.vectors[: large.manifest.leaves], queries)


if __name__ == "__main__":
    main()
