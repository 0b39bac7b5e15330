"""The same index in both stores: recall and latency in every mode, then HNSW against an exhaustive scan.

Run it under `scripts/services run`.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.common import indexed, parser, print_table, timed
from benchmarks.servers import Version, live_version, publish, scratch_corpus
from psirag_ops.arrays import Floats
from psirag_ops.embed.encoder import query_encoder
from psirag_ops.evaluate.dataset import Dataset, load_dataset
from psirag_ops.evaluate.retrieval import score_retrieval
from psirag_ops.folder import Folder
from psirag_ops.settings.search import Mode, SearchSettings
from psirag_ops.store.embedded import EmbeddedStore
from psirag_ops.store.protocol import Store
from psirag_ops.store.scope import OneOf, Scope
from psirag_ops.store.server import ServerPublisher, ServerStore
from psirag_ops.store.server.scopes import ref_of

SHARES = (0.5, 0.1, 0.01, 0.001)


@contextmanager
def on_servers(version: Version) -> Iterator[Store]:
    with scratch_corpus() as corpus:
        with ServerPublisher(*corpus) as publisher:
            publish(publisher, version)
        with closing(ServerStore(*corpus)) as store:
            yield store


def modes(index: Path, dataset: Dataset) -> None:
    rows = []
    with on_servers(live_version(index)) as servers:
        for mode in get_args(Mode):
            scores = []
            for store in (EmbeddedStore(Folder.at(index)), servers):
                with store.view(Scope()) as view:
                    scores.append(score_retrieval(view, dataset, SearchSettings(mode=mode)))
            recalls = [f"{100 * score.recall[5]:.1f}" for score in scores]
            rows.append([f"`{mode}`", *recalls, *(f"{score.p50_ms:.0f}" for score in scores)])
    print_table(["mode", "Recall@5, embedded", "servers", "median ms, embedded", "servers"], rows)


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

    rows, refs = [], np.array([ref_of(name) for name in table["id"].to_pylist()])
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
                linking, _ = timed(partial(view.linked, commonest, 100))
            rows.append([label, f"{recall:.3f}", f"{1000 * median(seconds):.1f}", f"{1000 * linking:.1f}"])
    print_table(["chunks in scope", "Recall@10", "median ms", "ten commonest links, first time, ms"], rows)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--questions", type=int, default=1000, help="how many of 2wiki's to ask")
    arguments.add_argument("--large", default="wiki-100k", help="the data set for HNSW")
    args = arguments.parse_args()
    dataset = load_dataset(args.data / "2wiki")
    modes(indexed(args, "2wiki"), replace(dataset, questions=dataset.questions[: args.questions]))
    large = live_version(indexed(args, args.large))
    texts = [question.text for question in dataset.questions[: min(args.questions, 200)]]
    filters(large, query_encoder(large.manifest.encoder).queries(texts))


if __name__ == "__main__":
    main()
