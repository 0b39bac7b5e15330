"""Results before they are read: lazy streams of refs, best first, whose order never depends on k."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from psirag_ops.search.hits import Link
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import Ranking

_FIRST_DEPTH = 40


class Result(NamedTuple):
    ref: int
    score: float
    via: str
    link: Link | None = None
    node: Node | None = None
    """If it has been read already."""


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
    seen, ceiling = set[int](), float("inf")
    for result in found:
        if result.ref not in seen:
            seen.add(result.ref)
            ceiling = min(ceiling, result.score)
            yield result if result.score == ceiling else result._replace(score=ceiling)
