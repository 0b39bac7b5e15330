"""From neighbour lists to the spanning tree, by Borůvka's algorithm: every part takes its best way out."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from psirag_ops.arrays import Ints, Mask
from psirag_ops.pairs.kernels import best_exits
from psirag_ops.pairs.neighbours import EMPTY, Neighbours
from psirag_ops.pairs.score import Pairs, Scores
from psirag_ops.pairs.space import Space

_SEEDS = 4


def span(space: Space, lists: Neighbours, former: Pairs, *, exact: bool) -> Pairs:
    """Uses up `lists`. If `exact`, they must come from comparing all pairs, and the tree is the maximum one.

    A pair that is in no list scores at most its rows' floors. So a part's best listed exit is its best
    of all unless one of its floors reaches that score, and only such rows need another look.

    `former` is what is left of an earlier tree. Two rows that it still connects have no better pair
    than those on the path between them, so rows of its largest piece need not look at each other.
    """
    count = len(space)
    parts, found = np.arange(count), list[Pairs]()
    pieces = _joined(count, former.first, former.second)
    core = pieces == np.bincount(pieces).argmax()
    kept = former.first, former.second.astype(np.int32)[:, None], former.scores[:, None]
    looked = np.zeros(count, bool)  # since parts last grew, so that their best exit is listed
    while (sizes := np.bincount(parts)).size > 1:
        best, exits = np.full(len(sizes), -np.inf), np.full(len(sizes), -1)
        best_exits(np.arange(count), lists.others, lists.scores, parts, best, exits)
        best_exits(*kept, parts, best, exits)
        doubts = ~looked & (lists.floors >= best[parts] if exact else exits[parts] < 0)
        settled = (np.bincount(parts, doubts) == 0) & (exits >= 0)
        if settled.any():
            pairs, first = np.unique(exits[settled], return_index=True)
            low, high = np.divmod(pairs, count)
            found.append(Pairs(low, high, best[settled][first]))
            parts = _joined(len(sizes), parts[low], parts[high])[parts]
            looked[:] = False
        else:
            doubts &= parts != np.bincount(parts, doubts).argmax()  # the others' exits will reach it
            _look_outside(space, lists, parts, core, doubts if exact else _seeds(parts, doubts, lists.floors))
            looked |= doubts
    return Pairs.join(found)


def _look_outside(space: Space, lists: Neighbours, parts: Ints, core: Mask, chosen: Mask) -> None:
    """Refill the chosen rows' lists from outside their parts. Parts only grow, so the floors stay true."""
    lists.others[chosen], lists.scores[chosen] = EMPTY, -np.inf
    tasks = space.across(np.flatnonzero(chosen & ~core), np.arange(len(space)))
    tasks += space.across(np.flatnonzero(chosen & core), np.flatnonzero(~core))
    space.sweep(lists, tasks, groups=parts, only=chosen)


def _joined(count: int, first: Ints, second: Ints) -> Ints:
    """Numbers the connected parts of `count` things, given the pairs that are linked."""
    links = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    numbers: Ints = connected_components(links, directed=False)[1].astype(np.int64)
    return numbers


def _seeds(parts: Ints, stranded: Mask, floors: Scores) -> Mask:
    """A few rows of each part that no list leads out of: those at its rim, where neighbours are farthest."""
    rows = np.flatnonzero(stranded)
    rows = rows[np.lexsort((floors[rows], parts[rows]))]
    rank = np.arange(len(rows)) - np.searchsorted(parts[rows], parts[rows])
    chosen = np.zeros(len(parts), bool)
    chosen[rows[rank < _SEEDS]] = True
    return chosen
