"""Finds the names and numbers in an abstract that its children lack: a cheap sign of invention."""

from collections.abc import Iterable, Sequence

import regex

from psirag_ops.abstract.stopwords import language_of
from psirag_ops.text.dictionary import english_words
from psirag_ops.text.sentences import sentence_spans
from psirag_ops.text.terms import fold

# Cased letters only, so that a Latin name inside Chinese or Thai text stands alone.
_WORD = regex.compile(r"[\p{Cased_Letter}\p{M}]+|\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:\.\d+)?")
_NUMBER_WORDS = {"eleven", "twelve", "fifteen", "twenty", "thirty", "forty", "fifty", "sixty", "hundred"}
_ALIKE = 4  # letters, as in Italy and Italian
_ACRONYM = 3  # letters at most
_COUNTED = 10
_MANY_NAMES = 4  # fewer may be ordinary words with a capital


def mentions(summary: str) -> set[str]:
    """Numbers, and words with a capital that is not just the first letter of a sentence."""
    found = set()
    for start, end in sentence_spans(summary):
        for place, word in enumerate(_WORD.findall(summary, start, end)):
            telling = word if place else word[1:]
            if word[0].isdigit() or telling != telling.lower():
                found.add(_plain(word))
    return found


def unsupported(mentioned: set[str], children: Iterable[str]) -> set[str]:
    return mentioned - {_plain(word) for child in children for word in set(_WORD.findall(child))}


def invented(summary: str, children: Sequence[str]) -> set[str]:
    """The `unsupported` mentions that a faithful summary would not have.

    Such a summary may count things, put a spoken number in digits, and make an adjective of a name.
    """
    if not (lacking := unsupported(mentions(summary), children)):
        return set()
    read = {_plain(word) for child in children for word in set(_WORD.findall(child))}
    numbers = {word for word in lacking if word[0].isdigit()}
    beginnings = {word[:_ALIKE] for word in read}
    names = {word for word in lacking - numbers if len(word) > _ACRONYM and word[:_ALIKE] not in beginnings}
    digits = {part.lstrip("0") for word in read if word[0].isdigit() for part in (word, *word.split("."))}
    most_counted, spelt = max(_COUNTED, len(children)), not read.isdisjoint(_NUMBER_WORDS)
    numbers = {word for word in numbers if word not in digits and (float(word) > most_counted or "." in word)}
    if len(names) < _MANY_NAMES:
        names = {word for word in names if language_of(summary) == "en" and word not in english_words()}
    return names | (set() if spelt else numbers)


def _plain(word: str) -> str:
    return fold(word).replace(",", "")
