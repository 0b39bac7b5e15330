"""Fits the ranker's weights to labelled questions: for `psirag tune`, and for the defaults.

Labels name documents, so a gold document counts by its best chunk, and its other chunks count neither way.
The match is a softmax regression over each question's candidates. The walk is a logistic regression at every
pick, with the same softmax beside it; its picks depend on its weights, so searching and fitting take turns.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from psirag_ops.search.auto.signals import Direct, LinkSignals
from psirag_ops.search.auto.walk import PICKS, Walk
from psirag_ops.search.match import Match, match_signals
from psirag_ops.search.query import Query
from psirag_ops.search.weights import Weights
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import View

Array = NDArray[Any]

_CLOSE = 25  # wrong candidates kept at a pick; the rest have next to no probability
_DIRECT = len(Direct._fields)
_CALIBRATION = 0.5  # the weight of the logistic loss against the softmax's


class Case(NamedTuple):
    query: Query
    gold: Collection[str]
    """Ids of documents, or of chunks."""


class Choice(NamedTuple):
    """Candidates of which the gold ones should come first."""

    signals: Array
    documents: Array
    gold: Array
    weight: float
    steps: Array = np.empty((0, len(Weights.names()) - len(Match._fields) - _DIRECT))
    """A row of link and hop signals for each link to a candidate."""
    targets: Array = np.empty(0, np.int64)


class Examples(NamedTuple):
    """What searching one question showed."""

    match: list[Choice]
    walk: list[Choice]


def examples(
    view: View, case: Case, settings: SearchSettings, weights: Weights, weight: float = 1
) -> Examples:
    walk, found = Walk(view, case.query, settings, weights), Examples([], [])
    pool = walk.pool
    if not len(pool.refs):
        return found
    chunk_ids = view.refs(case.gold).values()
    for number in range(min(PICKS, len(pool.refs))):
        is_chunk = np.isin(pool.refs, list(chunk_ids))
        gold = is_chunk | [pool.document_id(row) in case.gold for row in range(len(pool.refs))]
        documents = np.unique(pool.refs, return_inverse=True)[1] if chunk_ids else pool.documents
        if not number:
            found.match.append(Choice(_matrix(match_signals(pool)), documents, gold, weight))
        options = walk.options()
        order = np.argsort(-options.odds, kind="stable")
        order = order[np.sort(np.unique(documents[order], return_index=True)[1])]
        order = order[~np.isin(documents[order], documents[[pick.row for pick in walk.picks]])]
        kept = np.sort(np.concatenate([order[gold[order]], order[~gold[order]][:_CLOSE]]))
        links = np.array([link.signals for link in walk.links]).reshape(-1, len(LinkSignals._fields))
        steps, used = (
            np.column_stack([links[options.links], _matrix(options.hop)]),
            np.isin(options.rows, kept),
        )
        direct, targets = _matrix(options.direct)[kept], kept.searchsorted(options.rows[used])
        if len(kept):
            found.walk.append(Choice(direct, np.arange(len(kept)), gold[kept], weight, steps[used], targets))
        walk.pick(options)
    return found


def fit_match(seen: Sequence[Examples], start: Weights, prior: Weights, shrink: float | Array) -> Weights:
    """`shrink` is the precision of a normal prior around `prior`, for all weights or for each."""
    batch = _Batch([choice for each in seen for choice in each.match])

    def loss(values: Array) -> tuple[float, Array]:
        scores = batch.signals @ values
        best = batch.best_of_documents(scores)
        total, slope = batch.softmax_loss(scores[best], best)
        return total, slope @ batch.signals[best]

    return _minimised(loss, slice(len(Match._fields)), start, prior, shrink)


def fit_walk(seen: Sequence[Examples], start: Weights, prior: Weights, shrink: float | Array) -> Weights:
    batch = _Batch([choice for each in seen for choice in each.walk])
    everything, targets = np.arange(len(batch.gold)), batch.targets

    def loss(values: Array) -> tuple[float, Array]:
        unlinked, linked = batch.signals @ values[:_DIRECT], batch.steps @ values[_DIRECT:]
        best = np.full(len(unlinked), -np.inf)
        np.maximum.at(best, targets, linked)
        odds = np.logaddexp(unlinked, best)
        total, slope = batch.softmax_loss(odds, everything)
        total += _CALIBRATION * batch.weights @ (np.logaddexp(0, odds) - batch.gold * odds)
        slope += _CALIBRATION * batch.weights * (expit(odds) - batch.gold)
        wins = np.flatnonzero(linked == best[targets])
        winners = targets[wins]
        by_link = (slope * np.exp(best - odds))[winners] / np.bincount(winners)[winners]
        by_match = slope * np.exp(unlinked - odds)
        return total, np.concatenate([by_match @ batch.signals, by_link @ batch.steps[wins]])

    return _minimised(loss, slice(len(Match._fields), None), start, prior, shrink)


class _Batch:
    """Many choices, end to end."""

    def __init__(self, choices: Sequence[Choice]) -> None:
        sizes = np.array([len(choice.gold) for choice in choices])
        starts = sizes.cumsum() - sizes
        self._choices = np.repeat(np.arange(len(choices)), sizes)
        self.signals = np.concatenate([choice.signals for choice in choices])
        self.steps = np.concatenate([choice.steps for choice in choices])
        self.gold = np.concatenate([choice.gold for choice in choices])
        self.weights = np.array([choice.weight for choice in choices])[self._choices]
        self.targets = np.concatenate([c.targets + start for c, start in zip(choices, starts, strict=True)])
        self._documents = np.concatenate([c.documents for c in choices]) + starts[self._choices]

    def best_of_documents(self, scores: Array) -> Array:
        best, rows = np.full(len(scores), -np.inf), np.full(len(scores), -1)
        np.maximum.at(best, self._documents, scores)
        wins = np.flatnonzero(scores == best[self._documents])
        rows[self._documents[wins]] = wins
        return rows[rows >= 0]

    def softmax_loss(self, scores: Array, rows: Array) -> tuple[float, Array]:
        """Of each gold candidate against all the wrong ones of its choice; and its slope by `scores`."""
        choices, gold = self._choices[rows], self.gold[rows]
        peaks = np.full(choices[-1] + 1, -np.inf)
        np.maximum.at(peaks, choices, scores)
        odds = np.exp(np.maximum(scores - peaks[choices], -60))
        wrong = np.bincount(choices, odds * ~gold)[choices] + 1e-30
        counts = gold * self.weights[rows] / np.maximum(np.bincount(choices, gold), 1)[choices]
        missed = counts * wrong / (odds + wrong)
        slope = np.where(gold, -missed, odds / wrong * np.bincount(choices, missed)[choices])
        return float(counts @ np.log1p(wrong / odds)), slope


def _minimised(
    loss: Callable[[Array], tuple[float, Array]], part: slice, start: Weights, prior: Weights, shrink: Any
) -> Weights:
    values = start.to_array()
    centre, precision = prior.to_array()[part], np.broadcast_to(shrink, values.shape)[part]

    def penalised(own: Array) -> tuple[float, Array]:
        total, gradient = loss(own)
        return total + precision @ (own - centre) ** 2 / 2, gradient + precision * (own - centre)

    options = {"maxiter": 100, "ftol": 1e-6}
    values[part] = minimize(penalised, values[part], jac=True, method="L-BFGS-B", options=options).x
    return Weights.from_array(values.round(3))


def _matrix(signals: Sequence[Any]) -> Array:
    return np.column_stack(np.broadcast_arrays(*signals))
