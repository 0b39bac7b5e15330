"""The Ψ tree of a matrix of vectors, with no index around it."""

import numpy as np
from numpy.typing import ArrayLike

from psirag_ops.arrays import Floats
from psirag_ops.engine.local import LocalEngine
from psirag_ops.errors import InputError
from psirag_ops.pairs.forest import spanning_pairs
from psirag_ops.pairs.score import Hashes, row_hashes
from psirag_ops.tree.grow import Tree, grow
from psirag_ops.tree.rebalance import rebalance
from psirag_ops.tree.split import Limits

__all__ = ["Tree", "build_tree"]

_LENGTH_TOLERANCE = 0.02  # vectors that were normalised in bfloat16 pass
_ODD = np.uint64(0x9E3779B97F4A7C15)


def build_tree(vectors: ArrayLike, max_children: int | None = 40) -> Tree:
    """The exact tree over unit `vectors`, one a row; with `max_children=None`, not rebalanced.

    The rows' order changes nothing but the leaves' numbers. Raises `InputError` for other vectors.
    """
    if max_children is not None and max_children < 2:
        raise InputError(f"max_children is {max_children}; give 2 or more, or None for no rebalancing")
    matrix = _unit_rows(vectors)
    count, keys = len(matrix), _content_keys(matrix)
    order = np.argsort(keys)
    matrix = matrix[order]
    tree = grow(count, spanning_pairs(matrix, np.zeros(count, np.int64), LocalEngine()))
    if max_children is not None:
        tree = rebalance(tree, matrix, keys[order], np.zeros(count, np.int64), Limits(max_children))
    tree.parents[order] = tree.parents[:count].copy()
    return tree


def _unit_rows(vectors: ArrayLike) -> Floats:
    matrix = np.asarray(vectors, np.float32)
    if matrix.ndim != 2:
        raise InputError(f"vectors have the shape {matrix.shape}; give a matrix with one vector in each row")
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    if len(wrong := np.flatnonzero(~(np.abs(lengths - 1) <= _LENGTH_TOLERANCE))):
        raise InputError(
            f"row {wrong[0]} has length {lengths[wrong[0]]:.3g}; give finite vectors of length 1"
        )
    return matrix


def _content_keys(vectors: Floats) -> Hashes:
    """A key for each row from its vector alone. Copies are interchangeable, and each takes the next key."""
    hashes = row_hashes(vectors)
    order = np.argsort(hashes, kind="stable")
    copy_number = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    hashes[order] += copy_number.astype(np.uint64) * _ODD
    return hashes
