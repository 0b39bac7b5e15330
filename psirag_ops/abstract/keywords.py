"""Keyword phrases: what several children share comes first, then what each is about."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from psirag_ops.abstract.passages import Passage, Sentence
from psirag_ops.abstract.words import words

# Patterns over `words`' kinds. A sentence's first word is capitalised whatever it is.
_NAME = re.compile(r"(?:(?<=[^,])S)*[Ni](?:[NSi]|o{1,2}[NS])*")
_TOPIC = re.compile(r"N?w+|^N(?![NSio])")
_RUN = re.compile("h")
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
    spread: Counter[str] = Counter()
    mentions: Counter[str] = Counter()
    language: dict[str, str] = {}
    for passage in passages:
        counts = Counter(chain.from_iterable(map(_phrases, passage.sentences)))
        own = {phrase: weight * math.sqrt(count) for (phrase, weight), count in counts.items()}
        for (phrase, _), count in counts.items():
            mentions[phrase] += count
        for phrase, weight in _labels(passage):
            own[phrase] = own.get(phrase, 0.0) / 2 + weight
            mentions[phrase] += 2
        for phrase, score in own.items():
            scores[phrase] += score
        spread.update(own.keys())
        language.update(dict.fromkeys(own, passage.language))
    for phrase, count in mentions.items():
        if count == 1:  # words that merely stand together once are seldom a phrase, though a name is one
            scores[phrase] *= 0.8 if phrase.istitle() else 0.3
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_CANDIDATES]
    covered: set[str] = set()
    for phrase in best:
        # "film" gives way to "silent film" if that accounts for much of it.
        longer = [other for other in best if _within(phrase, other) and mentions[other] > 1]
        phrase = next((other for other in longer if mentions[other] > 0.6 * mentions[phrase]), phrase)
        terms = {term for word in words(phrase, language[phrase]) for term in word.terms} or {phrase}
        if len(terms - covered) * 2 >= len(terms):
            covered |= terms
            yield phrase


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
        if match[0][0] == "N" and start and kinds[start - 1] in "NSo":
            start += 1
        for last in range(start + 1, end + 1):
            for first in range(max(start, last - 3), last):
                if last > start + 1 or kinds[start] == "w" or not start:
                    yield " ".join(texts[first:last]), _BY_WORDS[last - first]
    for match in _RUN.finditer(kinds):
        yield from _parts(texts[match.start()])


def _parts(run: str) -> Iterator[tuple[str, float]]:
    """Where words are not set apart, any few characters may be one; those that recur are."""
    if 2 <= len(run) <= _MAX_RUN or "·" in run or "・" in run:
        yield run, 1.0 if len(run) > 2 else 0.7
    if "·" not in run and not any("ァ" <= character <= "ー" for character in run):
        for length in range(2, min(len(run), 7)):
            for start in range(len(run) - length + 1):
                yield run[start : start + length], 0.25 + 0.15 * length


def _within(phrase: str, other: str) -> bool:
    if phrase == other or phrase not in other:
        return False
    return f" {phrase} " in f" {other} " or not phrase.isascii()
