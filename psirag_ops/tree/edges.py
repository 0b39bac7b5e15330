"""A finished tree as a sparse matrix, for whatever is worked out from the leaves up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from psirag_ops.arrays import Floats, Ints, Mask, list_rows, prefixes, rows_of
from psirag_ops.keys import mixed


@dataclass(frozen=True)
class Edges:
    """A node's row is that of its leaf, or its row in the TREE table counted on from the leaves."""

    ids: Ints
    """The prefix of each node's id."""
    heights: Ints
    """The layer of each inner node. They ascend."""
    children: sparse.csr_array
    """From each inner node to the rows of its children, in the tree's own order."""

    @classmethod
    def of(cls, leaf_ids: pa.ChunkedArray, tree: pa.Table) -> "Edges":
        ids, (children, parents) = (
            np.append(prefixes(leaf_ids), prefixes(tree["id"])),
            list_rows(tree["children"]),
        )
        starts = parents.searchsorted(np.arange(len(tree) + 1))
        parts = np.ones(len(parents), np.float32), rows_of(prefixes(children), ids), starts
        return cls(ids, tree["layer"].to_numpy(), sparse.csr_array(parts, (len(tree), len(ids))))

    @property
    def leaves(self) -> int:
        return len(self.ids) - len(self.heights)

    @cached_property
    def roots(self) -> Mask:
        return np.asarray(np.bincount(self.children.indices, minlength=len(self.ids)) == 0)

    def layers(self, inner: Ints | None = None) -> list[Ints]:
        """Inner nodes, all or those given in ascending order, a layer at a time from the bottom."""
        inner = np.arange(len(self.heights)) if inner is None else inner
        return np.split(inner, np.flatnonzero(np.diff(self.heights[inner])) + 1) if len(inner) else []

    def hashed(self, of_leaves: Ints) -> Ints:
        """For every node, a hash of its id and its children's hashes: a Merkle tree."""
        hashes = np.append(of_leaves, self.ids[self.leaves :])
        for layer in self.layers():
            children, rows = self.children[layer], layer + self.leaves
            hashes[rows] = mixed(
                hashes[rows], np.add.reduceat(hashes[children.indices], children.indptr[:-1])
            )
        return hashes

    def beneath(self) -> sparse.csr_array:
        """From each inner node to the distinct leaves beneath it, ascending."""
        reached = sparse.eye_array(self.leaves, dtype=bool, format="csr")
        for layer in self.layers():
            above = self.children[layer][:, : reached.shape[0]].astype(bool) @ reached
            reached = sparse.vstack([reached, above], format="csr")
        reached.sort_indices()
        return reached[self.leaves :]

    def sums(self, inner: Ints, below: Floats, rows: Ints) -> Floats:
        """For each of `inner`, the sum of `below[rows[child]]` over its children whose row is not -1."""
        children = self.children[inner]
        own = rows[children.indices]
        parts = children.data[own >= 0], own[own >= 0], np.append(0, np.cumsum(own >= 0))[children.indptr]
        return np.asarray(sparse.csr_array(parts, (len(inner), len(below))) @ below)
