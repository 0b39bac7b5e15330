"""What a question names: chunks that are about it or mention it, and acronyms that the corpus defines."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from psirag_ops.arrays import Ints
from psirag_ops.search.auto.postings import Lookup, outermost
from psirag_ops.store.protocol import View
from psirag_ops.text.acronyms import definitions
from psirag_ops.text.clauses import citations
from psirag_ops.text.names import Form, Name, mentions, phrases, plain

_QUESTION_READ = 1500
_SHORT_QUESTION = 200  # characters; in a longer one, a title is looked for only where capitals suggest it
_LONGEST_MENTION = 5  # words
_DEFINITIONS_READ = 3  # chunks for each acronym
_IDENTIFIER = re.compile(r"(?=.*\d)(?=.*[^\W\d]).{4,}|\d{5,}|.*\w[./_]\w.*")


class Named(NamedTuple):
    """Chunks that are about, or mention, something in the question."""

    spelling: str
    subject: bool
    refs: Ints

    @property
    def may_identify(self) -> bool:
        """It is written like an id or a file's name, which no one puts in a question by chance."""
        return self.subject and bool(_IDENTIFIER.fullmatch(self.spelling))


class Names:
    """One call to the store. Case plays no part."""

    def __init__(self, view: View, question: str) -> None:
        self._view, self._question = view, question
        text = question[:_QUESTION_READ]
        written = mentions(text)
        written |= {n: Name(n, start, end, Form.CLAUSE) for n, start, end in citations(text, bare=True)}
        codes = {key: name for key, name in written.items() if key.isdigit() or name.form >= Form.CODE}
        self._names = phrases(text, cased=len(text) > _SHORT_QUESTION and not text.islower()) | codes
        short = [
            k for k, name in self._names.items() if text.count(" ", name.start, name.end) < _LONGEST_MENTION
        ]
        lookup = Lookup(
            subjects=self._names,
            beginnings=[key for key in short if key in written or not key.isalpha()],
            mentions=[key for key in short if key in written or text.islower() or not key.isascii()],
            definitions=short,
        )
        self._found = lookup.postings(view.linked(lookup.limits))

    def named(self) -> list[Named]:
        """The longest phrases that are names in the corpus."""
        names, found = self._names, self._found
        subjects = outermost(names[key] for key in found.subjects)
        longest = outermost(names[key] for key in found.subjects | found.mentions)
        return [
            Named(self._question[names[key].start : names[key].end], postings is not found.mentions, refs)
            for postings, kept in (
                (found.subjects, subjects),
                (found.beginnings, subjects),
                (found.mentions, longest),
            )
            for key, refs in postings.items()
            if key in kept
        ]

    def spelt_out(self) -> str | None:
        """The question with the other form after each defined acronym or its meaning, if it lacks any."""
        defined = self._found.definitions
        if not defined:
            return None
        refs = np.unique(np.concatenate([refs[:_DEFINITIONS_READ] for refs in defined.values()]))
        others: dict[str, Counter[str]] = {key: Counter() for key in defined}
        for node in self._view.nodes(refs.tolist(), 1).values():
            for forms in definitions(node.text).items():
                for form, other in forms, forms[::-1]:
                    others.get(plain(form), Counter())[other] += 1
        text, asked = self._question, plain(self._question)
        for key in sorted(defined, key=lambda key: -self._names[key].end):
            for other, _ in others[key].most_common(1):
                if plain(other) not in (asked if " " in other else self._names):
                    end = self._names[key].end
                    text = f"{text[:end]} ({other}){text[end:]}"
        return None if text == self._question else text
