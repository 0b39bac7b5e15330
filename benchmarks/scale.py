"""A derived corpus on the servers: a first build, refreshes of 0.1% and 1%, and queries.

Run it under `scripts/services run`. With --baseline, another checkout makes the same refreshes, in turn with
ours; its first build starts from our chunks and vectors. On two cores a million chunks
take 40 minutes and 20 GB of disk, and the baseline as much again.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import psycopg
import urllib3

from benchmarks.common import parser, print_table, questions, share_caches, timed
from benchmarks.derived import Derived
from benchmarks.process import Measured, apart, checkout, psirag
from benchmarks.servers import scratch_corpus
from benchmarks.tree_stages import Embedded
from psirag_ops import Index
from psirag_ops.embed.encoder import query_encoder
from psirag_ops.settings.search import Mode

Figure = tuple[str, str]
QUERIES, WARM_UP = 100, 30
CHANGES = {"unchanged": 0.0, "0.1% refresh": 0.001, "1% refresh": 0.011}
"""The share of the first corpus that differs. Each step keeps the changes of the one before."""


def run_figures(name: str, run: Measured) -> Iterator[Figure]:
    yield f"{name}: seconds", f"{run.seconds:,.1f}"
    yield f"{name}: peak GB", f"{run.gigabytes:.2f}"
    print(name, run.seconds, run.gigabytes, run.result["abstracted"], run.result["seconds"], file=sys.stderr)


def sizes(index: Path, postgres: str, opensearch: str, name: str) -> Iterator[Figure]:
    yield "work folder, GB", f"{sum(path.stat().st_size for path in index.rglob('*')) / 1e9:.2f}"
    with psycopg.connect(postgres) as connection:
        tables = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = %s"
        yield (
            "Postgres, GB",
            f"{int(connection.execute(tables, [f'psirag_{name}']).fetchall()[0][0]) / 1e9:.2f}",
        )
    stats = urllib3.request("GET", f"{opensearch}/psirag-{name}-*/_stats/store").json()
    yield "OpenSearch, GB", f"{stats['_all']['primaries']['store']['size_in_bytes'] / 1e9:.2f}"


def queries(folder: Path, corpus: tuple[str, str, str], asked: list[str]) -> list[Figure]:
    """The modes take turns on each question. Recall is against a float32 scan of every chunk."""
    kinds = {f"`{mode}`": {"mode": mode} for mode in get_args(Mode)}
    kinds["`auto`, 5% filter"] = {"where": "team=team-3"}
    with Index.open(**dict(zip(("postgres", "opensearch", "name"), corpus, strict=True))) as index:
        turns = [
            [timed(partial(index.search, text, 10, **options)) for options in kinds.values()]
            for text in asked[-WARM_UP:] + asked[:QUERIES]
        ][WARM_UP:]
    by_kind = dict(zip(kinds, zip(*turns, strict=True), strict=True))
    found = [
        (f"{kind}: median ms", f"{1e3 * np.median([t for t, _ in own]):.1f}") for kind, own in by_kind.items()
    ]
    stored = Embedded(folder)
    vectors = stored.run().vectors.load(stored.leaves["text_key"])
    scores = query_encoder(stored.live.encoder).queries(asked[:QUERIES]) @ vectors.T
    nearest = [stored.leaves["id"].take(np.argpartition(own, -10)[-10:]).to_pylist() for own in scores]
    shared = [
        {hit.id for hit in hits} & set(ids)
        for (_, hits), ids in zip(by_kind["`dense`"], nearest, strict=True)
    ]
    return [*found, ("Recall@10 of `dense`", f"{np.mean(list(map(len, shared))) / 10:.3f}")]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--size", type=int, default=1_000_000)
    options.add_argument("--baseline", type=Path, help="a checkout of another release")
    args = options.parse_args()
    shutil.rmtree(home := args.work / f"scale-{args.size}", ignore_errors=True)
    derived, columns = Derived(args), {"ours": {}} | ({"baseline": {}} if args.baseline else {})
    source, builds, corpora = derived.write(home / "source", args.size), dict[str, Callable](), {}
    with ExitStack() as stack:
        for name, figures in columns.items():
            corpora[name] = postgres, opensearch, corpus = stack.enter_context(scratch_corpus())
            flags = ["--postgres", postgres, "--opensearch", opensearch, "--name", corpus, "--json"]
            flags += ["--index", home / name, "--embed-model", derived.encoder]
            variables = checkout(args.baseline) if name == "baseline" else {}
            if variables:
                share_caches(home / "ours", home / name)
            builds[name] = partial(psirag, "index", source, *flags, **variables)
            figures |= run_figures("first build", builds[name]())
        for step, changed in CHANGES.items():
            derived.write(source, args.size, changed=changed)
            for name, figures in columns.items():
                figures |= run_figures(step, builds[name]())
        for name, figures in columns.items():
            figures |= sizes(home / name, *corpora[name])
        columns["ours"] |= apart(queries, home / "ours", corpora["ours"], questions(args.data)).result
    rows = [[row, *(figures.get(row, "") for figures in columns.values())] for row in columns["ours"]]
    print_table([f"{args.size:,} chunks", *columns], rows)


if __name__ == "__main__":
    main()
