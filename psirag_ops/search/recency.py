"""For a question about the latest or current state, the newest of like documents comes first."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np

from psirag_ops.arrays import Floats
from psirag_ops.search.pool import Pool
from psirag_ops.store.nodes import Occurrence
from psirag_ops.text.links import document_terms
from psirag_ops.text.terms import terms
from psirag_ops.text.values import date_in, moment

_ASKS_FOR_LATEST = re.compile(
    r"""\b(?:latest|newest|most\ recent(?:ly)?|currently|nowadays|today|now|up.to.date|at\ present|in\ force
      |current(?!\ (?:asset|liabilit|ratio|account|portion|flow|draw|rating))
      |last(?=\ (?:meeting|report|review|release|version|update|filing)))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_OWN_DATE = re.compile(r"date|.*(?:effective|published|issued).*", re.IGNORECASE)
_EDITIONS = frozenset(
    terms(
        "january february march april may june july august september october november december "
        "old new final draft copy version rev archive"
    )
)
_COMPARED = 30  # chunks
_SAME_NAME, _SAME_TEXT = 0.75, 0.5  # shares of terms in common
_MOST_RAISED = 6.0  # in log odds; a newer document that matches far worse is about something else


class _Dated(NamedTuple):
    row: int
    """Of its best chunk."""
    date: datetime
    name: frozenset[str]
    text: frozenset[str]

    def is_like(self, other: "_Dated") -> bool:
        return _overlap(self.name, other.name) >= _SAME_NAME or _overlap(self.text, other.text) >= _SAME_TEXT


def asks_for_latest(question: str) -> bool:
    return bool(_ASKS_FOR_LATEST.search(question)) and date_in(question) is None


def raised(pool: Pool, scores: Floats) -> Mapping[int, float]:
    """By document, what to add to its chunks' scores to put it above the older documents that are like it."""
    order = np.argsort(-scores, kind="stable")
    firsts = np.sort(np.unique(pool.documents[order], return_index=True)[1])
    dated = [each for row in order[firsts[:_COMPARED]].tolist() if (each := _dated(pool, row))]
    gains: dict[int, float] = {}
    for older in dated:
        near = [other for other in dated if scores[older.row] - scores[other.row] < _MOST_RAISED]
        newest = max((other for other in near if other.is_like(older)), key=lambda other: other.date)
        if newest.date > older.date:
            gain = float(scores[older.row] - scores[newest.row]) + 1
            document = int(pool.documents[newest.row])
            gains[document] = max(gains.get(document, 0), gain)
    return gains


def _dated(pool: Pool, row: int) -> _Dated | None:
    place = pool.node(row).occurrences[0]
    if not (date := _date(place)):
        return None
    words = terms(place.title) if place.title else document_terms(place.document_id, place.source)
    name = frozenset(word for word in words if word.isalpha()) - _EDITIONS
    return _Dated(row, date, name, frozenset(pool.stored_terms[row].split()))


def _date(place: Occurrence) -> datetime | None:
    """A date that the document gives itself comes before one like `modified`, which copying can change."""
    fields = {
        name: when
        for name, value in place.metadata.items()
        if isinstance(value, str) and (when := moment(value))
    }
    own = [when for name, when in fields.items() if _OWN_DATE.fullmatch(name)]
    path = place.document_id if document_terms(place.document_id, place.source) else ""
    named = filter(None, map(date_in, (place.title, path.rpartition("/")[2], path)))
    return max(own, default=None) or next(named, None) or max(fields.values(), default=None)


def _overlap(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / max(len(first | second), 1)
