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
from psirag_ops.search.auto.identified import identified
from psirag_ops.search.auto.links import AnchorNames, Candidate
from psirag_ops.search.auto.named import Names
from psirag_ops.search.auto.question import Question
from psirag_ops.search.auto.signals import Direct, Hop, weigh
from psirag_ops.search.hits import Link
from psirag_ops.search.pool import NO_REFS, first_pool
from psirag_ops.search.query import Query
from psirag_ops.search.results import NAMED, Result
from psirag_ops.search.weights import Weights
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import View

PICKS = 5
_ANCHORS = 4  # of the first picks, whose links are followed
_ROUNDS = 3  # of following links, each of which is two calls to the store
_LIKELY = 0.2  # the chance from which a chunk's links are fetched ahead of its pick, in the same round
_LOOK_AHEAD = 2
_HOPELESS = -4.5  # the odds, at best, below which a link's chunks are not fetched
_WORTH_A_ROUND = -3.0  # the odds, at best, of a link that earns a round after the first
_MUCH_OPEN = 0.3
_IN_CHAIN = 0.5  # the least share of its origin's chance that an anchor keeps, from the second hop on
_ROOM = 30  # chunks that one anchor's links may bring into the pool unseen
_FEW = 15  # chunks that one name may bring in; of a larger crowd, only the closest to the question come
_NAMED = 0.5  # the strength of a name in the question from which it explains a hit
_BEST_LINKS = 5  # the only ones whose crowds are searched
_UNRELATED = -8  # a relevance below which the far end of a link is no less likely
_SURE = 0.99


class Options(NamedTuple):
    """The evidence before a pick. `direct`, `unlinked` and `odds` go by chunk, the rest by hop."""

    direct: Direct
    hop: Hop
    links: Ints
    rows: Ints
    linked: Floats
    unlinked: Floats
    odds: Floats


class Pick(NamedTuple):
    row: int
    chance: float
    link: int | None
    named: bool


@dataclass
class _Anchor:
    row: int
    chance: float
    depth: int
    named: bool
    spent: float = 0.0


class Walk:
    """One query's search."""

    def __init__(self, view: View, query: Query, settings: SearchSettings, weights: Weights) -> None:
        self._view, self._hops, self._weights = view, settings.hops, weights
        names = Names(view, query.text)
        named = names.named()
        if spelt_out := names.spelt_out():
            query = query.reworded(spelt_out)
        few = [name.refs for name in named if len(name.refs) <= _FEW]
        crowds = [name.refs for name in named if name.may_identify]
        self.pool, self._found_by = first_pool(view, query, settings, few, crowds, _FEW)
        self.picks: list[Pick] = []
        self.links: list[Candidate] = []
        self._anchors: list[_Anchor] = []
        self._fetched: dict[int, list[Candidate]] = {}
        self._rounds = 0
        self._origins: Ints = NO_REFS  # each link's anchor
        self._link_odds: Floats = np.empty(0, np.float32)
        self._steps = self.pool.members([])
        self._first: dict[int, Node] = {}
        if len(self.pool.refs):
            self._question = Question(self.pool, named, weights.match)
            if any(name.may_identify for name in named):
                self._first = dict(identified(view, self.pool, named, self.options().odds))

    def results(self) -> Iterator[Result]:
        return map(self._result, self.ranked())

    def ranked(self) -> Iterator[Pick]:
        """The picks by their probability, and then the rest of the pool."""
        if not len(self.pool.refs):
            return
        while len(self.picks) < min(PICKS, len(self.pool.refs)):
            self.pick(self.options())
        yield from sorted(self.picks, key=lambda pick: (pick.row not in self._first, -pick.chance))
        options = self.options()
        for row in np.argsort(-options.odds, kind="stable")[: -len(self.picks)].tolist():
            yield _choose(options, row)

    def options(self) -> Options:
        question, picked = self._question, np.zeros(len(self.pool.refs), bool)
        picked[[pick.row for pick in self.picks]] = True
        direct = question.signals(picked)
        links, rows = self._steps
        relevance, open_terms = question.relevance[rows], question.open_terms()[rows]
        worth = np.exp(np.where(picked[rows], -12, 0.4 * relevance + 2 * open_terms))
        anchors = np.array([(math.log(a.chance), a.spent, a.named) for a in self._anchors])
        relevance = np.maximum(relevance, _UNRELATED)
        chance, spent, named = anchors.reshape(-1, 3)[self._origins[links]].T
        hop = Hop(
            relevance,
            open_terms,
            question.all_terms[rows],
            direct.open_share,
            np.log(worth / np.bincount(links, worth)[links]),
            chance,
            spent,
            relevance * (1 - named),
        )
        unlinked = weigh(direct, self._weights.direct)
        linked = weigh(hop, self._weights.hop) + self._link_odds[links]
        best_link = np.full(len(picked), -np.inf)
        np.maximum.at(best_link, rows, linked)
        odds = np.where(picked, -np.inf, np.logaddexp(unlinked, best_link))
        return Options(direct, hop, links, rows, linked, unlinked, odds)

    def pick(self, options: Options) -> None:
        if due := [row for row in self._first if np.isfinite(options.odds[row])]:
            pick = _choose(options, max(due, key=lambda row: options.odds[row]))
            pick = Pick(pick.row, max(pick.chance, _SURE), None, True)
        else:
            pick = _choose(options, int(options.odds.argmax()))
        self.picks.append(pick)
        self._question.cover(pick.row, pick.chance)
        anchor = self._anchor(pick)
        if pick.link is not None:
            self._anchors[self._origins[pick.link]].spent += pick.chance
        if len(self.picks) > _ANCHORS or anchor.depth >= self._hops:
            return
        if (
            anchor.row not in self._fetched
            and self._rounds < _ROUNDS
            and self._is_worth_a_round(pick, anchor)
        ):
            self._fetch([anchor, *self._likely_anchors()])
        if links := self._fetched.get(anchor.row):
            self._origins = np.append(self._origins, np.full(len(links), len(self._anchors)))
            self._link_odds = np.append(self._link_odds, self._weighed(links))
            self._anchors.append(anchor)
            self.links += links
        self._steps = self.pool.members([link.refs for link in self.links])

    def _anchor(self, pick: Pick) -> _Anchor:
        if pick.link is None:
            return _Anchor(pick.row, pick.chance, 0, pick.named)
        origin = self._anchors[self._origins[pick.link]]
        # Chances shrink with each hop, which would end even a plain chain from subject to subject.
        in_chain = origin.named and origin.depth and self.links[pick.link].signals.to_named_subject
        chance = max(pick.chance, _IN_CHAIN * origin.chance) if in_chain else pick.chance
        return _Anchor(pick.row, chance, origin.depth + 1, origin.named)

    def _is_worth_a_round(self, pick: Pick, anchor: _Anchor) -> bool:
        # Chances shrink with each hop, so a chain from subject to subject goes on while much is open.
        in_chain = pick.link is not None and self.links[pick.link].signals.to_named_subject
        if not self._rounds or (in_chain and anchor.named and self._question.open_share > _MUCH_OPEN):
            return True
        return self._best_odds(anchor) + self._best_link > _WORTH_A_ROUND

    def _likely_anchors(self) -> list[_Anchor]:
        options = self.options()
        rows = np.argsort(-options.odds, kind="stable")[: min(_LOOK_AHEAD, _ANCHORS - len(self.picks))]
        likely = (self._anchor(_choose(options, row)) for row in rows.tolist() if row not in self._fetched)
        return [anchor for anchor in likely if anchor.chance >= _LIKELY and anchor.depth < self._hops]

    def _fetch(self, anchors: list[_Anchor]) -> None:
        """Their links, and a bounded number of the chunks that those lead to. The others count if present."""
        self._rounds += 1
        asked = set(self.pool.query.key_terms)
        names = [AnchorNames(self.pool.node(anchor.row), asked) for anchor in anchors]
        linked = self._view.linked({key: most for each in names for key, most in each.lookup.limits.items()})
        groups, crowds = [], []
        for anchor, each in zip(anchors, names, strict=True):
            links = self._fetched[anchor.row] = each.candidates(linked)
            odds, room = self._weighed(links) + self._best_odds(anchor), _ROOM
            for rank, number in enumerate(np.argsort(-odds, kind="stable").tolist()):
                refs = links[number].refs
                if odds[number] < _HOPELESS:
                    break
                if len(refs) <= min(room, _FEW):
                    room -= len(refs)
                    groups.append(refs)
                elif rank < _BEST_LINKS:
                    crowds.append(refs)
        if self.pool.add(groups, crowds, _FEW):
            self._question.measure()

    def _weighed(self, links: list[Candidate]) -> Floats:
        signals = np.array([link.signals for link in links], np.float32).reshape(-1, len(self._weights.link))
        return signals @ np.array(self._weights.link, np.float32)

    @property
    def _best_link(self) -> float:
        """The odds of a link to the one chunk about a rare name."""
        weights = self._weights.link
        return weights.bias + weights.to_subject + weights.to_named_subject

    def _best_odds(self, anchor: _Anchor) -> float:
        """Of a hop from `anchor` to a chunk that the first searches missed, but that suits what is open."""
        origin = math.log(anchor.chance), 0, _UNRELATED * (not anchor.named)
        hop = Hop(_UNRELATED, 0.7, 0.3, self._question.open_share, 0, *origin)
        return float(weigh(hop, self._weights.hop))

    def _result(self, pick: Pick) -> Result:
        ref = int(self.pool.refs[pick.row])
        if first := self._first.get(pick.row):
            return Result(ref, pick.chance, NAMED, None, first, pinned=True)
        node = self.pool.node(pick.row)
        if pick.link is None:
            return Result(ref, pick.chance, NAMED if pick.named else self._found_by(ref), None, node)
        origin = self.pool.node(self._anchors[self._origins[pick.link]].row)
        place = origin.occurrences[0]
        link = Link(origin.id, place.document_id, place.title, self.links[pick.link].spelling)
        return Result(ref, pick.chance, str(link), link, node, pinned=pick in self.picks)


def _choose(options: Options, row: int) -> Pick:
    """With the link that leads to the chunk, if that says more for it than its own match does."""
    steps = np.flatnonzero((options.rows == row) & (options.linked > options.unlinked[row]))
    link = int(options.links[steps[options.linked[steps].argmax()]]) if len(steps) else None
    chance = 1 / (1 + math.exp(min(-options.odds[row], 50)))
    return Pick(row, chance, link, bool(np.take(options.direct.named, row) > _NAMED))
