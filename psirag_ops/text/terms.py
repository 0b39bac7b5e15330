"""The one analyzer behind keyword search, for chunks and queries in any language.

It needs no language setting, because each rule applies by script. Both stores take its output as it is.
"""

import threading
import unicodedata
from collections.abc import Iterator
from itertools import chain
from operator import add

import regex
import Stemmer  # type: ignore[import-not-found]

VERSION = "2"  # raise it when the same text would give other terms
MAX_TERM_LENGTH = 64

STOP_WORDS = frozenset(
    regex.findall(
        r"\w+",
        """a about after an and are as at be been before being between both but by could did do does for
        from had has have he her him his how i if in into is it its me my no not of on or our she should so
        such than that the their them then there these they this those to was we were what when where which
        while who whom whose why will with would you your""",
    )
)

# Scripts whose words are not set apart by spaces, and Korean, which joins particles to its words.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\w]"
_PART = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]++"
_TOKEN = regex.compile(rf"(?V1)({_UNSPACED}+)|({_PART}(?:[-_./]{_PART})*+)(\+\+|#(?!\w))?(?:'s\b)?")
_CHARACTER = regex.compile(r".\p{M}*")
_JOINER = regex.compile(r"[-_./]")
_JOINER_NOT_IN_NUMBER = regex.compile(r"(?<!\d)[-_./]|[-_./](?!\d)")
_CODE = regex.compile(r"[\d_.]")
# Accents that people leave out when typing, and invisible characters. The marks of Indic scripts, Thai
# and kana tell words apart, so they stay.
_OPTIONAL = regex.compile(
    r"(?V1)[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\p{Variation_Selector}[\p{Cf}--\u200b]]"
)
# Folding makes plain digits of these. That suits m² and H₂O, but not 10⁶ or a footnote's mark.
_RAISED = regex.compile(r"(?<=\d|\p{L}{3})(?=[⁰¹²³⁴-⁹¼-¾⅐-⅞])")
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "\u2010": "-", "\u2013": "-"}
)

_REMEMBERED_LENGTH = 32


def terms(text: str, *, keep_stop_words: bool = False) -> list[str]:
    """Folded, stemmed words in order, with repeats. No term is empty or holds a space or a NUL.

    English stop words are left out unless the text has nothing else. Chunks are indexed with
    `keep_stop_words`, so that a query like "to be or not to be" has something to match.
    """
    words = text.split()
    if not keep_stop_words and (found := list(chain.from_iterable(map(_CONTENT_TERMS.__getitem__, words)))):
        return found
    return list(chain.from_iterable(map(_ALL_TERMS.__getitem__, words)))


def fold(text: str) -> str:
    """Without the differences of case, accent and width that nobody means in a search."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", _RAISED.sub(" ", text)).casefold()
    return unicodedata.normalize("NFC", _OPTIONAL.sub("", decomposed)).translate(_PLAIN)


class _Vocabulary(dict[str, tuple[str, ...]]):
    """The terms of each space-delimited word. Words repeat, so most cost one lookup."""

    def __init__(self, dropped: frozenset[str], most: int) -> None:
        self._dropped, self._most = dropped, most

    def __missing__(self, word: str) -> tuple[str, ...]:
        # The test comes before accents go, so that "thé" and "até" are not taken for English.
        dropped = self._dropped if word.isascii() or fold(word) == word.lower() else frozenset()
        found = tuple([_stem(part)[:MAX_TERM_LENGTH] for part in _parts(fold(word)) if part not in dropped])
        if len(word) <= _REMEMBERED_LENGTH:
            if len(self) >= self._most:
                self.clear()
            self[word] = found
        return found


_ALL_TERMS = _Vocabulary(frozenset(), 400_000)
_CONTENT_TERMS = _Vocabulary(STOP_WORDS, 10_000)  # queries fill it, so a server's memory levels off soon


def _parts(word: str) -> Iterator[str]:
    if word.isascii() and word.isalnum():
        yield word
        return
    for unspaced, compound, suffix in _TOKEN.findall(word):
        if unspaced:
            characters = _CHARACTER.findall(unspaced)
            yield from characters
            yield from map(add, characters, characters[1:])
            continue
        parts = _JOINER.split(compound)
        if suffix and len(parts[-1]) == 1:  # C++ and C# are not C
            parts[-1] += suffix
        yield from parts
        if suffix and parts[-1].isalpha():
            yield parts[-1] + suffix
        if len(parts) > 1 and _CODE.search(compound):  # X-200 is also X200, but 1.5 is not 15
            yield _JOINER_NOT_IN_NUMBER.sub("", compound)


class _Stemmers(threading.local):
    def __init__(self) -> None:
        self.english = Stemmer.Stemmer("english", 0)  # not thread-safe


_STEMMERS = _Stemmers()


def _stem(part: str) -> str:
    return _STEMMERS.english.stemWord(part) if part.isascii() and part.isalpha() else part
