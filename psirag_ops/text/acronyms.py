"""Acronyms that a text defines, as in "Paid Time Off (PTO)" or "PTO (paid time off)"."""

import re

from psirag_ops.text.terms import STOP_WORDS

_SHORT = r"[A-Z][A-Za-z&]{0,5}[A-Z]s?"
_AFTER = re.compile(rf"""\((?:the |an? )?["“'‘*]{{0,3}}({_SHORT})["”'’*]{{0,3}}\)""")
_BEFORE = re.compile(rf"\b({_SHORT}) \(([A-Za-z][A-Za-z &-]{{5,80}})\)")
_WORD = re.compile(r"[^\W\d_]+")
_LOOK_BACK = 120  # characters


def definitions(text: str) -> dict[str, str]:
    """By acronym, what it stands for."""
    found = {}
    for match in _AFTER.finditer(text):
        before = text[max(match.start() - _LOOK_BACK, 0) : match.start()]
        if long := _spelt_out(match[1], re.split(r"[\n.;:()]", before)[-1]):
            found[match[1].removesuffix("s")] = long
    for match in _BEFORE.finditer(text) if " (" in text else ():
        if _spelt_out(match[1], match[2]) == match[2]:
            found[match[1].removesuffix("s")] = match[2]
    return found


def _spelt_out(acronym: str, text: str) -> str | None:
    """The last words of `text`, if their initials spell `acronym`. Words like "of" may be passed over."""
    letters = [letter.lower() for letter in acronym.removesuffix("s") if letter.isalpha()]
    words = list(_WORD.finditer(text))
    for word in reversed(words):
        if word[0][0].lower() == letters[-1]:
            letters.pop()
            if not letters:
                return text[word.start() : words[-1].end()]
        elif word[0].lower() not in STOP_WORDS or word is words[-1]:
            break
    return None
