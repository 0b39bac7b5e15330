"""Products of vectors rounded to bytes, at four times float32's rate on processors with AVX-512 VNNI.

The rounding error has a known bound, so these products only rule pairs out and never decide a rank.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints

Bytes = NDArray[np.int8]

# One step of the kernel fills 24 of the 32 vector registers with sums: 6 rows by 4 registers of 16 columns.
ROWS, COLUMNS, _LANES = 6, 64, 16
_FLOAT32_SLACK = 1e-5  # covers the float32 arithmetic around the exact integer products


@cache
def supported() -> bool:
    return "+avx512vnni" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


class ByteProducts:
    """All products of some `left` and `right` rows, a tile at a time, with the terms that bound their scores.

    Rows are rounded after taking away their common centre c, which leaves less to round:
    x·y = (x-c)·(y-c) + (x·c - c·c/2) + (y·c - c·c/2).
    """

    def __init__(self, vectors: Floats, left: Ints, right: Ints) -> None:
        centre = vectors[right[:: len(right) // 64 + 1]].mean(axis=0)
        left_bytes, self.left_terms, left_error, left_norm = _rounded(vectors, left, centre, ROWS)
        right_bytes, self.right_terms, right_error, right_norm = _rounded(vectors, right, centre, COLUMNS)
        # Cauchy-Schwarz, on the rounding error of each side in turn.
        self.left_terms[:, 1] += left_error * right_norm + _FLOAT32_SLACK
        self.right_terms[:, 1] += right_error * (left_norm + left_error.max())

        # The instruction takes unsigned bytes on the left, so each sum starts by undoing a shift of 128.
        left_bytes ^= np.int8(-128)
        self._left = left_bytes.view(np.int32)
        self._starts = -128 * right_bytes.sum(axis=1, dtype=np.int32)
        panels = right_bytes.view(np.int32).reshape(-1, COLUMNS, self._left.shape[1])
        self._right = _aligned((len(panels), panels.shape[2], COLUMNS), np.int32)
        self._right[:] = panels.transpose(0, 2, 1)

    def tile(self, rows: slice, columns: slice, out: Floats) -> None:
        """The slices start at multiples of `ROWS` and `COLUMNS`, and `out` has room for whole ones."""
        panels = self._right[columns.start // COLUMNS : columns.stop // COLUMNS]
        _multiply(self._left[rows], panels, self._starts[columns], out)


def _aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _rounded(
    vectors: Floats, rows: Ints, centre: Floats, multiple: int
) -> tuple[Bytes, Floats, Floats, float]:
    """The rows' bytes, padded with zeros; their terms; their rounding errors; the longest row's length."""
    rounded = np.zeros((-(-len(rows) // multiple) * multiple, -(-len(centre) // 4) * 4), np.int8)
    terms, errors = np.empty((len(rows), 2), np.float32), np.empty(len(rows), np.float32)
    return rounded, terms, errors, _round(vectors, rows, centre, rounded, terms, errors)


@njit(cache=True, nogil=True, fastmath=True)
def _round(vectors: Floats, rows: Ints, centre: Floats, out: Bytes, terms: Floats, errors: Floats) -> float:
    longest, rest = 0.0, np.empty_like(centre)
    bits = rest.view(np.int32)
    for i in range(len(rows)):
        row, offset, length = rows[i], 0.0, np.float32(0)
        for at in range(len(centre)):
            rest[at] = vectors[row, at] - centre[at]
            offset += np.float64(centre[at]) * (vectors[row, at] - np.float32(0.5) * centre[at])
            length += rest[at] * rest[at]
        peak = np.int32(0)  # magnitudes sort as their bits do, and an integer maximum vectorises
        for at in range(len(centre)):
            peak = max(peak, np.int32(bits[at] & 0x7FFFFFFF))
        scale = max(np.int32(peak).view(np.float32), np.float32(1e-9)) / np.float32(127)
        error = np.float32(0)
        for at in range(len(centre)):
            level = np.rint(rest[at] / scale)
            out[i, at] = np.int32(level)
            error += (rest[at] - level * scale) * (rest[at] - level * scale)
        terms[i, 0], terms[i, 1], errors[i] = scale, offset, np.sqrt(error)
        longest = max(longest, np.sqrt(length))
    return longest


@njit(cache=True, nogil=True)
def _multiply(
    left: NDArray[np.int32], panels: NDArray[np.int32], starts: NDArray[np.int32], out: Floats
) -> None:
    for panel in range(len(panels)):
        for row in range(0, len(left), ROWS):
            _step(left, panels, starts, out, row, panel)  # type: ignore[call-arg]


@intrinsic
def _step(_: Any, left: Any, panels: Any, starts: Any, out: Any, row: Any, panel: Any) -> Any:
    """`ROWS` by `COLUMNS` products. Written as LLVM code because no loop compiles to `vpdpbusd` reliably."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, panels, starts, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:4], values, strict=False)
        )
        row, panel = values[4:]
        quads, stride = builder.extract_value(left.shape, 1), builder.extract_value(out.shape, 1)
        integers, floats = ir.VectorType(ir.IntType(32), _LANES), ir.VectorType(ir.FloatType(), _LANES)
        kind = ir.FunctionType(integers, [integers] * 3)
        dot = builder.module.declare_intrinsic("llvm.x86.avx512.vpdpbusd.512", fnty=kind)
        first_lane, number = ir.Constant(integers, None), row.type

        def address(array: Any, line: Any, length: Any, place: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(line, length), place)])

        def load(array: Any, line: Any, column: int) -> Any:
            pointer = address(array, line, number(COLUMNS), number(column))
            return builder.load(builder.bitcast(pointer, integers.as_pointer()), align=4)

        rows, columns = [builder.add(row, number(i)) for i in range(ROWS)], range(0, COLUMNS, _LANES)
        variable: Any = cgutils.alloca_once_value
        sums = [[variable(builder, load(starts, panel, c)) for c in columns] for _ in rows]
        with cgutils.for_range(builder, quads) as loop:
            right = [load(panels, builder.add(builder.mul(panel, quads), loop.index), c) for c in columns]
            for line, totals in zip(rows, sums, strict=True):
                quad = builder.load(address(left, line, quads, loop.index))
                single = builder.insert_element(first_lane, quad, number(0))
                spread = builder.shuffle_vector(single, single, first_lane)
                for total, factor in zip(totals, right, strict=True):
                    builder.store(builder.call(dot, [builder.load(total), spread, factor]), total)
        for line, totals in zip(rows, sums, strict=True):
            for total, column in zip(totals, columns, strict=True):
                place = builder.add(builder.mul(panel, number(COLUMNS)), number(column))
                pointer = builder.bitcast(address(out, line, stride, place), floats.as_pointer())
                builder.store(builder.sitofp(builder.load(total), floats), pointer, align=4)

    return types.void(left, panels, starts, out, types.intp, types.intp), generate
