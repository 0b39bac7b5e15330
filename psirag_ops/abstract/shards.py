"""Divides the nodes to write among tasks, in whole subtrees, so that no task waits for another."""

import heapq

from psirag_ops.abstract.frontier import Frontier

_SUBTREES_PER_SHARD = 4  # finer evens out the shards, and leaves more for the one task at the top


def assign_shards(frontier: Frontier, most: int) -> dict[int, int]:
    """The shard of each unwritten node that is not left for the top. Shards count from 0, without gaps."""
    unwritten = frontier.unwritten()
    sizes: dict[int, int] = {}
    for node in unwritten:
        sizes[node] = 1 + sum(sizes.get(child, 0) for child in frontier.inner_children(node))
    largest = max(1, len(unwritten) // (most * _SUBTREES_PER_SHARD)) if most > 1 else len(unwritten)
    small = [node for node in unwritten if sizes[node] <= largest]
    covered = {child for node in small for child in frontier.inner_children(node)}
    roots = sorted((node for node in small if node not in covered), key=sizes.__getitem__, reverse=True)
    loads = [(0, shard) for shard in range(most)]
    shards = {}
    for root in roots:
        load, shards[root] = loads[0]
        heapq.heapreplace(loads, (load + sizes[root], shards[root]))
    for node in reversed(small):
        shards.update({child: shards[node] for child in frontier.inner_children(node) if child in sizes})
    return shards
