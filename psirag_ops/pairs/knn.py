"""The spanning tree of a large set: neighbour lists, fresh or carried over, and then Borůvka."""

import numpy as np

from psirag_ops.arrays import Ints
from psirag_ops.pairs.boruvka import span
from psirag_ops.pairs.cache import NeighbourCache
from psirag_ops.pairs.compare import Block
from psirag_ops.pairs.ivf import ivf_tasks
from psirag_ops.pairs.neighbours import EMPTY, Neighbours
from psirag_ops.pairs.score import Pairs
from psirag_ops.pairs.space import Space, pair_count
from psirag_ops.progress import Progress

_EXACT_LENGTH = 16  # long enough to settle all but one or two rows in a hundred
_ROUGH_LENGTH = 8  # these lists have nothing to prove
_RENEWED = 0.25  # with a larger share of new rows, little of the old tree would be left to protect


def span_by_neighbours(
    space: Space, progress: Progress, cache: NeighbourCache | None, *, exact: bool
) -> Pairs:
    everything, length = np.arange(len(space)), _EXACT_LENGTH if exact else _ROUGH_LENGTH
    cached = cache.load(space.rows, exact=exact) if cache else None
    lists, former = cached or (Neighbours.unknown(len(space), length), Pairs.join([]))
    new = np.flatnonzero(lists.others[:, 0] == EMPTY)
    if not exact and len(new) > _RENEWED * len(space):
        tasks = ivf_tasks(space)
    else:
        tasks = _among(space, new) + space.across(new, np.delete(everything, new))
    with progress.bar("pairs", sum(map(pair_count, tasks))) as advance:
        space.sweep(lists, tasks, advance)
    if cache:
        cache.save_lists(space.rows, lists, exact=exact)
    tree = span(space, lists, former, exact=exact)
    if cache:
        cache.save_tree(space.rows, tree, exact=exact)
    return tree.renumbered(space.rows)


def _among(space: Space, rows: Ints) -> list[list[Block]]:
    """Every pair of `rows` once, diagonal by diagonal, so that all floors rise early."""
    runs = space.runs(rows)
    return [[block] for gap in range(len(runs)) for block in zip(runs, runs[gap:], strict=False)]
