"""From neighbour lists to the spanning tree, by Borůvka's algorithm: every part takes its best way out."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from psirag_ops.arrays import Ints, Mask
from psirag_ops.pairs.kernels import best_exits
from psirag_ops.pairs.neighbours import Neighbours
from psirag_ops.pairs.score import Pairs, Scores
from psirag_ops.pairs.space import Space

_SCOUTS = 4


def span(space: Space, lists: Neighbours, *, exact: bool) -> Pairs:
    """Uses up `lists`. If `exact`, they must come from comparing all pairs, and the tree is the maximum one.

    A pair that is in no list scores at most its rows' floors. So a part's best listed exit is its best
    of all unless one of its floors reaches that score, and only such rows need another look.
    """
    count = len(space)
    parts, found = np.arange(count), list[Pairs]()
    looked = np.zeros(count, bool)  # since parts last grew, so that their best exit is listed
    while (sizes := np.bincount(parts)).size > 1:
        best, exits = np.full(len(sizes), -np.inf), np.full(len(sizes), -1)
        best_exits(lists.others, lists.scores, parts, best, exits)
        doubts = ~looked & (lists.floors >= best[parts] if exact else exits[parts] < 0)
        settled = (np.bincount(parts, doubts) == 0) & (exits >= 0)
        if settled.any():
            pairs, first = np.unique(exits[settled], return_index=True)
            low, high = np.divmod(pairs, count)
            found.append(Pairs(low, high, best[settled][first]))
            joins = coo_array((np.ones(len(pairs), bool), (parts[low], parts[high])), (len(sizes),) * 2)
            parts = connected_components(joins, directed=False)[1].astype(np.int64)[parts]
            looked[:] = False
        else:
            doubts &= parts != np.bincount(parts, doubts).argmax()  # the others' exits will reach it
            _look_outside(space, lists, parts, doubts if exact else _scouts(parts, doubts, lists.floors))
            looked |= doubts
    return Pairs.join(found)


def _look_outside(space: Space, lists: Neighbours, parts: Ints, chosen: Mask) -> None:
    """Refill the chosen rows' lists from outside their parts. Parts only grow, so the floors stay true."""
    rows = np.flatnonzero(chosen)
    blank = Neighbours.unknown(1, lists.others.shape[1])
    lists.others[rows], lists.scores[rows] = blank.others, blank.scores
    space.sweep(lists, space.across(rows, np.arange(len(space))), groups=parts, only=chosen)


def _scouts(parts: Ints, stranded: Mask, floors: Scores) -> Mask:
    """A few rows of each part that no list leads out of: those at its rim, where neighbours are farthest."""
    rows = np.flatnonzero(stranded)
    rows = rows[np.lexsort((floors[rows], parts[rows]))]
    rank = np.arange(len(rows)) - np.searchsorted(parts[rows], parts[rows])
    chosen = np.zeros(len(parts), bool)
    chosen[rows[rank < _SCOUTS]] = True
    return chosen
