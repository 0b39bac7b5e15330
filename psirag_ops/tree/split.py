"""Dividing one node's children into parts that fit, by cutting the weakest edges between them.

Where a cut falls depends on the edge that it cuts and hardly on the rest, so a child that comes or
goes changes its own part and seldom another. Equal parts would all shift.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import depth_first_order

from psirag_ops.arrays import Floats, Ints
from psirag_ops.engine.local import LocalEngine
from psirag_ops.pairs.forest import spanning_pairs
from psirag_ops.pairs.score import Hashes, Pairs, Scores

_LEAST_LOAD = 0.2  # no cut leaves less of a full node than this on either side
_HUB_ROUNDS = 6
_MUTED = 2.0**-8  # a vector this short is nobody's best partner, and still has its own


@dataclass(frozen=True)
class Limits:
    """What one node may hold. Any one child must fit, and any two abstracts."""

    children: int
    tokens: float = np.inf
    abstract_tokens: int = 0

    def load(self, children: Any, tokens: Any) -> NDArray[np.float64]:
        """1 is a full node."""
        load: NDArray[np.float64] = np.maximum(children / self.children, tokens / self.tokens)
        return load


@dataclass(frozen=True)
class _Edges:
    """A tree over children in depth-first order, so that each child's branch is a run of places."""

    ends: Ints
    scores: Scores
    """Of each child's edge to the one that it hangs from."""

    @classmethod
    def chain(cls, scores: Scores) -> "_Edges":
        return cls(np.full(len(scores), len(scores)), scores)


def split_in_order(vectors: Floats, tokens: Ints, limits: Limits) -> list[Ints]:
    """Runs of consecutive children, which break where neighbours differ most."""
    similarity = (vectors[:-1] * vectors[1:]).sum(axis=1, dtype=np.float64)
    return _cut_chain(np.append(np.inf, similarity), tokens, limits)


def split_by_similarity(vectors: Floats, keys: Hashes, tokens: Ints, limits: Limits) -> list[Ints]:
    """Connected parts of the children's own spanning tree. The children come sorted by key.

    A hub and its spokes have no edge worth cutting. So hubs are muted, which links the spokes to each other.
    If new ones keep turning up, as among copies, no child is more like one than another, and keys decide.
    """
    count, vectors = len(vectors), vectors.copy()
    for _ in range(_HUB_ROUNDS):
        pairs = spanning_pairs(vectors, np.zeros(count, np.int64), LocalEngine())
        order, edges = _depth_first(pairs, count)
        parts = [np.sort(order[places]) for places in _cut(edges, tokens[order], limits)]
        stars = [part for part in parts if limits.load(len(part), tokens[part].sum()) > 1]
        if not stars:
            return parts
        degrees = np.bincount(np.append(pairs.first, pairs.second))
        vectors[[star[degrees[star].argmax()] for star in stars]] *= _MUTED
    chance = (keys & np.uint64(0xFFFFFFFF)).astype(np.float64)
    return [part[run] for part in parts for run in _cut_chain(chance[part], tokens[part], limits)]


def _depth_first(pairs: Pairs, count: int) -> tuple[Ints, _Edges]:
    graph = coo_array((np.ones(count - 1), (pairs.first, pairs.second)), (count, count))
    order, above = depth_first_order(graph, 0, directed=False)
    scores = np.full(count, np.inf)
    scores[np.where(above[pairs.first] == pairs.second, pairs.first, pairs.second)] = pairs.scores
    sizes, hangs_from = [1] * count, above.tolist()
    for child in order[:0:-1].tolist():
        sizes[hangs_from[child]] += sizes[child]
    return order.astype(np.int64), _Edges(np.arange(count) + np.array(sizes)[order], scores[order])


def _cut_chain(scores: Scores, tokens: Ints, limits: Limits) -> list[Ints]:
    """Parts that all fit. A child stands alone only where no cut leaves two on each side."""
    parts = []
    for run in _cut(_Edges.chain(scores), tokens, limits):
        fitting = _cut(_Edges.chain(scores[run]), tokens[run], limits, at_any_price=True)
        parts += [run[places] for places in fitting]
    return parts


def _cut(edges: _Edges, tokens: Ints, limits: Limits, *, at_any_price: bool = False) -> list[Ints]:
    """Cut each part that does not fit at its weakest edge with enough on both sides, while it has one."""
    parts, waiting = [], [np.arange(len(tokens))]
    while waiting:
        part = waiting.pop()
        before = np.append(0, np.cumsum(tokens[part]))
        if limits.load(len(part), before[-1]) <= 1:
            parts.append(part)
            continue
        ends = np.searchsorted(part, edges.ends[part])
        count, weight = ends - np.arange(len(part)), before[ends] - before[:-1]
        fewer = np.minimum(count, len(part) - count)
        lighter = np.minimum(limits.load(count, weight), limits.load(len(part) - count, before[-1] - weight))
        allowed = np.flatnonzero(
            fewer == fewer.max() if at_any_price else (fewer > 1) & (lighter >= _LEAST_LOAD)
        )
        if not len(allowed):
            parts.append(part)
            continue
        cut = allowed[edges.scores[part[allowed]].argmin()]
        waiting += [part[cut : ends[cut]], np.concatenate([part[:cut], part[ends[cut] :]])]
    return parts
