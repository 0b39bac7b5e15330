"""Recall@5 of every search mode, and what the tree, BM25 and links each add to `auto`."""

import copy
from collections.abc import Iterator
from statistics import fmean

from benchmarks.common import parser, print_table
from benchmarks.question_sets import Case, is_for_tuning, question_set
from psirag_ops.evaluate.ranking import documents_of
from psirag_ops.search.run import hits_for
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import View

SETS = [
    "2wiki",
    "musique",
    "hotpotqa",
    "2wiki-notitles",
    "2wiki-lowercase",
    "nq",
    "xquad-en",
    "xquad-zh",
    "company",
]
VARIANTS = {
    "`bm25`": SearchSettings(mode="bm25"),
    "`dense`": SearchSettings(mode="dense"),
    "`tree`": SearchSettings(mode="tree"),
    "`hybrid`": SearchSettings(mode="hybrid"),
    "`hybrid`, RRF": SearchSettings(mode="hybrid", fusion="rrf"),
    "`auto`, no links": SearchSettings(hops=0),
    "`auto`, 1 hop": SearchSettings(hops=1),
    "`auto`, 2 hops": SearchSettings(hops=2),
    "`auto`, through the tree": SearchSettings(vectors="tree"),
}


def recalls(view: View, cases: list[Case], settings: SearchSettings) -> list[float]:
    shares = []
    for query, gold in cases:
        k = 5
        while len(found := documents_of(hits := hits_for(view, query, k, settings))) < 5 and len(hits) == k:
            k *= 4
        shares.append(len(gold.intersection(found[:5])) / len(gold))
    return shares


def without_terms(case: Case) -> Case:
    query = copy.copy(case.query)
    query.terms = []
    return case._replace(query=query)


def column(name: str, view: View, cases: list[Case], paper: int) -> Iterator[tuple[str, list[float]]]:
    for label, settings in VARIANTS.items():
        yield label, recalls(view, cases, settings)
    yield "`auto`, no BM25", recalls(view, list(map(without_terms, cases)), SearchSettings())
    yield "**`auto`**", (auto := recalls(view, cases, SearchSettings()))
    yield (
        "`auto`, held-out questions",
        [r for number, r in enumerate(auto) if not is_for_tuning(name, number)],
    )
    if paper:
        yield f"paper preset, first {paper}", recalls(view, cases[:paper], SearchSettings(preset="paper"))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", default=SETS)
    options.add_argument("--paper", type=int, default=0, help="questions per set for the slow paper preset")
    args = options.parse_args()
    rows: dict[str, list[str]] = {}
    for name in args.sets:
        with question_set(args, name) as (view, cases):
            for label, shares in column(name, view, cases, args.paper):
                rows.setdefault(label, []).append(f"{100 * fmean(shares):.1f}")
    print_table(["Recall@5", *args.sets], [[label, *figures] for label, figures in rows.items()])


if __name__ == "__main__":
    main()
