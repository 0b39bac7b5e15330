"""A sentence as words, each with a one-letter kind, so that phrases are patterns over a string of kinds.

N  a capitalised word         S  a capitalised stop word      i  an identifier, like X-200
w  a word with a meaning      s  a stop word                  o  a word that joins the parts of a name
v  an English participle      d  a number                     h  Chinese or Japanese: one word or several
,  punctuation
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain
from operator import add
from typing import NamedTuple

import regex

from psirag_ops.abstract.stopwords import stop_words
from psirag_ops.text.terms import terms

_UNSPACED = r"\p{Han}\p{Katakana}ー々"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}\p{{Hiragana}}]]"
_WORD = regex.compile(
    rf"(?V1)(?P<run>[{_UNSPACED}][{_UNSPACED}·・]*)|(?P<word>{_LETTER}+(?:[-_./'’&]{_LETTER}+)*(?:\+\+|#)?)|."
)
_INITIALS = regex.compile(r"(?:\p{Lu}\.)+|(?:St|Mr|Mrs|Ms|Dr|Jr)\.")
_CLITIC = regex.compile(r"['’](?:s|m|d|re|ve|ll)$|^(?:[dlDL]|qu)['’]")
_JOINERS = frozenset(regex.findall(r"\w+", "of the de da do dos das del di du la le van von der bin al"))
# The published list also has characters like 人 and 大, which are part of too many words to cut at.
_CHINESE_PARTICLES = (
    "的了是在和与與及或等被把也都而其这這那之于於为為从從以并並将將就由但又还還他她它我你们們有个個"
)
_REMEMBERED_WORDS = 200_000
_MAX_WORD = 48


class Word(NamedTuple):
    text: str
    kind: str
    terms: tuple[str, ...]
    """What it says about the subject: a stem, pairs of characters, or nothing."""


def words(sentence: str, language: str) -> list[Word]:
    return list(chain.from_iterable(map(_vocabulary(language).__getitem__, sentence.split())))


class _Vocabulary(dict[str, tuple[Word, ...]]):
    """The words in each space-delimited piece. Pieces repeat, so most cost one lookup."""

    def __init__(self, language: str) -> None:
        self._language = language

    def __missing__(self, piece: str) -> tuple[Word, ...]:
        found = tuple(self._words(piece))
        if len(piece) <= _MAX_WORD:
            if len(self) >= _REMEMBERED_WORDS:
                self.clear()
            self[piece] = found
        return found

    def _words(self, piece: str) -> Iterator[Word]:
        if piece != "I." and _INITIALS.fullmatch(piece):
            yield Word(piece, "S", ())
            return
        for match in _WORD.finditer(piece):
            if match["run"]:
                for run in [match[0]] if self._language == "ja" else _chinese_stops().split(match[0]):
                    yield Word(run, "h", tuple(map(add, run, run[1:])))
            elif match["word"] and len(match[0]) <= _MAX_WORD:
                yield self._word(stem := _CLITIC.sub("", match[0]))
                if not match[0].endswith(stem):
                    yield Word("", ",", ())
            else:
                yield Word(match[0], ",", ())

    def _word(self, text: str) -> Word:
        lower = text.lower().replace("’", "'")
        if text in _JOINERS:
            return Word(text, "o", ())
        if not any(map(str.isalpha, text)) or (text[0].isdigit() and sum(map(str.isalpha, text)) < 3):
            return Word(text, "d", ())
        if lower in stop_words(self._language) or len(text) < 2 or (len(text) < 3 and text.islower()):
            return Word(text, "S" if text[0].isupper() and text != "I" else "s", ())
        kind = "i" if "_" in text or any(map(str.isdigit, text)) else "w" if text == lower else "N"
        if kind == "w" and self._language == "en" and text.endswith("ed") and not text.endswith("eed"):
            kind = "v"
        return Word(text, kind, (" ".join(terms(text)),))


_vocabulary = lru_cache(maxsize=8)(_Vocabulary)


@cache
def _chinese_stops() -> regex.Pattern[str]:
    longer = [word for word in stop_words("zh") if len(word) > 1]
    return regex.compile(rf"\L<words>|[{_CHINESE_PARTICLES}]", words=longer)
