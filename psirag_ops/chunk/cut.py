"""Cuts a document that does not fit in one chunk.

Blocks are split until every piece fits. Then the boundaries between pieces are visited from the weakest
to the strongest, and each goes if its two sides fit together. Among boundaries of one kind, a hash of
the text sets the order. Packing from the top would let one added sentence move every later cut; here an
edit reaches only as far as a run of ever stronger boundaries, which is rarely more than a chunk or two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise

from psirag_ops.chunk.budget import Budget
from psirag_ops.chunk.outline import Block, outline
from psirag_ops.chunk.splits import splitter
from psirag_ops.keys import hash63

_NEVER_JOINED = -1
_JOINED_FIRST = 1 << 30


@dataclass(frozen=True, slots=True)
class Chunk:
    start: int
    end: int
    section: str
    page: int | None
    text: str
    tokens: int = 0


@dataclass(frozen=True, slots=True)
class _Piece:
    start: int
    end: int
    block: Block
    weakness: int
    """Of the boundary before it."""


def make_chunk(text: str, start: int, end: int, header: str, section: str, page: int | None) -> Chunk:
    """The slice without the space around it, under its header."""
    passage = text[start:end].lstrip()
    start = end - len(passage)
    passage = passage.rstrip()
    return Chunk(start, start + len(passage), section, page, f"{header}\n{passage}" if header else passage)


class Cutter:
    def __init__(self, title: str, text: str, budget: Budget) -> None:
        self._text = text
        self._budget = budget
        self._short_title = budget.clip(title)
        self._headers = cache(self._make_header)

    def cut(self, pages: Sequence[int] | None) -> list[Chunk]:
        blocks = outline(self._text, pages)
        pieces = [
            _Piece(block.start, block.end, block, _NEVER_JOINED)
            if block.opens
            else _Piece(before.end, block.end, block, 0)
            for before, block in pairwise([*blocks[:1], *blocks])
        ]
        return list(self._chunks(pieces, margin=0))

    def _chunks(self, pieces: list[_Piece], margin: int) -> Iterator[Chunk]:
        """Token counts only nearly add up, so each chunk is counted, and cut again if it is over."""
        groups = [
            (group, chunk)
            for group in self._join(self._split(pieces, margin), margin)
            if (chunk := self._chunk(group)).end > chunk.start
        ]
        counts = self._budget.embedded([chunk.text for _, chunk in groups])
        for (group, chunk), tokens in zip(groups, counts, strict=True):
            over = tokens - self._budget.max_tokens
            if over > 0 and chunk.end - chunk.start > 1:
                yield from self._chunks(group, 2 * margin + over)
            else:
                yield replace(chunk, tokens=tokens)

    def _split(self, pieces: list[_Piece], margin: int) -> list[tuple[_Piece, int]]:
        """Pieces that fit, in order, with their sizes. One round of tokenizing serves each depth."""
        fitting, depth = [], 0
        while pieces:
            sizes = self._budget.sizes([self._text[piece.start : piece.end] for piece in pieces])
            measured, pieces = zip(pieces, sizes, strict=True), []
            for piece, size in measured:
                if size <= self._header(piece)[1] - margin or piece.end - piece.start == 1:
                    fitting.append((piece, size))
                else:
                    pieces.extend(self._parts(piece, depth))
            depth += 1
        return sorted(fitting, key=lambda sized: sized[0].start)

    def _parts(self, piece: _Piece, depth: int) -> Iterator[_Piece]:
        block, whole = piece.block, self._text[piece.start : piece.end]
        cuts = sorted({0, *splitter(depth, by_lines=block.by_lines)(whole), len(whole)})
        for start, end in pairwise(piece.start + cut for cut in cuts):
            inner = _JOINED_FIRST if start <= block.lead else depth + 1
            yield _Piece(start, end, block, piece.weakness if start == piece.start else inner)

    def _join(self, sized: list[tuple[_Piece, int]], margin: int) -> Iterator[list[_Piece]]:
        pieces = [piece for piece, _ in sized]
        before = [0, *accumulate(size for _, size in sized)]
        order = sorted(
            (-piece.weakness, hash63(self._text[piece.start : piece.end]), number)
            for number, piece in enumerate(pieces)
            if number and piece.weakness != _NEVER_JOINED
        )
        other_end = list(range(len(pieces)))  # right only for the first and the last piece of a group
        for _, _, number in order:
            first, last = other_end[number - 1], other_end[number]
            if before[last + 1] - before[first] <= self._header(pieces[first])[1] - margin:
                other_end[first], other_end[last] = last, first
        first = 0
        while first < len(pieces):
            yield pieces[first : other_end[first] + 1]
            first = other_end[first] + 1

    def _chunk(self, group: list[_Piece]) -> Chunk:
        first, section = group[0], " > ".join(group[0].block.headings)
        header, _ = self._header(first)
        return make_chunk(self._text, first.start, group[-1].end, header, section, first.block.page)

    def _header(self, piece: _Piece) -> tuple[str, int]:
        """The line above a chunk that starts with `piece`, and the tokens that it leaves."""
        block = piece.block
        return self._headers(block.headings, block.columns if piece.start >= block.lead else "")

    def _make_header(self, headings: tuple[str, ...], columns: str) -> tuple[str, int]:
        budget = self._budget
        section = " > ".join(heading for heading in headings if heading not in self._short_title)
        parts = (self._short_title, budget.clip(section, keep_end=True), budget.clip(columns))
        header = " > ".join(filter(None, parts))
        return header, budget.room - (budget.sizes([f"{header}\n"])[0] if header else 0)
