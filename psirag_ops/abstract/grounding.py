"""Finds the names and numbers in an abstract that its children lack: a cheap sign of invention."""

from collections.abc import Iterable, Sequence

import regex

from psirag_ops.abstract.stopwords import language_of
from psirag_ops.text.dictionary import english_words
from psirag_ops.text.sentences import sentence_spans
from psirag_ops.text.terms import fold

# Cased letters only, so that a Latin name inside Chinese or Thai text stands alone.
_WORD = regex.compile(r"[\p{Cased_Letter}\p{M}]+|\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:\.\d+)?")
_SPOKEN_NUMBER = regex.compile(
    r"(?i)\b(?:eleven|twelve|fifteen|twenty|thirty|forty|fifty|sixty|hundred"
    r"|(?:(?:zero|one|two|three|four|five|six|seven|eight|nine)\b ?){3,})\b"
)
_ALIKE = 4  # letters, as in Italy and Italian
_ACRONYM = 3  # letters at most
_COUNTED = 10
_MANY_NAMES = 6
_PERIOD = regex.compile(r"\b\d{1,2}(?:st|nd|rd|th)\b|\b\d+0'?s\b")  # a century or a decade, put for a year
_FULL_NAME = regex.compile(r"\p{Lu}\w+(?: \p{Lu}\w+)+")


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

    Such a summary may count things, put a spoken number in digits, make an adjective of a name, and
    space a name otherwise.
    """
    if not (lacking := unsupported(mentions(_PERIOD.sub("then", summary)), children)):
        return set()
    read = {_plain(word) for child in children for word in set(_WORD.findall(child))}
    numbers = {word for word in lacking if word[0].isdigit()}
    beginnings, letters = {word[:_ALIKE] for word in read}, regex.sub(r"[\W_]", "", fold(" ".join(children)))
    names = {
        word
        for word in lacking - numbers
        if len(word) > _ACRONYM and word[:_ALIKE] not in beginnings and word.removesuffix("s") not in letters
    }
    dotted = [each.replace(",", "").split(".") for each in regex.findall(r"\d[\d.,]*", " ".join(children))]
    digits = {
        ".".join(own[at : at + n]).lstrip("0") for own in dotted for at in range(len(own)) for n in (1, 2)
    }
    most_counted, spelt = max(_COUNTED, len(children)), any(map(_SPOKEN_NUMBER.search, children))
    numbers = {word for word in numbers if word not in digits and (float(word) > most_counted or "." in word)}
    # An ordinary word with a capital counts only beside another, and not if they spell out an acronym.
    full = set[str]()
    for run in map(str.split, map(fold, _FULL_NAME.findall(summary))):
        if len(names.intersection(run)) > 1 and "".join(word[0] for word in run if word != "the") not in read:
            full.update(run)
    if language_of(summary) == "en":
        names = {word for word in names if word in full or word not in english_words()}
    elif len(names) < _MANY_NAMES:  # German gives every noun a capital
        names &= full
    return names | (set() if spelt else numbers)


def _plain(word: str) -> str:
    return fold(word).replace(",", "")
