"""What `psirag tune` gains from 100 questions, on others that share no gold document with them."""

import random

from benchmarks.common import parser, print_table, timed
from benchmarks.fit_auto import SETTINGS, recall
from benchmarks.question_sets import question_set
from psirag_ops.evaluate.dataset import Dataset, Question
from psirag_ops.evaluate.tune import tune
from psirag_ops.search.weights import DEFAULTS

TUNED_ON = 100


def split(cases):
    chosen = random.Random(2).sample(cases, TUNED_ON)
    gold = set().union(*(case.gold for case in chosen))
    return chosen, [case for case in cases if gold.isdisjoint(case.gold)]


def main():
    options = parser(__doc__)
    options.add_argument(
        "--sets", nargs="+", default=["multihoprag", "obliqa", "scifact", "techqa", "musique"]
    )
    args, rows = options.parse_args(), []
    for name in args.sets:
        with question_set(args, name) as questions:
            chosen, others = split(questions.cases)
            asked = [
                Question(str(n), case.query.text, dict.fromkeys(case.gold, 1))
                for n, case in enumerate(chosen)
            ]
            seconds, tuned = timed(lambda: tune(questions.view, Dataset(name, asked), SETTINGS))  # noqa: B023
            scored = questions._replace(cases=others)
            figures = (f"{recall(scored, weights):.1f}" for weights in (DEFAULTS, tuned.weights or DEFAULTS))
            rows.append([name, len(others), *figures, "yes" if tuned.weights else "no", f"{seconds:.0f}"])
    print_table(["set", "questions scored", "default Recall@5", "tuned", "weights kept", "seconds"], rows)


if __name__ == "__main__":
    main()
