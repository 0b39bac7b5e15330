"""The chunks under consideration for one query, with what the store holds of each."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise, repeat

import numpy as np

from psirag_ops.arrays import Floats, Ints, Mask
from psirag_ops.search.descent import by_vector
from psirag_ops.search.fusion import found_by
from psirag_ops.search.query import Query
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import BM25_B, BM25_K1, View
from psirag_ops.text.terms import terms

NO_REFS: Ints = np.empty(0, np.int64)
_OPENING = 12  # terms, which are a chunk's title and headings if it has them
_PAIR_GAP = 2  # one word, like "of", may stand between the two of a pair
_MOST_PAIRS = 256

Members = tuple[Ints, Ints]
"""For each chunk of some groups that is in the pool: its group's number, and its row."""


class Pool:
    """A chunk's row never changes. All that it knows is of chunks in scope, so hidden ones move no score."""

    def __init__(self, view: View, query: Query, rarity: Floats) -> None:
        """`rarity` is the IDF of each of the query's key terms."""
        self._view, self.query, self.rarity = view, query, rarity
        self._columns = {term: column for column, term in enumerate(query.key_terms)}
        written = [self._columns[term] for term in terms(query.text) if term in self._columns]
        pairs = list(dict.fromkeys(pair for pair in pairwise(written) if pair[0] != pair[1]))[:_MOST_PAIRS]
        self._pair_columns = np.full((len(rarity), len(rarity)), -1)
        for column, pair in enumerate(pairs):
            self._pair_columns[pair] = column
        self._usual_length = 0.0
        self._document_numbers: dict[str, int] = {}
        self._nodes: list[Callable[[], Node]] = []
        self._read: dict[int, Node] = {}
        self._order = self.refs = NO_REFS
        self.first_rows = 0
        """How many the first searches brought."""
        self.documents = NO_REFS
        """Numbers, equal for the chunks of one document."""
        self._document_ids: list[str] = []
        self.stored_terms: list[str] = []
        self.cosines: Floats = np.empty(0, np.float32)
        self.terms: Floats = np.empty((0, len(rarity)), np.float32)
        """How often each chunk has each key term, saturated as in BM25."""
        self.pairs: Floats = np.empty((0, len(pairs)), np.float32)
        """Likewise, for each two that follow each other in the query."""
        self.opening: Mask = np.empty((0, len(rarity)), bool)
        """Whether it has the term at its very start."""

    @property
    def term_scores(self) -> Floats:
        return self.terms * self.rarity

    def document_id(self, row: int) -> str:
        return self._document_ids[row]

    def add(self, groups: Sequence[Ints], crowds: Sequence[Ints] = (), nearest: int = 0) -> bool:
        """All of `groups`, and the `nearest` few of `crowds`, in one call. False if none is new."""
        given = (np.unique(np.concatenate([*each, NO_REFS])) for each in (groups, crowds))
        refs, crowd = (each[self.rows(each) < 0] for each in given)
        if not len(refs) + len(crowd):
            return False
        found = self._view.evidence(refs, self.query.vector, crowd, nearest)
        order = np.argsort(found.refs).tolist()  # so that ties fall alike in both stores
        if not order:
            return False
        numbers, stored = self._document_numbers, [found.terms[at] for at in order]
        self.documents = np.append(
            self.documents, [numbers.setdefault(found.documents[at], len(numbers)) for at in order]
        )
        self.refs = np.append(self.refs, found.refs[order])
        self.cosines = np.append(self.cosines, found.cosines[order])
        self.stored_terms += stored
        self._document_ids += [found.documents[at] for at in order]
        self._nodes += [partial(found.node, at) for at in order]
        self._order, self.first_rows = np.argsort(self.refs), self.first_rows or len(order)
        self._count([text.split(" ") for text in stored])
        return True

    def _count(self, words: list[list[str]]) -> None:
        lengths = np.array([len(own) for own in words])
        ends = lengths.cumsum()
        columns = np.fromiter(
            map(self._columns.get, chain.from_iterable(words), repeat(-1)), np.int64, ends[-1]
        )
        places = np.flatnonzero(columns >= 0)
        rows, columns = ends.searchsorted(places, side="right"), columns[places]
        self._usual_length = self._usual_length or float(lengths.mean())
        damping = BM25_K1 * (1 - BM25_B + BM25_B * lengths[:, None] / self._usual_length)

        def saturated(rows: Ints, columns: Ints, width: int) -> Floats:
            counts = np.bincount(rows * width + columns, minlength=len(words) * width).reshape(
                len(words), width
            )
            shares: Floats = (counts / (counts + damping)).astype(np.float32)
            return shares

        pairs = self._pair_columns[columns[:-1], columns[1:]]
        paired = (pairs >= 0) & (np.diff(rows) == 0) & (np.diff(places) <= _PAIR_GAP)
        early, width = places - (ends - lengths)[rows] < _OPENING, len(self.rarity)
        self.terms = np.vstack([self.terms, saturated(rows, columns, width)])
        self.pairs = np.vstack([self.pairs, saturated(rows[1:][paired], pairs[paired], self.pairs.shape[1])])
        self.opening = np.vstack([self.opening, saturated(rows[early], columns[early], width) > 0])

    def node(self, row: int) -> Node:
        if row not in self._read:
            self._read[row] = self._nodes[row]()
        return self._read[row]

    def rows(self, refs: Ints) -> Ints:
        """-1 for a chunk that is not here."""
        if not len(self.refs):
            return np.full(len(refs), -1)
        rows = self._order[np.minimum(self.refs.searchsorted(refs, sorter=self._order), len(self.refs) - 1)]
        return np.where(self.refs[rows] == refs, rows, -1)

    def members(self, groups: Sequence[Ints]) -> Members:
        numbers = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        rows = self.rows(np.concatenate([*groups, NO_REFS]))
        return numbers[rows >= 0], rows[rows >= 0]


def first_pool(
    view: View,
    query: Query,
    settings: SearchSettings,
    groups: Sequence[Ints] = (),
    crowds: Sequence[Ints] = (),
    nearest: int = 0,
) -> tuple[Pool, Callable[[int], str]]:
    """The best by vector and by BM25, and more as for `Pool.add`; and what found a ref."""
    dense = by_vector(view, query.vector, settings)
    keyword, rarity = view.keywords(query.key_terms, settings.candidates)
    pool = Pool(view, query, rarity)
    pool.add([dense.refs, keyword.refs, *groups], crowds, nearest)
    return pool, found_by(dense, keyword)
