"""Results before they are read: lazy streams of refs, best first, whose order never depends on k."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from psirag_ops.arrays import Floats, Ints
from psirag_ops.search.hits import Link
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import Ranking

VECTORS, KEYWORDS, NAMED = "vector search", "keywords", "named in the question"
_FIRST_DEPTH = 40


class Result(NamedTuple):
    ref: int
    score: float
    via: str
    link: Link | None = None
    node: Node | None = None
    """If it has been read already."""
    pinned: bool = False
    """It ranks for a reason that its text does not show, so a reranker leaves it where it is."""


def best(refs: Ints, scores: Floats, k: int | None = None) -> Ranking:
    order = np.lexsort((refs, -scores))[:k]
    return Ranking(refs[order], scores[order])


def results(ranking: Ranking, via: str) -> Iterator[Result]:
    for ref, score in zip(ranking.refs.tolist(), ranking.scores.tolist(), strict=True):
        yield Result(ref, score, via)


def deepening(rank: Callable[[int], Ranking], via: str) -> Iterator[Result]:
    """All of a ranking, asked for at fixed depths, since an approximate one changes with its depth."""
    depth = _FIRST_DEPTH
    while True:
        ranking = rank(depth)
        yield from results(ranking, via)
        if len(ranking.refs) < depth:
            return
        depth *= 5


def in_order(found: Iterable[Result]) -> Iterator[Result]:
    """Streams joined end to end, as one: each node once, and no score above the one before it."""
    seen, ceiling = set[int](), math.inf
    for result in found:
        if result.ref not in seen:
            seen.add(result.ref)
            ceiling = result.score if result.score <= ceiling else math.nextafter(ceiling, -math.inf)
            yield result._replace(score=ceiling)
