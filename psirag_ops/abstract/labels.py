"""Labels: words that most of a node's chunks hold, and few of the corpus's other chunks.

A node's candidates come from a sample of its own chunks, so they can be cached. The choice among them needs
the rest of the corpus, and is made anew for each version.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from psirag_ops.abstract.stopwords import language_of, stop_words
from psirag_ops.abstract.writer import MAX_KEYWORDS
from psirag_ops.arrays import Floats, Ints, list_rows, spans
from psirag_ops.text.terms import terms

VERSION = "2"  # raise it when the same sample would give other candidates
SAMPLE = 64
"""Chunks of a node: one for each bit of a candidate's mask."""
LEAST_CHUNKS = 12
"""A smaller node keeps its writer's keywords, which were chosen with all its text in view."""
CANDIDATES = pa.schema(
    [("key", pa.string()), ("words", pa.list_(pa.string())), ("masks", pa.list_(pa.uint64()))]
)

# Between spaces, and with no digit, slash or tag, so that no id, part of a URL or markup is a word.
_WORD = (
    r"""^(?P<before>[("'“‘«¿¡\[*_]*)(?P<word>\pL[\pL\pM]{1,23}(?:[-&]\pL+)?)"""
    r"""(?P<after>(?:['’]s)?(?:\]\(.*|[.,;!?)"'”’»\]*_]*))$"""
)
_MOST_CANDIDATES = 32
_LEAST_SHARE = 0.08
_MOSTLY = 0.7  # of a word's chunks, which a name or a capital must have to stand for it
_TRUE_OF, _LIFT = 0.65, 2.5  # a label's aims: this share of its node, and this many times its rate elsewhere
_AGAIN = 0.4  # what a chunk counts for each further word of the label that it holds
_PENALTY = 3  # what a word's rate elsewhere counts against it
_NEARLY_ALL = 0.75  # of the corpus; such a node has little to be told from, and gets its commonest words
_FINALISTS = 16
_TRIPLES = np.array(list(combinations_with_replacement(range(_FINALISTS), 3))).T
"""Every label of up to three finalists. A shorter one repeats a word."""
_BATCH_NODES = 128  # whose labels stay in the processor's cache


def words_of(texts: pa.ChunkedArray) -> pa.ListArray:
    """Each text's distinct words in lower case, those with a capital as written, and pairs of the latter."""
    pieces, rows = list_rows(pc.utf8_split_whitespace(texts.cast(pa.string())))
    pieces = pieces.combine_chunks().dictionary_encode()
    which, parts = pieces.indices.to_numpy(), pc.extract_regex(pieces.dictionary, _WORD)
    before, written, after = (pc.struct_field(parts, place).fill_null("") for place in range(3))
    lower = pc.utf8_lower(written)
    is_word = _mask(pc.greater(pc.utf8_length(written), pc.if_else(pc.utf8_is_upper(written), 1, 2)))
    is_word &= ~_mask(pc.is_in(lower, pa.array(stop_words("en"))))
    is_name = is_word & _mask(pc.not_equal(written, lower))
    opens, closes = (is_name & _mask(pc.equal(side, "")) for side in (after, before))
    pairs = np.flatnonzero(opens[which[:-1]] & closes[which[1:]] & (np.diff(rows) == 0))
    joined = pc.binary_join_element_wise(written.take(which[pairs]), written.take(which[pairs + 1]), " ")
    found = pa.concat_arrays([lower, written, joined]).dictionary_encode()
    plain, named = is_word[which], is_name[which]
    places = np.concatenate([which[plain], which[named] + len(lower), np.arange(len(pairs)) + 2 * len(lower)])
    holders = np.concatenate([rows[plain], rows[named], rows[pairs]])
    cells = np.ones(len(places), bool), (holders, found.indices.to_numpy()[places])
    held = sparse.csr_array(cells, (len(texts), len(found.dictionary)))
    words = pa.DictionaryArray.from_arrays(held.indices.astype(np.int32), found.dictionary)
    return pa.ListArray.from_arrays(held.indptr.astype(np.int32), words)


def candidates(words: pa.ListArray, samples: Sequence[Ints]) -> Iterator[dict[str, list[object]]]:
    """For each sample of rows of `words_of`, its commonest words, and which of its chunks hold each."""
    vocabulary, starts = words.values.dictionary, words.offsets.to_numpy()
    rows, sizes = np.concatenate(samples), np.array([len(sample) for sample in samples])
    lengths = starts[rows + 1] - starts[rows]
    bits = np.uint64(1) << spans(np.zeros_like(sizes), sizes).astype(np.uint64)
    own = words.values.indices.to_numpy()[spans(starts[rows], lengths)]
    held = np.ones(len(own), np.uint64), own, np.append(0, lengths.cumsum())
    by_chunk = sparse.csr_array(held, (len(rows), len(vocabulary)))
    masks = sparse.csr_array((bits, np.arange(len(rows)), np.append(0, sizes.cumsum()))) @ by_chunk
    counts = np.bitwise_count(masks.data)
    common = np.flatnonzero(counts >= np.repeat(np.maximum(3, _LEAST_SHARE * sizes), np.diff(masks.indptr)))
    spellings = vocabulary.take(masks.indices[common]).to_pylist()
    found = list(
        zip((-counts[common].astype(int)).tolist(), spellings, masks.data[common].tolist(), strict=True)
    )
    ends = common.searchsorted(masks.indptr)
    return (_distinct(sorted(found[start:end])) for start, end in pairwise(ends))


def _distinct(found: list[tuple[int, str, int]]) -> dict[str, list[object]]:
    """One spelling of each word, the commonest first. A name stands for the words that it mostly holds."""
    stops = stop_words(language_of(" ".join(word for _, word, _ in found)))
    forms: dict[str, list[tuple[str, int]]] = {}
    for _, word, mask in found:
        for stem in _stems(word) if word.lower() not in stops else ():
            forms.setdefault(stem, []).append((word, mask))
    kept: dict[str, int] = {}
    for own in list(forms.values())[:_MOST_CANDIDATES]:
        usual = (form for form in own if form[1].bit_count() >= _MOSTLY * own[0][1].bit_count())
        word, mask = max(usual, key=lambda form: (" " in form[0], not form[0].islower()))
        kept[word] = mask
    return {"words": list(kept), "masks": list(kept.values())}


@lru_cache(50_000)
def _stems(phrase: str) -> tuple[str, ...]:
    return tuple(" ".join(terms(word)) for word in phrase.split())


def choose(nodes: pa.Table, sizes: Ints, corpus: pa.ListArray, total: int) -> pa.ListArray:
    """A label for each of `nodes`, which are CANDIDATES. `corpus` is `words_of` a sample of `total` chunks.

    It takes the most distinctive words that together are still true of most of the node.
    """
    words, rows = list_rows(nodes["words"])
    counted = np.bincount(corpus.values.indices.to_numpy(), minlength=len(corpus.values.dictionary))
    places = pc.index_in(pc.utf8_lower(words), corpus.values.dictionary)
    places = pc.coalesce(places, pc.index_in(words, corpus.values.dictionary)).fill_null(len(counted))
    cells = rows, np.arange(len(rows)) - rows.searchsorted(rows)
    masks = np.zeros((len(nodes), _MOST_CANDIDATES), np.uint64)
    masks[cells], rates = pc.list_flatten(nodes["masks"]).to_numpy(), np.zeros(masks.shape, np.float32)
    # Rounded, so that a small change elsewhere in the corpus seldom changes a label.
    rates[cells] = np.round(np.append(counted, 0)[places.to_numpy()] / len(corpus) * 50) / 50
    sampled, part = np.minimum(sizes, SAMPLE)[:, None], (sizes / total)[:, None]
    outside = np.maximum(rates - part * np.bitwise_count(masks) / sampled, 0)
    elsewhere = np.divide(outside, 1 - part, out=np.zeros_like(rates), where=part < _NEARLY_ALL).clip(0, 1)
    batches = (slice(start, start + _BATCH_NODES) for start in range(0, len(nodes), _BATCH_NODES))
    best = np.concatenate([_best_triples(masks[own], sampled[own], elsewhere[own]) for own in batches])
    chosen = np.where(best < 0, -1, best + rows.searchsorted(np.arange(len(nodes)))[:, None])
    ends = np.append(0, (chosen >= 0).sum(axis=1).cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(ends, words.take(chosen[chosen >= 0]).combine_chunks())


def _best_triples(masks: NDArray[np.uint64], sampled: Ints, elsewhere: Floats) -> Ints:
    """For each node, the places of its label's words among its candidates, or -1.

    Of the labels that reach both aims, the most distinctive; if none does, the one that comes nearest.
    """
    shares = (np.bitwise_count(masks) / sampled).astype(np.float32)
    finalists = np.argsort(np.where(masks > 0, elsewhere - shares, np.inf), kind="stable")[:, :_FINALISTS]
    rows = np.arange(len(masks))[:, None]
    masks, shares, elsewhere = masks[rows, finalists], shares[rows, finalists], elsewhere[rows, finalists]
    counts = np.diff(_TRIPLES, axis=0, prepend=-1) != 0
    own = np.bitwise_count(np.bitwise_or.reduce(masks[:, _TRIPLES], 1)) / sampled.astype(np.float32)
    others = 1 - (1 - elsewhere[:, _TRIPLES] * counts).prod(1)  # as if the words were independent
    reached = np.minimum(np.minimum(own / _TRUE_OF, own / (_LIFT * others + 1e-3)), 1)
    worth = own + ((_AGAIN * shares - _PENALTY * elsewhere)[:, _TRIPLES] * counts).sum(1)
    best = np.where(reached == reached.max(1, keepdims=True), worth, -np.inf).argmax(1)
    picks = _TRIPLES.T[best]
    kept = counts.T[best] & (shares > elsewhere)[rows, picks]
    return np.where(kept, finalists[rows, picks], -1)


def labelled(label: Sequence[str], keywords: Sequence[str]) -> list[str]:
    """The label's words, and then those of the writer's keywords that say something else."""
    kept, said = [], set[str]()
    for phrase in (*label, *keywords) if label else ():
        if not said.issuperset(own := _stems(phrase)):
            kept.append(phrase)
            said.update(own)
    return kept[:MAX_KEYWORDS] or list(keywords)


def _mask(flags: pa.Array) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = flags.to_numpy(zero_copy_only=False)
    return mask
