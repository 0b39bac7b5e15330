"""From a tree of numbered nodes to TREE rows, whose ids hash what is beneath them."""

from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from psirag_ops.keys import digest
from psirag_ops.pairs.score import Hashes
from psirag_ops.tables import TREE
from psirag_ops.tree.grow import Tree


class NodeRows:
    """Collects nodes under numbers: first the leaves, then inner nodes as they are added.

    Its lists are made at first use, so that they do not add to the memory that shaping the tree takes.
    """

    def __init__(self, leaves: pa.Table) -> None:
        self._leaves = leaves.select(["id", "partition"])
        self.children: list[list[str]] = []
        """Of the inner nodes only."""

    @cached_property
    def ids(self) -> list[str]:
        return list(self._leaves["id"].to_pylist())

    @cached_property
    def partitions(self) -> list[str]:
        return list(self._leaves["partition"].to_pylist())

    @cached_property
    def layers(self) -> list[int]:
        return [0] * len(self._leaves)

    def add(self, children: list[int]) -> int:
        ids, partition = [self.ids[child] for child in children], self.partitions[children[0]]
        self.ids.append(digest(partition, *ids))
        self.partitions.append(partition)
        self.layers.append(1 + max([self.layers[child] for child in children]))
        self.children.append(ids)
        return len(self.ids) - 1

    def add_tree(self, tree: Tree, leaves: list[int], keys: Hashes) -> list[int]:
        """Add a tree over the nodes `leaves`, and return its roots.

        The tree's nodes are sorted by layer. Children and roots stand in the order of the least key beneath.
        """
        least = np.full(len(tree.parents), np.iinfo(np.uint64).max, np.uint64)
        least[: len(keys)] = keys
        for layer in range(tree.layers.max(initial=0)):
            nodes = np.flatnonzero((tree.layers == layer) & (tree.parents >= 0))
            np.minimum.at(least, tree.parents[nodes], least[nodes])
        order = np.lexsort((least, tree.parents))
        starts = np.searchsorted(tree.parents[order], np.arange(len(keys), len(order) + 1)).tolist()
        numbers = np.append(leaves, len(self.ids) + np.arange(len(order) - len(keys))).astype(np.int64)
        members: list[int] = numbers[order].tolist()
        for start, end in pairwise(starts):
            self.add(members[start:end])
        return members[: starts[0]]

    def table(self) -> pa.Table:
        inner = slice(len(self.ids) - len(self.children), None)
        table = pa.table(
            [self.ids[inner], self.layers[inner], self.partitions[inner], self.children], TREE.names
        )
        return table.cast(TREE).sort_by([("layer", "ascending"), ("id", "ascending")])
