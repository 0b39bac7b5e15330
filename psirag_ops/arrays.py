"""Array types, and conversions between Arrow and NumPy."""

from binascii import unhexlify
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def to_column(matrix: NDArray[Any]) -> pa.Array:
    """One fixed-size list per row of `matrix`."""
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.reshape(-1)), matrix.shape[1])


def to_matrix(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """The inverse of `to_column`."""
    lists = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    matrix: NDArray[Any] = lists.flatten().to_numpy().reshape(len(lists), lists.type.list_size)
    return matrix


def list_rows(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Ints]:
    """The items of a column of lists, and the row that each is in."""
    import pyarrow.compute as pc

    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    return pc.list_flatten(column), np.repeat(np.arange(len(column)), lengths)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The ranges that begin at `starts` and have these `lengths`, one after another."""
    rows: Ints = np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    return rows


def rows_of(keys: Ints, among: Ints) -> Ints:
    """Where each of `keys` first stands in `among`, or -1."""
    import pyarrow.compute as pc

    return np.array(pc.index_in(pa.array(keys), pa.array(among)).fill_null(-1), np.int64)


def prefixes(digests: pa.Array | pa.ChunkedArray) -> Ints:
    """The first 63 bits of each `keys.digest`, which sort as the digests do and compare far more quickly."""
    parts = [np.empty(0, np.uint64)]
    for chunk in digests.chunks if isinstance(digests, pa.ChunkedArray) else [digests]:
        fixed = chunk.cast(pa.binary(32))
        digits = memoryview(fixed.buffers()[1] or b"")[32 * fixed.offset : 32 * (fixed.offset + len(fixed))]
        parts.append(np.frombuffer(unhexlify(digits), ">u8")[::2] >> 1)
    return np.concatenate(parts).view(np.int64)


def digests(keys: Ints) -> pa.Array:
    """Cache keys that have these `prefixes`."""
    return pa.array([f"{key:016x}" * 2 for key in (keys.astype(np.uint64) << 1).tolist()], pa.string())


def count_in(values: pa.ChunkedArray, among: pa.ChunkedArray) -> int:
    import pyarrow.compute as pc

    return int(pc.sum(pc.is_in(values, among), min_count=0).as_py())
