"""Milliseconds per query in each mode, encoding included, in the embedded store and on the servers."""

import os
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.common import indexed, parser, print_table, records, timed
from psirag_ops import Index

MODES = ("bm25", "dense", "tree", "hybrid", "auto")
WARM_UP = 10


def row(index: Index, questions: list[str]) -> Iterator[str]:
    """The modes take turns on each question, so that they meet the same machine."""
    seconds = [[timed(partial(index.search, text, mode=mode))[0] for mode in MODES] for text in questions]
    p50, p95 = 1000 * np.percentile(seconds[WARM_UP:], [50, 95], axis=0)
    yield from (f"{median:.1f} ({tail:.1f})" for median, tail in zip(p50, p95, strict=True))
    yield f"{p50[MODES.index('auto')] / p50[MODES.index('dense')]:.1f}"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", default=["2wiki", "wiki-100k"])
    options.add_argument("--queries", type=int, default=300)
    options.add_argument("--servers", action="store_true", help="also on those that `make services` printed")
    args = options.parse_args()
    # wiki-100k has no questions of its own, and is Wikipedia too.
    questions = [asked["text"] for asked in records(args.data / "2wiki" / "queries.jsonl")]
    questions, rows = questions[: args.queries + WARM_UP], []
    for name in args.sets:
        places = {}
        if args.servers:
            places = {
                kind: os.environ[f"PSIRAG_TEST_{kind.upper()}_URL"] for kind in ("postgres", "opensearch")
            }
            places["name"] = f"speed-{name}"
        with Index.open(indexed(args, name, **places)) as index:
            rows.append([name, "embedded", *row(index, questions)])
        if places:
            with Index.open(**places) as index:
                rows.append([name, "Postgres + OpenSearch", *row(index, questions)])
    print_table(["median (p95) ms", "store", *(f"`{mode}`" for mode in MODES), "`auto` / `dense`"], rows)


if __name__ == "__main__":
    main()
