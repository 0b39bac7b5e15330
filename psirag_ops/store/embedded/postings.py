"""Lists of rows by key: for terms, links, tags, ids, readers and the tree's edges alike."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from psirag_ops.arrays import Ints, list_rows, spans
from psirag_ops.keys import hash63


class Postings(NamedTuple):
    keys: Ints
    """Sorted and distinct."""
    starts: Ints
    """Key `i` has `rows[starts[i] : starts[i + 1]]`, in ascending order."""
    rows: NDArray[np.int32]

    @classmethod
    def of(cls, keys: Ints, rows: Ints) -> "Postings":
        """From pairs of key and row."""
        order = np.argsort(keys)
        keys, entries = keys[order], rows[order].astype(np.int64, copy=False)
        del order
        new = np.diff(keys, prepend=-1) != 0
        keys = keys[new]
        # Two quick sorts take half the time of a stable one. This one is by the key's rank, then the row.
        entries |= new.cumsum() << 32
        entries.sort()
        return cls(keys, np.append(np.flatnonzero(new), len(new)), entries.astype(np.int32))

    @classmethod
    def of_lists(cls, lists: pa.ChunkedArray) -> "Postings":
        """From a list of keys for each row."""
        keys, rows = list_rows(lists)
        return cls.of(keys.to_numpy(), rows)

    def spans(self, keys: Iterable[int]) -> dict[int, slice]:
        """For those of `keys` that are here, where their rows are."""
        places = self._places(keys)
        slices = map(slice, self.starts[places].tolist(), self.starts[places + 1].tolist())
        return dict(zip(self.keys[places].tolist(), slices, strict=True))

    def union(self, keys: Iterable[int]) -> Ints:
        """The rows of all `keys`, with repeats."""
        places = self._places(keys)
        starts = self.starts[places]
        rows: Ints = self.rows[spans(starts, self.starts[places + 1] - starts)].astype(np.int64)
        return rows

    def _places(self, keys: Iterable[int]) -> Ints:
        wanted = np.sort(np.fromiter(keys if len(self.keys) else (), np.int64))
        places = self.keys[:-1].searchsorted(wanted)
        found: Ints = places[self.keys[places] == wanted]
        return found


def hashed(texts: pa.Array | pa.ChunkedArray) -> Ints:
    return np.fromiter(map(hash63, texts.to_pylist()), np.int64, len(texts))
