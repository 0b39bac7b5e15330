"""Picks the chunk most likely to be needed, follows its links, and picks again.

Each pick covers some of the question, so the next favours what is still open: the other entity of a
comparison, or the chunk at the far end of a link.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from psirag_ops.arrays import Floats, Ints
from psirag_ops.search.auto.leads import Lead, leads_from, named_in
from psirag_ops.search.auto.pool import Pool
from psirag_ops.search.auto.question import Question
from psirag_ops.search.auto.signals import WEIGHTS, Direct, Hop, Weights, weigh
from psirag_ops.search.fusion import found_by
from psirag_ops.search.hits import Link
from psirag_ops.search.query import Query
from psirag_ops.search.results import Result
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import Ranking, View

PICKS = 5
_ANCHORS = 4  # of the first picks, whose links are followed
_LEAST_CHANCE = 0.05  # below it, a later pick's links are not worth the calls to the store
_ROOM = 40  # chunks that one anchor's links may bring into the pool unseen
_FEW = 15  # holders that one name may bring in; of a larger crowd, only the closest to the question come
_NAMED = 0.5  # the strength of a name in the question from which it explains a hit
_BEST_LEADS = 5  # the only ones whose crowds are searched


class Options(NamedTuple):
    """The evidence before a pick. `direct`, `unlinked` and `odds` go by chunk, the rest by link."""

    direct: Direct
    hop: Hop
    leads: Ints
    rows: Ints
    linked: Floats
    unlinked: Floats
    odds: Floats


class Pick(NamedTuple):
    row: int
    chance: float
    lead: int | None
    named: bool


@dataclass
class _Anchor:
    node: Node
    chance: float
    depth: int
    spent: float = 0.0


class Walk:
    """One query's search. `dense` is the vector search's candidates, of which there is at least one."""

    def __init__(
        self, view: View, query: Query, dense: Ranking, settings: SearchSettings, weights: Weights = WEIGHTS
    ) -> None:
        self._view, self._query, self._hops, self._weights = view, query, settings.hops, weights
        keyword = view.matching(query.terms, settings.candidates)
        named = named_in(view, query.text) if settings.hops else []
        self._found_by = found_by(dense, keyword)
        self.pool = Pool(view, query.vector, query.terms, dense)
        self.pool.add(
            dense.refs, keyword.refs, *(name.holders for name in named if len(name.holders) <= _FEW)
        )
        self._question = Question(self.pool, named, query.literacy, view.manifest.leaves)
        self._picks: list[Pick] = []
        self._anchors: list[_Anchor] = []
        self.leads: list[Lead] = []
        self._origins: Ints = np.empty(0, np.int64)  # each lead's anchor
        self._ties: Floats = np.empty(0, np.float32)  # each lead's weighed tie
        self._links = self.pool.members([])

    def results(self) -> Iterator[Result]:
        """The picks by their probability, and then the rest of the pool."""
        while len(self._picks) < min(PICKS, len(self.pool.refs)):
            self.pick(self.options())
        yield from map(self._result, sorted(self._picks, key=lambda pick: -pick.chance))
        options = self.options()
        for row in np.argsort(-options.odds, kind="stable")[: -len(self._picks)].tolist():
            yield self._result(_choose(options, row))

    def options(self) -> Options:
        picked = np.zeros(len(self.pool.refs), bool)
        picked[[pick.row for pick in self._picks]] = True
        direct = self._question.signals(picked)
        leads, rows = self._links
        similarity, open_terms = np.take(direct.similarity, rows), np.take(direct.open_terms, rows)
        relevance = np.exp(np.where(picked[rows], -4, similarity + 2 * open_terms))
        anchors = np.array([(math.log(a.chance), a.depth, a.spent) for a in self._anchors]).reshape(-1, 3)
        hop = Hop(
            similarity,
            open_terms,
            self._question.all_terms[rows],
            direct.open_share,
            direct.length,
            np.log(relevance / np.bincount(leads, relevance)[leads]),
            *anchors[self._origins[leads]].T,
        )
        unlinked = weigh(direct, self._weights.direct)
        linked = weigh(hop, self._weights.hop) + self._ties[leads]
        best_link = np.full(len(picked), -np.inf)
        np.maximum.at(best_link, rows, linked)
        odds = np.where(picked, -np.inf, np.logaddexp(unlinked, best_link))
        return Options(direct, hop, leads, rows, linked, unlinked, odds)

    def pick(self, options: Options) -> None:
        pick = _choose(options, int(options.odds.argmax()))
        self._picks.append(pick)
        self._question.cover(pick.row, pick.chance)
        depth = 0
        if pick.lead is not None:
            origin = self._anchors[self._origins[pick.lead]]
            origin.spent += pick.chance
            depth = origin.depth + 1
        # Chances shrink with each hop, so a chain from subject to subject goes on whatever they are.
        in_chain = pick.lead is not None and self.leads[pick.lead].tie.to_named_subject
        promising = len(self._picks) == 1 or in_chain or pick.chance >= _LEAST_CHANCE
        worthwhile = promising and len(self._picks) <= _ANCHORS
        ref = int(self.pool.refs[pick.row])
        if worthwhile and depth < self._hops and (node := self._view.nodes([ref]).get(ref)):
            self._follow(_Anchor(node, pick.chance, depth))

    def _follow(self, anchor: _Anchor) -> None:
        leads = list(leads_from(self._view, anchor.node, set(self.pool.terms)))
        ties = np.array([weigh(lead.tie, self._weights.tie) for lead in leads], np.float32)
        self._origins = np.append(self._origins, np.full(len(leads), len(self._anchors)))
        self._ties = np.append(self._ties, ties)
        self._anchors.append(anchor)
        self.leads += leads
        self.pool.add(*self._admit([leads[number].holders for number in np.argsort(-ties, kind="stable")]))
        self._question.measure()
        self._links = self.pool.members([lead.holders for lead in self.leads])

    def _admit(self, groups: list[Ints]) -> Iterator[Ints]:
        """A bounded number of the leads' holders, which come best lead first. The others count if present."""
        crowds, room = [], _ROOM
        for rank, holders in enumerate(groups):
            if len(holders) <= min(room, _FEW):
                room -= len(holders)
                yield holders
            elif rank < _BEST_LEADS:
                crowds.append(holders)
        if crowds:
            yield self._view.nearest(self._query.vector, _FEW, among=np.concatenate(crowds)).refs

    def _result(self, pick: Pick) -> Result:
        ref = int(self.pool.refs[pick.row])
        node = next((anchor.node for anchor in self._anchors if anchor.node.ref == ref), None)
        if pick.lead is None:
            via = "named in the question" if pick.named else self._found_by(ref)
            return Result(ref, pick.chance, via, None, node)
        origin = self._anchors[self._origins[pick.lead]].node
        place = origin.occurrences[0]
        link = Link(origin.id, place.document_id, place.title, self.leads[pick.lead].spelling)
        return Result(ref, pick.chance, str(link), link, node)


def _choose(options: Options, row: int) -> Pick:
    """With the link that leads to the chunk, if that says more for it than its own match does."""
    links = np.flatnonzero((options.rows == row) & (options.linked > options.unlinked[row]))
    lead = int(options.leads[links[options.linked[links].argmax()]]) if len(links) else None
    return Pick(
        row,
        1 / (1 + math.exp(min(-options.odds[row], 50))),
        lead,
        bool(np.take(options.direct.named, row) > _NAMED),
    )
