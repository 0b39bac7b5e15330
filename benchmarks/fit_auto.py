"""Fits the weights of `auto` on the tuning questions, and prints them for `search/auto/signals.py`.

Logistic regression on whether a candidate is gold, at every pick. The picks depend on the weights, so
searching and fitting take turns, starting from the weights in use.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.common import parser
from benchmarks.question_sets import Case, question_set
from psirag_ops.search.auto.signals import WEIGHTS, Direct, Hop, Tie, Weights
from psirag_ops.search.auto.walk import PICKS, Walk
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import View

Array = NDArray[Any]

# How much each question counts: the small sets more, so that no one kind of question decides.
SETS = {"2wiki": 1.2, "musique": 3.0, "hotpotqa": 2.0, "nq": 1.5, "xquad-en": 0.5}
QUESTIONS = 400
ROUNDS = 2
PENALTY = 3.0
CLOSE, SAMPLED = 15, 0.1  # candidates always kept at a pick, and the share kept of the other wrong ones
DIRECT, TIE = len(Direct._fields), len(Tie._fields)


class Candidate(NamedTuple):
    direct: Array
    links: Array
    """A row of tie and hop signals for each link to it."""
    gold: bool
    weight: float


def flat(weights: Weights) -> Array:
    return np.concatenate(weights, dtype=float)


def shaped(values: Array) -> Weights:
    rest = iter(values.round(2).tolist())
    return Weights(*(kind(*islice(rest, len(kind._fields))) for kind in (Direct, Tie, Hop)))


def candidates(view: View, case: Case, weights: Weights, count: float) -> Iterator[Candidate]:
    settings, rng = SearchSettings(), np.random.default_rng(len(case.query.text))
    walk = Walk(view, case.query, view.nearest(case.query.vector, settings.candidates), settings, weights)
    gold: list[bool] = []
    for _ in range(PICKS):
        for node in view.nodes(walk.pool.refs[len(gold) :].tolist()).values():
            gold.append(any(place.document_id in case.gold for place in node.occurrences))
        options = walk.options()
        direct = np.column_stack(np.broadcast_arrays(*options.direct))
        ties = np.array([lead.tie for lead in walk.leads]).reshape(-1, TIE)[options.leads]
        links = np.column_stack([ties, *np.broadcast_arrays(*options.hop)])
        close = (options.odds >= np.sort(options.odds)[-CLOSE]) | gold
        for row in np.flatnonzero((close | (rng.random(len(close)) < SAMPLED)) & np.isfinite(options.odds)):
            weight = count if close[row] else count / SAMPLED
            yield Candidate(direct[row], links[options.rows == row], gold[row], weight)
        walk.pick(options)


def fit(seen: list[Candidate], start: Weights) -> Weights:
    direct, links = np.array([c.direct for c in seen]), np.concatenate([c.links for c in seen])
    gold, weight = np.array([c.gold for c in seen]), np.array([c.weight for c in seen])
    targets = np.repeat(np.arange(len(seen)), [len(c.links) for c in seen])
    penalty = np.full(len(flat(start)), PENALTY)
    penalty[[0, DIRECT]] = 0  # the two biases

    def loss(values: Array) -> tuple[float, Array]:
        unlinked, linked = direct @ values[:DIRECT], links @ values[DIRECT:]
        best = np.full(len(seen), -np.inf)
        np.maximum.at(best, targets, linked)
        odds = np.logaddexp(unlinked, best)
        slope = weight * (expit(odds) - gold)
        wins = linked == best[targets]
        share = wins / np.maximum(np.bincount(targets, wins, len(seen)), 1)[targets]
        by_link = (slope * np.exp(best - odds))[targets] * share
        gradient = np.concatenate([slope * np.exp(unlinked - odds) @ direct, by_link @ links])
        total = weight @ (np.logaddexp(0, odds) - gold * odds)
        return total + penalty @ values**2 / 2, gradient + penalty * values

    return shaped(minimize(loss, flat(start), jac=True, method="L-BFGS-B", options={"maxiter": 200}).x)


def main() -> None:
    args = parser(__doc__).parse_args()
    with ExitStack() as stack:
        sets = {name: stack.enter_context(question_set(args, name, tuning=QUESTIONS)) for name in SETS}
        weights = WEIGHTS
        for _ in range(ROUNDS):
            seen = [
                candidate
                for name, (view, cases) in sets.items()
                for case in cases
                for candidate in candidates(view, case, weights, SETS[name])
            ]
            weights = fit(seen, weights)
    print(f"WEIGHTS = {weights!r}")


if __name__ == "__main__":
    main()
