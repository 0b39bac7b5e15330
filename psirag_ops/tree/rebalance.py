"""Holding every node to its limits, from the leaves up, as a B-tree does."""

import numpy as np
from threadpoolctl import threadpool_limits

from psirag_ops.arrays import Floats, Ints
from psirag_ops.pairs.score import Hashes
from psirag_ops.pairs.vectors import add_runs, unit
from psirag_ops.tree.grow import Tree
from psirag_ops.tree.split import Limits, split_by_similarity, split_in_order


def rebalance(
    tree: Tree, vectors: Floats, keys: Hashes, tokens: Ints, limits: Limits, *, in_order: bool = False
) -> Tree:
    """Replace each node that holds too much by several siblings; a root that splits gets a new root.

    `vectors`, `keys` and `tokens` are the leaves'. A node's key is the least beneath it. With `in_order`,
    parts are runs of consecutive keys. Nodes come back sorted by layer.
    """
    with threadpool_limits(1, user_api="blas"):  # the products are small, so threads would only wait
        return _rebalance(tree, vectors, keys, tokens, limits, in_order)


def _rebalance(
    tree: Tree, vectors: Floats, keys: Hashes, tokens: Ints, limits: Limits, in_order: bool
) -> Tree:
    parents, layers = tree.parents.tolist(), tree.layers.tolist()
    nodes, sums, layer = np.arange(len(vectors)), vectors, 0
    while True:
        above = np.array(parents, np.int64)[nodes]
        held = _by_parent(above, keys)
        if not len(held):
            return _by_layer(np.array(parents, np.int64), np.array(layers, np.int64))
        layer += 1
        owners, starts, counts = np.unique(above[held], return_index=True, return_counts=True)
        full = limits.load(counts, np.add.reduceat(tokens[held], starts)) > 1
        for owner, start, count in zip(owners[full].tolist(), starts[full], counts[full], strict=True):
            children = held[start : start + count]
            if in_order:
                parts = split_in_order(unit(sums[children]), tokens[children], limits)
            else:
                parts = split_by_similarity(unit(sums[children]), keys[children], tokens[children], limits)
            if parents[owner] < 0:
                parents[owner] = len(parents)
                parents.append(-1)
                layers.append(layer + 1)
            for part in parts[1:]:
                above[children[part]] = len(parents)
                parents.append(parents[owner])
                layers.append(layer)
            for node, parent in zip(nodes[children].tolist(), above[children].tolist(), strict=True):
                parents[node] = parent

        held = _by_parent(above, keys)
        nodes, starts = np.unique(above[held], return_index=True)
        sums, keys = add_runs(sums, held, starts), keys[held[starts]]
        tokens = np.full(len(nodes), limits.abstract_tokens)


def _by_parent(parents: Ints, keys: Hashes) -> Ints:
    """The places of those that have a parent, sorted by it and then by key."""
    order = np.lexsort((keys, parents))
    return order[parents[order] >= 0]


def _by_layer(parents: Ints, layers: Ints) -> Tree:
    order = np.argsort(layers, kind="stable")
    return Tree(np.append(np.argsort(order), -1)[parents[order]], layers[order])
