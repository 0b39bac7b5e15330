"""Milliseconds per query in each mode, encoding included, in the embedded store and on the servers."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import indexed, parser, print_table, records, timed
from benchmarks.servers import live_version, publish, scratch_corpus
from psirag_ops import Index
from psirag_ops.store.server import ServerPublisher

MODES = ("bm25", "dense", "tree", "hybrid", "auto")
WARM_UP = 10


def row(index: Index, questions: list[str]) -> Iterator[str]:
    """The modes take turns on each question, so that they meet the same machine."""
    seconds = [[timed(partial(index.search, text, mode=mode))[0] for mode in MODES] for text in questions]
    p50, p95 = 1000 * np.percentile(seconds[WARM_UP:], [50, 95], axis=0)
    yield from (f"{median:.1f} ({tail:.1f})" for median, tail in zip(p50, p95, strict=True))
    yield f"{p50[MODES.index('auto')] / p50[MODES.index('dense')]:.1f}"


def served_row(folder: Path, questions: list[str]) -> Iterator[str]:
    with scratch_corpus() as (postgres, opensearch, name):
        with ServerPublisher(postgres, opensearch, name) as publisher:
            publish(publisher, live_version(folder))
        with Index.open(postgres=postgres, opensearch=opensearch, name=name) as index:
            list(row(index, questions[::-1][:100]))  # OpenSearch is slow until Java has compiled it
            yield from row(index, questions)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", default=["2wiki", "wiki-100k"])
    options.add_argument("--queries", type=int, default=300)
    options.add_argument("--servers", action="store_true", help="also on Postgres and OpenSearch")
    args = options.parse_args()
    # wiki-100k has no questions of its own, and is Wikipedia too.
    questions = [asked["text"] for asked in records(args.data / "2wiki" / "queries.jsonl")]
    questions, rows = questions[: args.queries + WARM_UP], []
    for name in args.sets:
        folder = indexed(args, name)
        with Index.open(folder) as index:
            rows.append([name, "embedded", *row(index, questions)])
        if args.servers:
            rows.append([name, "Postgres + OpenSearch", *served_row(folder, questions)])
    print_table(["median (p95) ms", "store", *(f"`{mode}`" for mode in MODES), "`auto` / `dense`"], rows)


if __name__ == "__main__":
    main()
