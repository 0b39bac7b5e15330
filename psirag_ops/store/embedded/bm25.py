"""BM25 from posting lists that hold each row's whole score for the term, so that a query only adds."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints, Mask
from psirag_ops.keys import hash63
from psirag_ops.store.embedded.postings import Postings, hashed
from psirag_ops.store.embedded.top import top
from psirag_ops.store.protocol import BM25_B, BM25_K1, Ranking

Rows = NDArray[np.int32]

_BATCH = 20_000  # texts whose words are in memory at once
_LONG = 8000  # rows; a shorter list is added up sooner than a way round it is found
_SEARCH_COST = 8  # finding one row in a list costs as much as adding this many
_MANY_TERMS = 64  # so many together outweigh any score
_ROUNDING = 1e-4  # more than the order of a sum can change a score by, as a share of it


class _Term(NamedTuple):
    rows: Rows
    weights: Floats

    def scores(self, rows: Rows) -> Floats:
        places = self.rows[:-1].searchsorted(rows)
        found: Floats = self.weights[places] * (self.rows[places] == rows)
        return found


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
        starts, rarity = np.append(0, holders.cumsum()), _rarity(holders, len(texts))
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

    def term_scores(self, terms: Sequence[str], rows: Ints) -> Floats:
        """A row for each term."""
        keys = list(map(hash63, terms))
        known, wanted = self._terms(keys), rows.astype(np.int32)
        scores = np.zeros((len(keys), len(rows)), np.float32)
        for own, key in zip(scores, keys, strict=True):
            if key in known:
                own[:] = known[key].scores(wanted)
        return scores

    def best(self, terms: Sequence[str], k: int, allowed: Mask) -> Ranking:
        """The best `k` of the `allowed` rows, exactly, by Turtle and Flood's MaxScore.

        No term adds as much as its rarity. So once the rarest terms have shown what the k-th best scores at
        least, few rows can still reach that, and the long lists of common terms are only searched for those.
        """
        known = sorted(self._terms(map(hash63, terms)).values(), key=lambda term: len(term.rows))
        rarities = _rarity(np.array([len(term.rows) for term in known], np.int64), len(allowed))
        left = (rarities[::-1].cumsum()[::-1] * (1 + _ROUNDING)).tolist()
        totals, floor = np.zeros(len(allowed), np.float32), 0.0
        for number, term in enumerate(known):
            if number and len(term.rows) > _LONG and len(known) <= _MANY_TERMS:
                floor = floor or _floor(known, number, totals, k, allowed)
                if floor > left[number]:
                    rows = np.flatnonzero(totals >= floor - left[number]).astype(np.int32)
                    if len(rows) * _SEARCH_COST < len(term.rows):
                        rows = rows[allowed[rows]]
                        return _finish(known[number:], left[number:], rows, totals[rows], floor, k)
            np.add.at(totals, term.rows, term.weights)
        totals *= allowed
        return top(totals, k, above=0.0)

    def _terms(self, keys: Iterable[int]) -> dict[int, _Term]:
        spans = self.postings.spans(keys)
        return {key: _Term(self.postings.rows[span], self.weights[span]) for key, span in spans.items()}


def _floor(known: list[_Term], read: int, totals: Floats, k: int, allowed: Mask) -> float:
    """A score that `k` rows reach: of those that lead after `read` terms, scored on the others too."""
    rows = np.concatenate([term.rows for term in known[:read]])
    rows = rows[allowed[rows]]
    rows = np.unique(rows[top(totals[rows], 2 * k * read).refs])
    scores = sum((term.scores(rows) for term in known[read:]), totals[rows])
    return float(np.partition(scores, -k)[-k]) * (1 - _ROUNDING) if len(rows) >= k else 0.0


def _finish(
    terms: list[_Term], left: list[float], rows: Rows, scores: Floats, floor: float, k: int
) -> Ranking:
    for term, most in zip(terms, left, strict=True):
        hopeful = scores + most >= floor
        rows = rows[hopeful]
        scores = scores[hopeful] + term.scores(rows)
    return top(scores, k, rows.astype(np.int64))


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


def _rarity(holders: Ints, texts: int) -> Floats:
    return np.log1p((texts - holders + 0.5) / (holders + 0.5)).astype(np.float32)
