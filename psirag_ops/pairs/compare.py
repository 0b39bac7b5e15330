"""The one task that finds neighbours, on any engine: compare these rows with those."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import Floats, Ints
from psirag_ops.embed.devices import cuda_gpu
from psirag_ops.engine.protocol import Rows
from psirag_ops.pairs import int8
from psirag_ops.pairs.kernels import admit, merge
from psirag_ops.pairs.neighbours import Neighbours
from psirag_ops.pairs.score import Scores, window

Block = tuple[Ints, Ints]
"""Every pair of a left and a right row. One array on both sides means the pairs within it."""

_TILE_ROWS, _TILE_COLUMNS = 384, 384  # a tile and its operands stay in a core's cache
_WORTH_A_GPU = 2**24  # pairs; a core compares fewer in less time than they take to send
_WASTE_LIMIT = 0.05  # the share of pairs scored in vain at which bytes are slower than float32


@dataclass(frozen=True)
class Comparison:
    matrix: Rows
    rows: Ints
    """The matrix's rows that it uses, ascending. The other fields and the result count within these."""
    blocks: Sequence[Block]
    groups: Ints
    """Rows of one group are not paired."""
    floors: Scores
    length: int


def compare(task: Comparison) -> pa.Table:
    """For each row, its best `length` pairs that reach its floor."""
    lists = Neighbours.above(task.floors, task.length)
    for left, right in task.blocks:
        if len(left) * len(right) >= _WORTH_A_GPU and (device := cuda_gpu()):
            _on_device(device, task, left, right, lists)
        else:
            _on_cpu(task, left, right, lists)
    return lists.pairs().to_table()


class FloatProducts:
    """Like `int8.ByteProducts`, by BLAS."""

    def __init__(self, vectors: Floats, left: Ints, right: Ints) -> None:
        self._left, self._right = vectors[left], vectors[right]
        # The two offsets cover twice the worst rounding of a float32 dot product, in any order of summation.
        terms = np.array([1, (vectors.shape[1] + 4) * 2.0**-24], np.float32)
        self.left_terms, self.right_terms = np.tile(terms, (len(left), 1)), np.tile(terms, (len(right), 1))

    def tile(self, rows: slice, columns: slice, out: Floats) -> None:
        left, right = self._left[rows], self._right[columns]
        np.matmul(left, right.T, out=out[: len(left), : len(right)])


def _on_device(device: str, task: Comparison, left: Ints, right: Ints, lists: Neighbours) -> None:
    from psirag_ops.pairs.device import offers

    for pairs in offers(device, window(task.matrix, task.rows), task.rows, left, right, task.groups, lists):
        merge(lists.others, lists.scores, *pairs)


def _on_cpu(task: Comparison, left: Ints, right: Ints, lists: Neighbours) -> None:
    vectors = window(task.matrix, task.rows)
    operands = vectors, task.rows[left], task.rows[right]
    products = (int8.ByteProducts if int8.supported() else FloatProducts)(*operands)
    tile = np.empty((_TILE_ROWS, _TILE_COLUMNS), np.float32)
    allowance = 4.0 * tile.size  # floors start low, so the first tiles always waste some
    for top in range(0, len(left), _TILE_ROWS):
        rows = slice(top, top + _TILE_ROWS)
        for start in range(top if left is right else 0, len(right), _TILE_COLUMNS):
            columns = slice(start, start + _TILE_COLUMNS)
            products.tile(rows, columns, tile)
            wasted = admit(
                tile,
                products.left_terms[rows],
                products.right_terms[columns],
                left[rows],
                right[columns],
                left is right and start == top,
                task.groups,
                vectors,
                task.rows,
                lists.others,
                lists.scores,
            )
            allowance += _WASTE_LIMIT * tile.size - wasted
            if allowance < 0 and isinstance(products, int8.ByteProducts):
                products = FloatProducts(*operands)  # bytes cannot tell near-copies apart
