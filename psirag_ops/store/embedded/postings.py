"""Lists of rows by key: for terms, links, tags, ids, readers and the tree's edges alike."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from psirag_ops.arrays import Ints
from psirag_ops.keys import hash63

K1, B = 1.2, 0.75
_BATCH = 20_000  # texts whose words are in memory at once


class Postings(NamedTuple):
    keys: Ints
    """Sorted and distinct."""
    starts: Ints
    """Key `i` has `rows[starts[i] : starts[i + 1]]`, in ascending order."""
    rows: NDArray[np.int32]

    @classmethod
    def of(cls, keys: Ints, rows: Ints) -> "Postings":
        """From pairs of key and row, with the rows ascending."""
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        return cls(keys[firsts], np.append(firsts, len(keys)), rows[order].astype(np.int32))

    def spans(self, keys: Iterable[int]) -> dict[int, slice]:
        """For those of `keys` that are here, where their rows are."""
        places = self._places(keys)
        spans = map(slice, self.starts[places].tolist(), self.starts[places + 1].tolist())
        return dict(zip(self.keys[places].tolist(), spans, strict=True))

    def union(self, keys: Iterable[int]) -> Ints:
        """The rows of all `keys`, with repeats."""
        places = self._places(keys)
        starts = self.starts[places]
        lengths = self.starts[places + 1] - starts
        spread = np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
        rows: Ints = self.rows[spread].astype(np.int64)
        return rows

    def _places(self, keys: Iterable[int]) -> Ints:
        wanted = np.sort(np.fromiter(keys if len(self.keys) else (), np.int64))
        places = self.keys[:-1].searchsorted(wanted)
        found: Ints = places[self.keys[places] == wanted]
        return found


def hashed(texts: pa.Array | pa.ChunkedArray) -> Ints:
    return np.fromiter(map(hash63, texts.to_pylist()), np.int64, len(texts))


def bm25_postings(terms: pa.ChunkedArray) -> tuple[Postings, NDArray[np.float32]]:
    """Each term's rows, and beside each row the term's whole BM25 score there, so a query only adds."""
    import pyarrow.compute as pc
    from scipy import sparse

    blocks, vocabularies = [], []
    for start in range(0, len(terms), _BATCH):
        split = pc.split_pattern(terms.slice(start, _BATCH).combine_chunks(), " ")
        words = split.flatten().dictionary_encode()
        counts = sparse.csr_array(
            (
                np.ones(len(words), np.float32),
                words.indices.to_numpy().copy(),
                split.offsets.to_numpy().copy(),
            ),
            shape=(len(split), len(words.dictionary)),
        )
        blocks.append(counts.tocsc())
        blocks[-1].sum_duplicates()
        vocabularies.append(hashed(words.dictionary))
    if not blocks:
        return Postings.of(np.empty(0, np.int64), np.empty(0, np.int64)), np.empty(0, np.float32)

    keys = np.unique(np.concatenate(vocabularies))
    for number, vocabulary in enumerate(vocabularies):
        block = blocks[number].tocsr()
        columns = np.searchsorted(keys, vocabulary).astype(np.int32)[block.indices]
        blocks[number] = sparse.csr_array((block.data, columns, block.indptr), (block.shape[0], len(keys)))
    counts = sparse.vstack(blocks, format="csr")
    del blocks
    lengths = counts.sum(axis=1)
    counts = counts.tocsc()
    holders = np.diff(counts.indptr)
    rarity = np.log1p((len(terms) - holders + 0.5) / (holders + 0.5)).astype(np.float32)
    weights = (K1 * (1 - B + B * lengths / lengths.mean())).astype(np.float32)[counts.indices]
    weights += counts.data
    np.divide(counts.data, weights, out=weights)
    weights *= np.repeat(rarity, holders)
    return Postings(
        keys, counts.indptr.astype(np.int64), counts.indices.astype(np.int32, copy=False)
    ), weights
