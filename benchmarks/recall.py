"""Recall@5 of every search mode, and what the tree and links add to `auto`."""

from statistics import fmean

from benchmarks.common import parser, print_table
from benchmarks.question_sets import ANALYSTS, QuestionSet, question_set
from psirag_ops.evaluate.ranking import documents_of
from psirag_ops.search.run import hits_for
from psirag_ops.settings.search import SearchSettings

SETS = [
    "multihoprag",
    "obliqa",
    "scifact",
    "techqa",
    "techqa-keywords",
    "wixqa",
    "aws-docs",
    "sec-10q",
    ANALYSTS,
    "2wiki",
    "musique",
    "hotpotqa",
    "nq",
    "xquad-en",
    "xquad-zh",
    "company",
]
VARIANTS = {
    "`bm25`": SearchSettings(mode="bm25"),
    "`dense`": SearchSettings(mode="dense"),
    "`hybrid`": SearchSettings(mode="hybrid"),
    "`auto`, no links": SearchSettings(hops=0),
    "`auto`, through the tree": SearchSettings(vectors="tree"),
    "**`auto`**": SearchSettings(),
}


def recall(questions: QuestionSet, settings: SearchSettings, most: int | None = None) -> float:
    shares = []
    for case in questions.cases[:most]:
        for k in 5, 20, 80, 320:
            hits = hits_for(questions.view, case.query, k, settings)
            found = [hit.id for hit in hits] if questions.name == ANALYSTS else documents_of(hits)
            if len(found) >= questions.depth:
                break
        shares.append(questions.recall(found, case))
    return 100 * fmean(shares)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", default=SETS)
    options.add_argument("--paper", type=int, default=0, help="questions per set for the slow paper preset")
    args = options.parse_args()
    rows: dict[str, list[str]] = {}
    for name in args.sets:
        with question_set(args, name) as questions:
            figures = {label: recall(questions, settings) for label, settings in VARIANTS.items()}
            if args.paper:
                paper = SearchSettings(preset="paper")
                figures[f"paper preset, first {args.paper}"] = recall(questions, paper, args.paper)
        for label, figure in figures.items():
            rows.setdefault(label, []).append(f"{figure:.1f}")
    print_table(["Recall@5", *args.sets], [[label, *figures] for label, figures in rows.items()])


if __name__ == "__main__":
    main()
