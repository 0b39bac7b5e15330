"""The writer that needs no model: it picks the sentences that best cover what the children share.

Each line is one sentence after its source, so that no two run together into a claim. If all have one source,
that stands once, on the first line. The output depends on the children and the cap, and on nothing else.
"""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from psirag_ops.abstract.keywords import keywords
from psirag_ops.abstract.passages import Passage, Sentence, read_passage, short
from psirag_ops.abstract.words import words
from psirag_ops.abstract.writer import EXTRACTIVE, Abstract, Cap, Child

VERSION = "2"  # raise it when the same children would get another abstract

_SHARE = 0.4  # of the children's tokens, at most: an abstract as long as its children saves nobody anything
_LEAST_TOKENS = 24  # but enough for a sentence from each
_SAID = 0.25  # what is left of a term's weight once the summary has it
_FLOOR = 0.1  # of the best gain; below it a sentence is padding
_MISSES = 3
_PRONOUN = re.compile(r"(?:He|She|It|They|His|Her|Its|Their|Th(?:is|at|ese|ose) (?:is|was|are|were))\b")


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
        source = passages[0].source if len({passage.source for passage in passages}) == 1 else ""
        header = f"{source}:\n" if source else ""
        room = min(size, self.cap.tokens - self.cap.count("; ".join(phrases)) - 1) - self.cap.count(header)
        lines = [
            _Line(child, *line)
            for child, passage in enumerate(passages)
            for line in _lines(passage, under_header=bool(source), is_chunk=not children[child].is_abstract)
        ]
        chosen = self._choose(lines, _weights(passages), [passage.size for passage in passages], room)
        summary = "\n".join(lines[row].text for row in sorted(chosen))
        return self.cap.fit(header + summary if summary else children[0].text.strip(), phrases, EXTRACTIVE)

    def _choose(
        self, lines: list[_Line], weights: dict[str, float], sizes: list[int], room: int
    ) -> list[int]:
        """Greedy coverage, with the lines shared among the children by their sizes, as seats are by votes.

        A line's gain only falls, so an old gain is a bound and few are scored again.
        """
        seats = [0] * len(sizes)

        def loss(line: _Line) -> float:
            claim = sizes[line.child] / (1 + seats[line.child])
            return -line.merit * claim * sum(map(weights.__getitem__, line.terms))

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
                seats[line.child] += 1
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


def _lines(
    passage: Passage, *, under_header: bool, is_chunk: bool
) -> Iterator[tuple[str, tuple[str, ...], float]]:
    """Each sentence that can stand alone, after its source and its speaker; with its terms and its merit."""
    # Within one document, it is the sections that tell sentences apart.
    subject = "".join(map(short, passage.headings[1:][-1:])) if under_header else passage.source
    for place, sentence in enumerate(passage.sentences):
        text, spoken = sentence.text, sentence.speaker or passage.spoken
        # Only at the start does a pronoun mean the subject. Elsewhere it would seem to mean the line above.
        dangles = is_chunk and not spoken and _PRONOUN.match(text) and (place > 1 or not subject)
        if dangles or text.endswith((":", "：")):
            continue
        named = not sentence.speaker and subject.lower() in text[: len(subject) + len("The ")].lower()
        labels = filter(None, ["" if named else subject, sentence.speaker])
        lead = 1 + 1.5 / (1 + place) ** 2 if is_chunk and not spoken else 1.0
        # Sorted, because a sum of floats depends on its order, and a set's order on the process.
        yield ": ".join([*labels, text]), tuple(sorted(sentence.terms)), lead * _merit(sentence, named)


def _merit(sentence: Sentence, named: bool) -> float:
    """Per unit of term weight. Fragments, questions and table rows read badly on their own."""
    length = max(len(sentence.words), len(sentence.terms))  # a word of Chinese may be a whole clause
    merit: float = (length + 8) ** -0.75
    merit *= min(1.0, len(sentence.terms) / 5) ** 2
    if sentence.text.rstrip("\"'”’)」』 ")[-1:] not in ".!。！।…":
        merit *= 0.6
    if sentence.text[0].islower() or sentence.text.count("(") != sentence.text.count(")"):
        merit *= 0.7
    return merit if named else merit * 0.9


def _terms(text: str, passage: Passage) -> list[str]:
    return [term for word in words(text, passage.language) for term in word.terms]


def _repeats(line: _Line, other: _Line) -> bool:
    return len(set(line.terms).difference(other.terms)) <= len(line.terms) // 4
