"""Merge and collapse: Ψ-RAG's rule for turning ranked pairs into a tree with all leaves at one depth."""

from dataclasses import dataclass

import numpy as np

from psirag_ops.arrays import Ints
from psirag_ops.pairs.score import Pairs


@dataclass(frozen=True)
class Tree:
    """One tree or several, as arrays over nodes. The leaves come first."""

    parents: Ints
    """A root has -1."""
    layers: Ints
    """Leaves are at 0, and every other node is one above its children."""


def grow(leaves: int, pairs: Pairs) -> Tree:
    """`pairs` are a spanning forest's, best first, so none of them lies within one tree."""
    parents, layers = [-1] * leaves, [0] * leaves
    for one, other in zip(pairs.first.tolist(), pairs.second.tolist(), strict=True):
        while parents[one] >= 0 and parents[other] >= 0:
            one, other = parents[one], parents[other]
        if parents[one] == parents[other]:  # both are roots, equally high: merge
            parents[one] = parents[other] = len(parents)
            parents.append(-1)
            layers.append(layers[one] + 1)
        else:  # collapse: the lower root joins the other's parent
            parents[one] = parents[other] = max(parents[one], parents[other])
    return Tree(np.array(parents, np.int64), np.array(layers, np.int64))
