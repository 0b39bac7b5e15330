"""Finds the names and numbers in an abstract that its children lack: a cheap sign of invention."""

from collections.abc import Iterable

import regex

from psirag_ops.text.sentences import sentence_spans
from psirag_ops.text.terms import fold

# Cased letters only, so that a Latin name inside Chinese or Thai text stands alone.
_WORD = regex.compile(r"[\p{Cased_Letter}\p{M}]+|\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:\.\d+)?")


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


def _plain(word: str) -> str:
    return fold(word).replace(",", "")
