"""Keyword phrases: what several children share comes first, then what each is about."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, filterfalse, islice

from psirag_ops.abstract.passages import Passage, Sentence
from psirag_ops.abstract.words import words

# Patterns over `words`' kinds. A sentence's first word is capitalised whatever it is.
_NAME = re.compile(r"(?:(?<=[^,])S)*[Ni](?:[NSi]|o{1,2}[NS])*")
_TOPIC = re.compile(r"(?:(?<![NSo])N)?[wv]*w|^N(?![NSio])")
_RUN = re.compile("h")
_KATAKANA_OR_DOT = re.compile("[ァ-ー·]")
_UNIT = re.compile("^(?:[ァ-ー]+|.)")  # after a number: メートル, 年
# Parts of a URL or a path, markup, and ids that mean nothing to a reader. A code like X-200 does.
_OPAQUE = re.compile(
    r"\b(?:https?|www)\b|[/\\<>{}|=@]|\w\.[a-z]{2,4}\b"
    r"|\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]\w{4}|[a-z][A-Z]+\d|\d{6}"
)
_MAX_WORDS = 6
_MAX_CHARACTERS = 60
_MAX_RUN = 8
_CANDIDATES = 40

_TITLE, _HEADING, _KEYWORD = 2.4, 1.6, 2.2
_BY_WORDS = (0.0, 0.55, 1.0, 1.15)  # the weight of a common phrase, by its length
_NAMED, _FULLY_NAMED = 0.6, 1.1


def keywords(passages: Sequence[Passage]) -> Iterator[str]:
    """Best first. None mostly repeats those before it."""
    scores: defaultdict[str, float] = defaultdict(float)
    mentions: defaultdict[str, int] = defaultdict(int)
    largest = max(passage.size for passage in passages)
    for passage in passages:
        share = passage.size / largest
        counts = Counter(chain.from_iterable(map(_phrases, passage.sentences)))
        for (phrase, weight), count in counts.items():
            scores[phrase] += share * weight * math.sqrt(count)
            mentions[phrase] += count
        for phrase, weight in _labels(passage):
            scores[phrase] += share * weight
            mentions[phrase] += 2
    for phrase, count in mentions.items():
        if count == 1:  # words that merely stand together once are seldom a phrase, though a name is one
            scores[phrase] *= 0.8 if phrase.istitle() and not phrase[-1].isdigit() else 0.3
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    best = list(islice(filterfalse(_OPAQUE.search, ranked), _CANDIDATES))
    repeated = [phrase for phrase in best if mentions[phrase] > 1]
    covered: set[str] = set()
    for phrase in (_completed(phrase, repeated, mentions) for phrase in best):
        terms = {term for word in words(phrase, passages[0].language) for term in word.terms} or {phrase}
        if len(terms - covered) * 2 >= len(terms):
            covered |= terms
            yield phrase


def _completed(phrase: str, others: Sequence[str], mentions: Mapping[str, int]) -> str:
    """A phrase gives way to a longer one that accounts for most of its mentions."""
    for other in others:
        longer = phrase in other and phrase != other and mentions[other] > 0.6 * mentions[phrase]
        if longer and (f" {phrase} " in f" {other} " or not (phrase.isascii() or " " in other)):
            return _completed(other, others, mentions)
    return phrase


def _labels(passage: Passage) -> Iterator[tuple[str, float]]:
    for level, heading in enumerate(passage.headings):
        if len(heading) <= _MAX_CHARACTERS:
            yield heading.replace("; ", ", "), _HEADING if level else _TITLE
    for rank, keyword in enumerate(passage.keywords):
        yield keyword, _KEYWORD * 0.87**rank


def _phrases(sentence: Sentence) -> Iterator[tuple[str, float]]:
    if not sentence.terms:
        return
    texts, letters, _ = zip(*sentence.words, strict=True)
    kinds = "".join(letters)
    for match in _NAME.finditer(kinds):
        start, end = match.span()
        if end - start <= _MAX_WORDS and (end > 1 or kinds[0] == "i"):
            yield " ".join(texts[start:end]), _FULLY_NAMED if match[0] != "N" else _NAMED
    for match in _TOPIC.finditer(kinds):
        start, end = match.span()
        for last in range(start, end):
            if kinds[last] == "w" or end == 1:
                for first in range(max(start, last - 2), last + 1):
                    yield " ".join(texts[first : last + 1]), _BY_WORDS[last + 1 - first]
    for match in _RUN.finditer(kinds):
        run, counted = texts[match.start()], kinds.endswith("d", 0, match.start())
        yield from _parts(_UNIT.sub("", run) if counted else run)


def _parts(run: str) -> Iterator[tuple[str, float]]:
    """Where words are not set apart, any few characters may be one; those that recur are."""
    foreign = _KATAKANA_OR_DOT.search(run)  # a loan word or a name, whose parts mean nothing
    if 2 <= len(run) <= _MAX_RUN * (2 if foreign else 1):
        yield run, 1.1 if len(run) > 2 else 0.7
    if not foreign:
        for length in range(2, min(len(run), _MAX_RUN + 1)):
            for start in range(len(run) - length + 1):
                yield run[start : start + length], 0.3 + 0.1 * min(length, 5)
