"""Where the names in a picked chunk, the anchor, lead."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from psirag_ops.arrays import Ints
from psirag_ops.search.auto.postings import MAX_MENTIONS, Lookup, outermost
from psirag_ops.search.auto.signals import LinkSignals
from psirag_ops.store.nodes import Node
from psirag_ops.text.clauses import is_number, own_numbers
from psirag_ops.text.links import document_names
from psirag_ops.text.names import Form, Name, mentions, openings, phrases
from psirag_ops.text.terms import terms

_ANCHOR_READ = 12_000
_PHRASES_READ = 1500
_FAR = 1000  # characters into a chunk, past which position counts no further
_USUAL_MENTIONS = 4
_NONE: Ints = np.empty(0, np.int64)
# They have a capital and name nothing, though in a small corpus few chunks may share one.
_DATES = frozenset(
    re.findall(
        r"\w+",
        "january february march april may june july august september october november december "
        "monday tuesday wednesday thursday friday saturday sunday",
    )
)
_PREFIX = 5  # letters of a term that must agree for "directed" to echo "director"


class Candidate(NamedTuple):
    """A link that may be worth following, to any of `refs`."""

    spelling: str
    signals: LinkSignals
    refs: Ints


class AnchorNames:
    """The names in one anchor. `asked` is the question's terms."""

    def __init__(self, anchor: Node, asked: Collection[str]) -> None:
        text, place = anchor.text[:_ANCHOR_READ], anchor.occurrences[0]
        self._ref, self._text, self._asked, self._cased = anchor.ref, text, asked, not text.islower()
        self._header = len(anchor.text) - len(anchor.passage(place))
        self._echoes = {term[:_PREFIX] for term in asked} - {term[:_PREFIX] for term in terms(place.title)}
        self._titles = document_names(place.document_id, place.title, place.source)
        self._own = openings(text) | own_numbers(text) | self._titles
        self._written = mentions(text)
        unwritten = {key: Name(key, 0, 0, Form.CLAUSE if is_number(key) else Form.NAME) for key in self._own}
        self._names = unwritten | phrases(text[:_PHRASES_READ], cased=self._cased) | self._written
        whole = [key for key, name in self._names.items() if name.form not in (Form.PHRASE, Form.PART)]
        self.lookup = Lookup(
            subjects=self._names, beginnings=whole, mentions=self._written.keys() | self._own.keys()
        )

    def candidates(self, linked: Mapping[int, Ints]) -> list[Candidate]:
        """`linked` is the store's answer to `lookup.limits`."""
        self._found = self.lookup.postings(linked)
        self._whole_subjects = outermost(self._names[key] for key in self._found.subjects)
        self._whole_mentions = outermost(self._written.values())
        targets = list(self._targets())
        pointers = {
            self._names[key].start for key, subject, _ in targets if subject and self._is_pointer(key)
        }
        return [
            Candidate(self._spelling(key), self._signals(key, subject, len(pointers)), refs)
            for key, subject, refs in targets
        ]

    def _targets(self) -> Iterator[tuple[str, bool, Ints]]:
        found = self._found
        siblings = max((found.subjects.get(key, _NONE) for key in self._titles), key=len, default=_NONE)
        for postings, subject in (found.subjects, True), (found.beginnings, True), (found.mentions, False):
            for key, refs in postings.items():
                if key in _DATES:
                    continue
                if is_number(key):  # "section 4.2" is this document's own, if a part of it has that number
                    if (
                        0
                        < np.isin(siblings, found.subjects.get(key, _NONE), kind="sort").sum()
                        < len(siblings)
                    ):
                        refs = refs[np.isin(refs, siblings, kind="sort")]
                elif len(siblings) > 1 and self._names[key].start < self._header:
                    # The chunks of one document share every name in its title, which says nothing new.
                    refs = refs[np.isin(refs, siblings, invert=True, kind="sort")]
                if is_number(key) and len(refs) > MAX_MENTIONS:
                    continue
                if len(refs) > 1 or (len(refs) == 1 and refs[0] != self._ref):
                    yield key, subject, refs

    def _spelling(self, key: str) -> str:
        name = self._names[key]
        return self._text[name.start : name.end] or self._own[key]

    def _is_pointer(self, key: str) -> bool:
        """People write a code, path or clause number to point at one thing, wherever it stands."""
        return self._names[key].form >= Form.CODE or self._names[key].form == Form.PATH

    def _signals(self, key: str, subject: bool, pointers: int) -> LinkSignals:
        _, start, end, form = self._names[key]
        spelling, pointer = self._spelling(key), self._is_pointer(key)
        parts = set(terms(spelling))
        before = terms(" ".join(self._text[max(start - 40, 0) : start].split()[-3:]))
        # Without capitals to go by, any title of some length is taken for a name.
        caseless = len(parts) > 1 and (not self._cased or _is_caseless(spelling))
        cites = form == Form.CLAUSE and start > self._header and self._text[start - 1] not in "\n#"
        return LinkSignals(
            bias=1,
            to_subject=subject,
            to_named_subject=subject and (pointer or form == Form.NAME or caseless),
            mention_count=math.log(self._mention_count(key)) if subject and not pointer else 0,
            own_subject=subject and key in self._own and not cites,
            one_word=not pointer and len(parts) < 2,
            words=math.log(min(len(spelling.split()), 5) or 1) if subject else 0,
            nested=end > 0 and key not in (self._whole_subjects if subject else self._whole_mentions),
            in_question=sum(term in self._asked for term in parts) / max(len(parts), 1),
            all_in_question=bool(parts) and all(term in self._asked for term in parts),
            introduced=any(term[:_PREFIX] in self._echoes for term in before if term not in parts),
            position=0 if pointer else math.log1p(min(start, _FAR) / 50),
            listed=math.log(max(pointers - 2, 1)) if subject and pointer else 0,
        )

    def _mention_count(self, key: str) -> int:
        """Chunks that mention a name and are not about it, as every chunk of a document has its title."""
        about = len(self._found.subjects[key])
        if key in self._found.mentions:
            return max(len(self._found.mentions[key]) - about, 0) + 1
        # A phrase has no key of its own, so nothing is known. A name that the store left out is too common.
        unknown = self._names[key].form < Form.PART or about > MAX_MENTIONS / 2
        return _USUAL_MENTIONS if unknown else 2 * MAX_MENTIONS


def _is_caseless(spelling: str) -> bool:
    return len(spelling) > 2 and spelling.lower() == spelling.upper()
