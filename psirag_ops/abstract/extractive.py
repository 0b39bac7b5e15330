"""The writer that needs no model: it picks the sentences that best cover what the children share.

Its output depends on the children's text and the cap, and on nothing else in the corpus.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from psirag_ops.abstract.keywords import keywords
from psirag_ops.abstract.passages import Passage, Sentence, read_passage
from psirag_ops.abstract.words import words
from psirag_ops.abstract.writer import Abstract, Cap, Child

NAME = "extractive"
VERSION = "1"  # raise it when the same children would get another abstract

_SHARE = 0.4  # of the children's tokens, at most: an abstract as long as its children saves nobody anything
_LEAST_TOKENS = 24  # but enough for a sentence from each
_SAID = 0.25  # what is left of a term's weight once the summary has it
_HEARD = 0.45  # and of a child's claim, once it has a sentence there
_FLOOR = 0.1  # of the best gain; below it a sentence is padding
_MISSES = 3
_MAX_SUBJECT = 80


class _Line(NamedTuple):
    child: int
    text: str
    terms: tuple[str, ...]
    merit: float


@dataclass(frozen=True)
class ExtractiveWriter:
    cap: Cap

    def write(self, children: Sequence[Child]) -> Abstract:
        passages = [read_passage(child) for child in children]
        phrases = self.cap.keywords(keywords(passages))
        size = max(_LEAST_TOKENS * (len(children) + 1), int(_SHARE * sum(child.tokens for child in children)))
        room = min(size, self.cap.tokens - self.cap.count("; ".join(phrases)) - 1)
        lines = list(_lines(passages))
        chosen = self._choose(lines, _weights(passages), room)
        summary = "\n".join(lines[row].text for row in sorted(chosen)) or children[0].text.strip()
        return self.cap.fit(summary, phrases, NAME)

    def _choose(self, lines: list[_Line], weights: dict[str, float], room: int) -> list[int]:
        """Greedy coverage. A line's gain only falls, so an old gain is a bound and few are scored again."""
        claims: defaultdict[int, float] = defaultdict(lambda: 1.0)

        def loss(line: _Line) -> float:
            return -line.merit * claims[line.child] * sum(map(weights.__getitem__, line.terms))

        heap = [(loss(line), row) for row, line in enumerate(lines)]
        heapq.heapify(heap)
        first = [heap[0][1]] if heap else []
        chosen: list[int] = []
        misses, density = 0, 0.0
        floor = _FLOOR * heap[0][0] if heap else 0.0
        while heap and heap[0][0] < floor and misses < _MISSES and room > 8:
            stale, row = heapq.heappop(heap)
            line = lines[row]
            if (fresh := loss(line)) > stale:
                heapq.heappush(heap, (fresh, row))
            elif len(line.text) * density > 1.2 * room or any(_repeats(line, lines[old]) for old in chosen):
                continue
            elif (tokens := self.cap.count(line.text) + 1) > room:
                misses += 1
            else:
                chosen.append(row)
                room, density = room - tokens, tokens / len(line.text)
                claims[line.child] *= _HEARD
                for term in line.terms:
                    weights[term] *= _SAID
        return chosen or first


def _weights(passages: Sequence[Passage]) -> dict[str, float]:
    """A term weighs more for each child that has it than for each repeat within one."""
    weights: defaultdict[str, float] = defaultdict(float)
    for passage in passages:
        counts = Counter(chain.from_iterable([sentence.terms for sentence in passage.sentences]))
        counts.update(_terms(", ".join(passage.headings + passage.keywords), passage) * 2)
        for term, count in counts.items():
            weights[term] += math.sqrt(count)
    return weights


def _lines(passages: Sequence[Passage]) -> Iterator[_Line]:
    """Each sentence as it would stand alone: after its speaker, or its subject unless it names that."""
    titles = {passage.headings[:1] for passage in passages}
    for child, passage in enumerate(passages):
        # Within one document, it is the sections that tell sentences apart.
        own = passage.headings[:1] if len(titles) > 1 or len(passages) == 1 else passage.headings[1:][-1:]
        subject = own[0] if own and len(own[0]) <= _MAX_SUBJECT else ""
        naming = set(_terms(subject.partition(" (")[0], passage))
        for place, sentence in enumerate(passage.sentences):
            # Further on, a sentence that opens with a pronoun may name a relative, and not the subject.
            opens_well = not place or sentence.words[0].kind != "S"
            named = subject in sentence.text or (
                opens_well and len(naming & sentence.terms) * 2 > len(naming)
            )
            label = sentence.speaker or ("" if named else subject)
            text = f"{label}: {sentence.text}" if label else sentence.text
            lead = (
                1.0 if sentence.speaker or passage.spoken or passage.keywords else 1 + 1.5 / (1 + place) ** 2
            )
            # Sorted, because a sum of floats depends on its order, and a set's order on the process.
            yield _Line(child, text, tuple(sorted(sentence.terms)), lead * _merit(sentence, named))


def _merit(sentence: Sentence, named: bool) -> float:
    """Per unit of term weight. Fragments, questions and table rows read badly on their own."""
    length = max(len(sentence.words), len(sentence.terms))  # a word of Chinese may be a whole clause
    merit: float = (length + 8) ** -0.75
    merit *= min(1.0, len(sentence.terms) / 5) ** 2
    if sentence.text.rstrip("\"'”’)」』 ")[-1:] not in ".!。！।…":
        merit *= 0.25 if sentence.text.endswith((":", "：")) else 0.6
    if sentence.text[0].islower() or sentence.text.count("(") != sentence.text.count(")"):
        merit *= 0.7
    return merit if named else merit * 0.9


def _terms(text: str, passage: Passage) -> list[str]:
    return [term for word in words(text, passage.language) for term in word.terms]


def _repeats(line: _Line, other: _Line) -> bool:
    return len(set(line.terms).difference(other.terms)) <= len(line.terms) // 4
