"""BM25 from posting lists that hold each row's whole score for the term, so that a query only adds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints
from psirag_ops.keys import hash63
from psirag_ops.store.embedded.postings import Postings, hashed
from psirag_ops.store.protocol import BM25_B, BM25_K1

_BATCH = 20_000  # texts whose words are in memory at once


def idf(frequencies: Ints, texts: int) -> Floats:
    rarity: Floats = np.log1p((texts - frequencies + 0.5) / (frequencies + 0.5)).astype(np.float32)
    return rarity


class Bm25(NamedTuple):
    postings: Postings
    weights: Floats

    @classmethod
    def of(cls, texts: pa.ChunkedArray) -> "Bm25":
        """Each text is its terms, joined by spaces."""
        blocks = [_Block.of(texts.slice(start, _BATCH)) for start in range(0, len(texts), _BATCH)]
        keys = np.unique(np.concatenate([np.empty(0, np.int64), *(block.keys for block in blocks)]))
        places = [keys.searchsorted(block.keys) for block in blocks]
        holders = np.zeros(len(keys), np.int64)
        for block, own in zip(blocks, places, strict=True):
            holders[own] += block.holders
        starts = np.append(0, holders.cumsum())
        rarity = idf(holders, len(texts))
        usual = sum(int(block.lengths.sum()) for block in blocks) / max(len(texts), 1)

        rows, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        filled = starts[:-1].copy()
        for number, (block, own) in enumerate(zip(blocks, places, strict=True)):
            firsts = block.holders.cumsum() - block.holders
            targets = np.repeat(filled[own] - firsts, block.holders) + np.arange(len(block.rows))
            filled[own] += block.holders
            damping = (BM25_K1 * (1 - BM25_B + BM25_B * block.lengths / usual)).astype(np.float32)[block.rows]
            rows[targets] = block.rows + np.int32(number * _BATCH)
            weights[targets] = block.counts / (block.counts + damping) * np.repeat(rarity[own], block.holders)
        return cls(Postings(keys, starts, rows), weights)

    def scores(self, terms: Sequence[str], texts: int) -> Floats:
        """Of every text. Skipping the long lists of common terms (MaxScore) is no faster at a million."""
        scores = np.zeros(texts, np.float32)
        for span in self.postings.spans(set(map(hash63, terms))).values():
            np.add.at(scores, self.postings.rows[span], self.weights[span])
        return scores


class _Block(NamedTuple):
    """The lists of one batch of texts, in narrow integers, since all blocks are held at once."""

    keys: Ints
    holders: Ints
    rows: NDArray[np.uint16]
    counts: NDArray[np.uint16]
    lengths: Ints

    @classmethod
    def of(cls, texts: pa.ChunkedArray) -> "_Block":
        import pyarrow.compute as pc
        from scipy import sparse

        split = pc.split_pattern(texts.combine_chunks(), " ")
        words, starts = split.flatten().dictionary_encode(), split.offsets.to_numpy()
        parts = np.ones(len(words), np.int32), words.indices.to_numpy(), starts
        counts = sparse.csr_array(parts, (len(split), len(words.dictionary))).tocsc()
        counts.sum_duplicates()
        narrow = counts.indices.astype(np.uint16), np.minimum(counts.data, 2**16 - 1).astype(np.uint16)
        return cls(hashed(words.dictionary), np.diff(counts.indptr), *narrow, np.diff(starts))
