"""How close an answer is to the gold ones: exact match, word F1 and ROUGE-L.

Exact match and F1 follow SQuAD's script, and ROUGE-L is Google's `rouge-score` without stemming, so English
scores compare with published ones. In scripts written without spaces, each character counts as a word.
"""

import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import regex

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*")
_PUNCTUATION = regex.compile(rf"[\p{{P}}{regex.escape(string.punctuation)}]")
_ARTICLES = regex.compile(r"\b(?:a|an|the)\b")
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")


class Overlap(NamedTuple):
    em: float
    f1: float
    rouge_l: float


def overlap(answer: str | None, gold: Sequence[str]) -> Overlap:
    """Each measure's best over `gold`. No answer scores zero."""
    if answer is None:
        return Overlap(0.0, 0.0, 0.0)
    return Overlap(*map(max, zip(*(_against(_spaced(answer), _spaced(one)) for one in gold), strict=True)))


def _against(answer: str, gold: str) -> Overlap:
    said, wanted = _content_words(answer), _content_words(gold)
    if not wanted:  # a gold answer like "A" or "The The" would otherwise equal any other such answer
        said, wanted = answer.split(), gold.split()
    said_all, wanted_all = _WORD.findall(answer), _WORD.findall(gold)
    return Overlap(
        float(said == wanted),
        _f_measure((Counter(said) & Counter(wanted)).total(), said, wanted),
        _f_measure(_longest_common(said_all, wanted_all), said_all, wanted_all),
    )


def _spaced(text: str) -> str:
    return str(_UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text).lower()))


def _content_words(text: str) -> list[str]:
    return str(_ARTICLES.sub(" ", _PUNCTUATION.sub("", text))).split()


def _f_measure(shared: int, said: Sequence[str], wanted: Sequence[str]) -> float:
    return 2 * shared / (len(said) + len(wanted)) if shared else 0.0


def _longest_common(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of the longest common subsequence, a row of the usual table at a time, as bits (Hyyrö)."""
    places: dict[str, int] = {}
    for place, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << place
    row = every = (1 << len(first)) - 1
    for word in second:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & every
    return len(first) - row.bit_count()
