"""A derived corpus at two sizes: every stage, both kinds of pairs, a 1% refresh, and queries on both stores.

Run it under `scripts/services run`. A million chunks take most of an hour on two cores, and 40 GB of disk.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import psycopg
import urllib3

from benchmarks.common import parser, print_table, questions, timed
from benchmarks.derived import Derived
from benchmarks.process import apart, psirag
from benchmarks.servers import live_version, scratch_corpus
from benchmarks.tree_stages import Embedded
from psirag_ops import Index
from psirag_ops.embed.encoder import query_encoder
from psirag_ops.folder import Folder
from psirag_ops.pairs.score import Pairs
from psirag_ops.pipeline import abstracts, shape
from psirag_ops.settings.llm import LlmSettings
from psirag_ops.settings.search import Mode

Figure = tuple[str, str, float]
"""Its table, its row and its value."""

TIME, MEMORY, QUERY, RECALL, SIZE = "seconds", "peak GB", "median ms", "share", "size"
QUERIES, WARM_UP = 200, 50
_FILTER = "team=team-3"
_DIGITS = {TIME: 1, MEMORY: 2, QUERY: 2, RECALL: 3, SIZE: 2}


def figures(derived: Derived, asked: list[str], size: int, home: Path) -> Iterator[Figure]:
    source, index = derived.write(home / "source", size), home / "index"
    build = partial(psirag, "index", source, "--index", index, "--embed-model", derived.encoder, "--json")

    first = build()
    yield from ((TIME, stage, seconds) for stage, seconds in first.result["seconds"].items())
    yield from ((TIME, "whole first build", first.seconds), (MEMORY, "first build", first.gigabytes))
    yield SIZE, "abstracts, thousands", first.result["abstracts"] / 1e3
    yield from apart(model_tokens, index).result
    for part in ("cache", "runs", "versions"):
        yield SIZE, f"work folder's `{part}/`, GB", Folder.at(index).fs.du(str(index / part)) / 1e9

    rough = apart(approximate_pairs, index)
    yield from ((TIME, "pairs, approximate", rough.result[0]), (MEMORY, "approximate pairs", rough.gigabytes))
    yield RECALL, "exact edges among the approximate pairs", rough.result[1]

    with scratch_corpus() as (postgres, opensearch, name):
        servers = {"postgres": postgres, "opensearch": opensearch, "name": name}
        flags = [f"--{flag}={value}" for flag, value in servers.items()]
        both = build(*flags)
        yield TIME, "publish, to empty servers too", both.result["seconds"]["publish"]
        yield MEMORY, "publishing to empty servers", both.gigabytes
        yield from server_sizes(postgres, opensearch, name)

        nearest = apart(exhaustive, index, asked).result
        for store, place in ("embedded", {"path": index}), ("servers", servers):
            searched = apart(queries, store, place, asked, nearest)
            yield from [*searched.result, (MEMORY, f"queries, {store}", searched.gigabytes)]

        yield TIME, "whole unchanged run, both stores", build(*flags).seconds
        derived.write(source, size, changed=0.01)
        later = build(*flags)
        print("1% refresh", later.result["seconds"], file=sys.stderr)
        yield TIME, "whole 1% refresh, both stores", later.seconds
        yield MEMORY, "1% refresh, both stores", later.gigabytes
        yield RECALL, "abstracts written by the 1% refresh", 1 - later.result["reused"]


def model_tokens(index: Path) -> list[Figure]:
    """What `plan` says of a first build by a language model."""
    corpus = Embedded(index)
    run = corpus.run(corpus.folder)
    settings = run.settings.model_copy(update={"llm": LlmSettings(model="any")})
    planned = abstracts.estimate(replace(run, settings=settings))
    return [
        (SIZE, "chunks' tokens, millions", corpus.leaves["tokens"].to_numpy().sum() / 1e6),
        (SIZE, "planned prompt tokens, millions", planned.prompt_tokens / 1e6),
        (SIZE, "planned reply tokens, millions", planned.completion_tokens / 1e6),
    ]


def approximate_pairs(index: Path) -> tuple[float, float]:
    corpus = Embedded(index)
    with tempfile.TemporaryDirectory(dir=index.parent) as scratch:
        run = corpus.run(Folder.at(scratch), exact_up_to=0)
        run.folder.write_table("leaves.parquet", corpus.leaves)
        seconds, _ = timed(partial(shape.pairs, run))
        found = [Pairs.from_table(each.read_table("pairs.parquet")) for each in (corpus.folder, run.folder)]
    return seconds, np.isin(*(pairs.first * len(corpus.leaves) + pairs.second for pairs in found)).mean()


def server_sizes(postgres: str, opensearch: str, name: str) -> Iterator[Figure]:
    with psycopg.connect(postgres) as connection:
        tables = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = %s"
        yield SIZE, "Postgres, GB", int(connection.execute(tables, [f"psirag_{name}"]).fetchall()[0][0]) / 1e9
    stats = urllib3.request("GET", f"{opensearch}/psirag-{name}-*/_stats/store").json()
    yield SIZE, "OpenSearch, GB", stats["_all"]["primaries"]["store"]["size_in_bytes"] / 1e9


def exhaustive(index: Path, asked: list[str]) -> list[list[str]]:
    """For each question, the ids of its ten nearest chunks, by a float32 scan of them all."""
    manifest, nodes = live_version(index)
    scores = query_encoder(manifest.encoder).queries(asked[:QUERIES]) @ nodes.vectors[: manifest.leaves].T
    return [[nodes.table["id"][row].as_py() for row in np.argpartition(own, -10)[-10:]] for own in scores]


def queries(store: str, place: dict, asked: list[str], nearest: list[list[str]]) -> list[Figure]:
    """The modes take turns on each question, after a warm-up on other questions."""
    kinds = {f"`{mode}`": {"mode": mode} for mode in get_args(Mode)} | {
        "`auto`, 5% filter": {"where": _FILTER}
    }
    with Index.open(**place) as index:
        turns = [
            [timed(partial(index.search, text, 10, **options)) for options in kinds.values()]
            for text in asked[-WARM_UP:] + asked[:QUERIES]
        ][WARM_UP:]
    found: list[Figure] = []
    for kind, own in zip(kinds, zip(*turns, strict=True), strict=True):
        found.append((QUERY, f"{kind}, {store}", 1000 * np.median([seconds for seconds, _ in own])))
        if kind == "`dense`":
            shared = [
                {hit.id for hit in hits} & set(ids) for (_, hits), ids in zip(own, nearest, strict=True)
            ]
            found.append((RECALL, f"Recall@10 of `dense`, {store}", np.mean(list(map(len, shared))) / 10))
    return found


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sizes", type=int, nargs=2, default=[100_000, 1_000_000])
    args = options.parse_args()
    derived, tables = Derived(args), {table: {} for table in _DIGITS}
    for size in args.sizes:
        shutil.rmtree(home := args.work / f"scale-{size}", ignore_errors=True)
        for table, row, value in figures(derived, questions(args.data), size, home):
            print(f"{size:,}: {row}, {table}: {value:.4g}", file=sys.stderr)
            tables[table].setdefault(row, []).append(value)
    for table, rows in tables.items():
        print_table(
            [table, *(f"{size:,}" for size in args.sizes), "times"],
            [
                [row, *(f"{value:,.{_DIGITS[table]}f}" for value in (small, large)), f"{large / small:.1f}"]
                for row, (small, large) in rows.items()
            ],
        )


if __name__ == "__main__":
    main()
