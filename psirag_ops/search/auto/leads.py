"""Where the names in a question, or in a picked chunk, lead. Either takes two calls to the store."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from psirag_ops.arrays import Ints
from psirag_ops.search.auto.signals import Tie
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import View
from psirag_ops.text.links import beginning_key, document_names, mention_key, subject_key
from psirag_ops.text.names import Form, Name, mentions, openings, phrases
from psirag_ops.text.terms import terms

MAX_MENTIONS = 100
"""A name that more chunks mention tells nothing about any of them."""
MAX_SUBJECTS = 2000
"""Every chunk of a long document has its title."""

_QUESTION_READ = 1500
_ANCHOR_READ = 12_000
_FAR = 1000  # characters into a chunk, past which position counts no further
_USUAL_FAME = 4
_NONE: Ints = np.empty(0, np.int64)
_PREFIX = 5  # letters of a term that must agree for "directed" to echo "director"


class Named(NamedTuple):
    """Chunks that are about, or mention, something in the question."""

    spelling: str
    subject: bool
    holders: Ints


class Lead(NamedTuple):
    spelling: str
    tie: Tie
    holders: Ints


class _Holders(NamedTuple):
    """Chunks by the plain form of a name."""

    subjects: dict[str, Ints]
    beginnings: dict[str, Ints]
    """Only where they are fewer than the subjects."""
    mentions: dict[str, Ints]


def named_in(view: View, question: str) -> list[Named]:
    """The longest phrases of `question` that are names in the corpus. Case plays no part."""
    question = question[:_QUESTION_READ]
    codes = {
        plain: name
        for plain, name in mentions(question).items()
        if name.plain.isdigit() or name.form == Form.CODE
    }
    names = codes | phrases(question, cased=False)
    held = _holders(view, names, names)
    subjects = _outermost(names[plain] for plain in held.subjects)
    longest = _outermost(names[plain] for plain in held.subjects | held.mentions)
    return [
        Named(question[names[plain].start : names[plain].end], found is not held.mentions, holders)
        for found, kept in zip(held, (subjects, subjects, longest), strict=True)
        for plain, holders in found.items()
        if plain in kept
    ]


def leads_from(view: View, anchor: Node, asked: Collection[str]) -> Iterator[Lead]:
    """`asked` is the question's terms."""
    reading = _Reading(view, anchor, asked)
    held = reading.held
    for found, subject in (held.subjects, True), (held.beginnings, True), (held.mentions, False):
        for plain, holders in found.items():
            if reading.is_in_header(plain) and not (subject and plain in reading.titles):
                # The chunks of one document share every name in its title, which says nothing new.
                holders = holders[np.isin(holders, reading.siblings, invert=True, kind="sort")]
            if len(holders) > 1 or (len(holders) == 1 and holders[0] != anchor.ref):
                yield Lead(reading.spelling(plain), reading.tie(plain, subject), holders)


class _Reading:
    """The names in one anchor, who else holds them, and how each is written."""

    def __init__(self, view: View, anchor: Node, asked: Collection[str]) -> None:
        text, place = anchor.text[:_ANCHOR_READ], anchor.occurrences[0]
        self._text, self._asked, self._cased = text, asked, not text.islower()
        self._header = len(anchor.text) - len(anchor.passage(place))
        self._echoes = {term[:_PREFIX] for term in asked} - {term[:_PREFIX] for term in terms(place.title)}
        self.titles = document_names(place.document_id, place.title, place.source)
        self._own = openings(text) | self.titles
        written, unwritten = mentions(text), {plain: Name(plain, 0, 0, Form.NAME) for plain in self._own}
        self._names = unwritten | phrases(text, cased=self._cased) | written
        self.held = _holders(view, self._names, written.keys() | self._own.keys())
        subjects = self.held.subjects
        self.siblings = max((subjects.get(plain, _NONE) for plain in self.titles), key=len, default=_NONE)
        self._whole_subjects = _outermost(self._names[plain] for plain in subjects)
        self._whole_mentions = _outermost(written.values())

    def is_in_header(self, plain: str) -> bool:
        return len(self.siblings) > 1 and self._names[plain].start < self._header

    def spelling(self, plain: str) -> str:
        return self._text[self._names[plain].start : self._names[plain].end] or self._own[plain]

    def tie(self, plain: str, subject: bool) -> Tie:
        _, start, end, form = self._names[plain]
        spelling = self.spelling(plain)
        parts = set(terms(spelling))
        before = terms(" ".join(self._text[max(start - 40, 0) : start].split()[-3:]))
        # People write a code to point at one thing, however short it is and wherever it stands.
        code = form in (Form.CODE, Form.PATH)
        # Without capitals to go by, any title of some length is taken for a name.
        sure = code or form == Form.NAME or (len(parts) > 1 and (not self._cased or _is_caseless(spelling)))
        return Tie(
            bias=1,
            to_subject=subject,
            to_named_subject=subject and sure,
            fame=math.log(self._fame(plain)) if subject else 0,
            own_subject=subject and plain in self._own,
            one_word=not code and len(parts) < 2,
            nested=end > 0 and plain not in (self._whole_subjects if subject else self._whole_mentions),
            in_question=sum(term in self._asked for term in parts) / max(len(parts), 1),
            introduced=any(term[:_PREFIX] in self._echoes for term in before if term not in parts),
            position=0 if code else math.log1p(min(start, _FAR) / 50),
        )

    def _fame(self, plain: str) -> int:
        """Chunks that mention a name and are not about it, as every chunk of a document has its title."""
        about = len(self.held.subjects[plain])
        if plain in self.held.mentions:
            return max(len(self.held.mentions[plain]) - about, 0) + 1
        # A phrase has no key of its own, so nothing is known. A name that the store left out is too common.
        unknown = self._names[plain].form < Form.PART or about > MAX_MENTIONS / 2
        return _USUAL_FAME if unknown else 2 * MAX_MENTIONS


def _is_caseless(spelling: str) -> bool:
    return len(spelling) > 2 and spelling.lower() == spelling.upper()


def _holders(view: View, maybe_subjects: Iterable[str], maybe_mentioned: Iterable[str]) -> _Holders:
    def by_name(names: Mapping[int, str], found: Mapping[int, Ints]) -> dict[str, Ints]:
        return {names[key]: found[key] for key in sorted(found.keys() & names.keys())}

    about = {subject_key(name): name for name in maybe_subjects}
    subjects = by_name(about, view.linked(about, MAX_SUBJECTS))
    begun = {beginning_key(name): name for name, holders in subjects.items() if len(holders) > 1}
    mentioned = {mention_key(name): name for name in maybe_mentioned}
    found = view.linked(begun | mentioned, MAX_MENTIONS)
    beginnings = {
        name: refs for name, refs in by_name(begun, found).items() if len(refs) < len(subjects[name])
    }
    return _Holders(subjects, beginnings, by_name(mentioned, found))


def _outermost(names: Iterable[Name]) -> set[str]:
    """Those that do not stand inside a longer one."""
    kept, reach = set(), (0, 0)
    for name in sorted(names, key=lambda name: (name.start, -name.end)):
        if name.end > reach[1] or (name.start, name.end) == reach:
            kept.add(name.plain)
            reach = name.start, name.end
    return kept
