"""Fits the ranker to one corpus's questions, and finds by cross-validation whether that helps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from psirag_ops.errors import InputError
from psirag_ops.evaluate.dataset import Dataset, Question
from psirag_ops.evaluate.fit import Case, Examples, examples, fit_match, fit_walk
from psirag_ops.evaluate.ranking import DEPTH, ndcg, recall
from psirag_ops.search.auto.walk import Walk
from psirag_ops.search.query import Query
from psirag_ops.search.weights import DEFAULTS, Weights
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import View

if TYPE_CHECKING:
    from psirag_ops.progress import Advance

FOLDS = 4
FEWEST_QUESTIONS = 20
_SHRINK = 10.0


@dataclass(frozen=True)
class Tuning:
    """Scores are means from 0 to 1. A tuned one is of questions that its weights were not fitted on."""

    questions: int
    default_recall: float
    tuned_recall: float
    default_ndcg: float
    tuned_ndcg: float
    ndcg_error: float
    """The standard error of the gain in nDCG@10."""
    weights: Weights | None
    """Fitted on all the questions; None unless they gain."""


def tune(
    view: View, dataset: Dataset, settings: SearchSettings, advance: "Advance" = lambda _: None
) -> Tuning:
    """Calls `advance` `FOLDS` + 2 times."""
    questions = dataset.questions
    folds = _folds(questions)
    if len(questions) < FEWEST_QUESTIONS or len(set(folds.tolist())) < FOLDS:
        raise InputError(
            f"tuning needs at least {FEWEST_QUESTIONS} questions, about at least {FOLDS} documents; "
            f"add some to {dataset.name}"
        )
    cases = [Case(Query.of(question.text, view), question.gold) for question in questions]
    Query.encode_together([case.query for case in cases])
    seen = [examples(view, case, settings, DEFAULTS) for case in cases]

    def scores(numbers: Sequence[int], weights: Weights) -> list[tuple[float, float]]:
        found = ((_documents(view, cases[n].query, settings, weights), questions[n].gold) for n in numbers)
        return [(recall(ranked, gold, 5), ndcg(ranked, gold)) for ranked, gold in found]

    def fitted(numbers: Sequence[int]) -> Weights:
        return _fitted(view, [cases[n] for n in numbers], [seen[n] for n in numbers], settings)

    default = np.array(scores(range(len(cases)), DEFAULTS))
    tuned = np.empty_like(default)
    advance(1)
    for fold in range(FOLDS):
        held_out, rest = np.flatnonzero(folds == fold).tolist(), np.flatnonzero(folds != fold).tolist()
        tuned[held_out] = scores(held_out, fitted(rest))
        advance(1)
    (default_recall, default_ndcg), (tuned_recall, tuned_ndcg) = (
        s.mean(axis=0).tolist() for s in (default, tuned)
    )
    error = float(np.std(tuned[:, 1] - default[:, 1])) / math.sqrt(len(cases))
    gains = tuned_ndcg - default_ndcg > error and tuned_recall >= default_recall
    weights = fitted(range(len(cases))) if gains else None
    advance(1)
    return Tuning(len(cases), default_recall, tuned_recall, default_ndcg, tuned_ndcg, error, weights)


def _fitted(view: View, cases: Sequence[Case], seen: Sequence[Examples], settings: SearchSettings) -> Weights:
    weights = fit_match(seen, DEFAULTS, DEFAULTS, _SHRINK)
    return fit_walk([examples(view, case, settings, weights) for case in cases], weights, DEFAULTS, _SHRINK)


def _documents(view: View, query: Query, settings: SearchSettings, weights: Weights) -> list[str]:
    walk, ranked = Walk(view, query, settings, weights), dict[str, None]()
    for pick in walk.ranked():
        ranked[walk.pool.document_id(pick.row)] = None
        if len(ranked) == DEPTH:
            break
    return list(ranked)


def _folds(questions: Sequence[Question]) -> np.ndarray:
    """Questions with the same first gold document share a fold, so that none is scored on its own twin."""
    groups = np.unique([min(question.gold) for question in questions], return_inverse=True)[1]
    return groups % FOLDS
