"""Fits the ranker's default weights, and prints them for `search/weights.py`.

Then it scores each set with weights that were fitted without its corpus; with `--ablate`, also
questions that were not fitted on, with each signal left out of the fit.
"""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from statistics import fmean

import numpy as np

from benchmarks.common import parser, print_table
from benchmarks.question_sets import ANALYSTS, QuestionSet, corpus_of, question_set
from psirag_ops.evaluate.fit import Case, Examples, examples, fit_match, fit_walk
from psirag_ops.search.auto.walk import Walk
from psirag_ops.search.weights import DEFAULTS, Weights
from psirag_ops.settings.search import SearchSettings

# Each set's weight, and its questions to fit on. obliqa's text states no licence, so it is only scored.
SETS = {
    "multihoprag": (1.3, 150),
    "scifact": (1.0, 150),
    "techqa": (1.3, 100),
    "techqa-keywords": (0.5, 100),
    "wixqa": (1.5, 80),
    "aws-docs": (1.0, 50),
    "sec-10q": (0.6, 40),
    ANALYSTS: (0.5, 54),
    "musique": (4.0, 96),
    "2wiki": (1.3, 200),
    "hotpotqa": (1.2, 50),
    "company": (0.4, 60),
    "xquad-en": (0.3, 60),
    "nq": (2.0, 200),
}
ROUNDS = 2
ABLATED = 100  # questions of each set, none of them fitted on
SETTINGS = SearchSettings()
NAMES = Weights.names()
ZERO = Weights.from_array(np.zeros(len(NAMES)))
SHRINK = np.array([0.01 if "bias" in name else 4 if name.startswith("match") else 1.5 for name in NAMES])


def fitted_on(questions: QuestionSet) -> list[Case]:
    """The first questions of 2wiki and of `company`, and every other one of the rest."""
    step = 1 if questions.name in ("2wiki", "company") else 2
    return questions.cases[::step][: SETS[questions.name][1]]


def gather(questions: QuestionSet, weights: Weights) -> list[Examples]:
    cases = fitted_on(questions)
    weight = 100 * SETS[questions.name][0] / len(cases)
    return [examples(questions.view, case, SETTINGS, weights, weight) for case in cases]


def fit(
    seen: Mapping[str, list[Examples]],
    start: Weights,
    corpus_out: str = "",
    signals_out: Collection[str] = (),
) -> Weights:
    corpus = corpus_of(corpus_out)
    kept = [each for name, own in seen.items() if corpus_of(name) != corpus for each in own]
    left_out = np.isin(NAMES, list(signals_out))
    start, shrink = Weights.from_array(start.to_array() * ~left_out), np.where(left_out, 1e6, SHRINK)
    return fit_walk(kept, fit_match(kept, start, ZERO, shrink), ZERO, shrink)


def recall(questions: QuestionSet, weights: Weights) -> float:
    def ranked(case: Case) -> list[str]:
        walk, found = Walk(questions.view, case.query, SETTINGS, weights), dict[str, None]()
        for pick in walk.ranked():
            by_chunk = questions.name == ANALYSTS
            found[walk.pool.node(pick.row).id if by_chunk else walk.pool.document_id(pick.row)] = None
            if len(found) == questions.depth:
                break
        return list(found)

    return 100 * fmean(questions.recall(ranked(case), case) for case in questions.cases)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--ablate", action="store_true")
    args = options.parse_args()
    with ExitStack() as stack:
        sets = {name: stack.enter_context(question_set(args, name)) for name in [*SETS, "obliqa"]}
        weights = DEFAULTS
        for _ in range(ROUNDS):
            seen = {name: gather(sets[name], weights) for name in SETS}
            weights = fit(seen, weights)
        print(f"DEFAULTS = {weights!r}\n")
        held_out = [f"{recall(each, fit(seen, weights, name)):.1f}" for name, each in sets.items()]
        print_table(["Recall@5", *sets], [["fitted on the other sets", *held_out]])
        if args.ablate:
            some = [each._replace(cases=each.cases[1::2][-ABLATED:]) for each in sets.values()]
            whole = np.array([recall(each, weights) for each in some])
            print(
                f"| left out | mean change in Recall@5, from {whole.mean():.1f} | worst set |\n|---|---|---|"
            )
            for signal in (name for name in NAMES if "bias" not in name):
                without = fit(seen, weights, signals_out=[signal])
                change = np.array([recall(each, without) for each in some]) - whole
                worst = f"{change.min():+.1f}, {some[change.argmin()].name}"
                print(f"| `{signal}` | {change.mean():+.2f} | {worst} |", flush=True)


if __name__ == "__main__":
    main()
