"""Array types, and conversions between Arrow and NumPy."""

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
