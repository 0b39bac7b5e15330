"""Fills a token budget with pieces, and says nothing twice."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tokenizers import Tokenizer

from psirag_ops.search.context.pieces import Piece
from psirag_ops.text.clip import clip, count_tokens
from psirag_ops.text.sentences import sentence_spans
from psirag_ops.text.terms import terms

_GAP = "\n\n"
_LEAST_CLIP = 24  # tokens; a shorter scrap is not worth its heading
_MAX_LABEL = 80


@dataclass(frozen=True)
class _Sentence:
    """Of an abstract. An extract may be labelled with its speaker or subject, as in "Pump 4: It leaks"."""

    text: str
    label: frozenset[str]
    wording: str

    @classmethod
    def of(cls, text: str) -> "_Sentence":
        label, _, rest = text.partition(": ")
        label, rest = (label, rest) if rest and len(label) <= _MAX_LABEL else ("", text)
        return cls(text, frozenset(terms(label)), _wording(rest))

    def is_in(self, wording: str) -> bool:
        return self.wording in wording and all(f" {term} " in wording for term in self.label)


@dataclass
class _Entry:
    piece: Piece
    tokens: int
    wording: str
    sentences: list[_Sentence]


class Packing:
    def __init__(self, tokenizer: Tokenizer, max_tokens: int) -> None:
        self._tokenizer = tokenizer
        self._max_tokens = max_tokens
        self._entries: list[_Entry] = []
        self._offered: set[str] = set()

    def fill(self, pieces: Iterable[Piece], share: float = 1.0) -> None:
        """Takes `pieces` in order until `share` of the budget is used. The last may be cut short."""
        for piece in pieces:
            if piece.id in self._offered:
                continue
            self._offered.add(piece.id)
            if not (entry := self._entry(piece)):
                continue
            room = int(share * self._max_tokens) - sum(each.tokens for each in self._entries)
            if entry.tokens > room:
                if short := self._clipped(entry, room):
                    self._add(short)
                return
            self._add(entry)

    def spread(self, pieces: Sequence[Piece]) -> None:
        """As many of `pieces` as fit, each with a share of the budget that grows with its score.

        An abstract with no room for a sentence gives its keywords alone.
        """
        weights = [math.sqrt(piece.score) for piece in pieces]
        for place, piece in enumerate(pieces):
            room = self._max_tokens - sum(each.tokens for each in self._entries)
            if piece.id in self._offered or not (entry := self._entry(piece)):
                continue
            share = int(room * weights[place] / sum(weights[place:]))
            bare = self._measure(replace(entry.piece, text=""), [])
            short = entry if entry.tokens <= share else self._clipped(entry, share)
            chosen = short if short and short.sentences else bare
            if chosen.tokens <= room and (chosen.sentences or chosen.piece.keywords):
                self._offered.add(piece.id)
                self._add(chosen)

    def finish(self) -> tuple[list[Piece], str, int]:
        """The pieces, their text, and its tokens. Counted whole, since tokens may merge across a join."""
        while True:
            pieces = [entry.piece for entry in self._entries]
            text = _GAP.join(piece.render(number) for number, piece in enumerate(pieces, 1))
            if (tokens := count_tokens(self._tokenizer, text)) <= self._max_tokens:
                return pieces, text, tokens
            last = self._entries.pop()
            if short := self._clipped(last, last.tokens - (tokens - self._max_tokens)):
                self._entries.append(short)

    def _entry(self, piece: Piece) -> _Entry | None:
        """None if all of it has been said."""
        if not piece.layer:
            return self._measure(piece, [])
        lines = piece.text.splitlines()
        if len(lines) == 1:
            lines = [piece.text[start:end] for start, end in sentence_spans(piece.text)]
        said = [entry.wording for entry in self._entries]
        fresh = [sentence for sentence in map(_Sentence.of, lines) if not any(map(sentence.is_in, said))]
        shown = {keyword for entry in self._entries for keyword in entry.piece.keywords}
        keywords = tuple(keyword for keyword in piece.keywords if keyword not in shown)
        return self._abstract(replace(piece, keywords=keywords), fresh)

    def _add(self, entry: _Entry) -> None:
        """A chunk must stay an exact slice, so it is the abstracts that give up what it repeats."""
        entries = []
        for old in self._entries:
            kept = [sentence for sentence in old.sentences if not sentence.is_in(entry.wording)]
            entries.append(old if len(kept) == len(old.sentences) else self._abstract(old.piece, kept))
        self._entries = [*filter(None, entries), entry]

    def _abstract(self, piece: Piece, sentences: list[_Sentence]) -> _Entry | None:
        text = ("\n" if "\n" in piece.text else " ").join(sentence.text for sentence in sentences)
        return self._measure(replace(piece, text=text), sentences) if sentences else None

    def _clipped(self, entry: _Entry, room: int) -> _Entry | None:
        """An abstract loses whole sentences, if it has one that fits."""
        piece = entry.piece
        for count in reversed(range(1, len(entry.sentences))):
            if (short := self._abstract(piece, entry.sentences[:count])) and short.tokens <= room:
                return short
        if piece.layer and self._entries:
            return None
        left = count_tokens(self._tokenizer, piece.text) - (entry.tokens - room)
        text = clip(self._tokenizer, piece.text, left)
        if not text or (left < _LEAST_CLIP and self._entries):
            return None
        end = None if piece.start is None else piece.start + len(text)
        return self._measure(replace(piece, text=text, end=end), [])

    def _measure(self, piece: Piece, sentences: list[_Sentence]) -> _Entry:
        tokens = count_tokens(self._tokenizer, piece.render(len(self._entries) + 1) + _GAP)
        return _Entry(piece, tokens, _wording(f"{piece.title} {piece.section} {piece.text}"), sentences)


def _wording(text: str) -> str:
    return f" {' '.join(terms(text, keep_stop_words=True))} "
