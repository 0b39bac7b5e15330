"""Chooses where a context's pieces come from, by how broad the question is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, get_args

from psirag_ops.errors import InputError
from psirag_ops.search.context.breadth import Breadth, breadth_of
from psirag_ops.search.context.candidates import Widen, from_the_top, nearest_abstracts, searched, widened
from psirag_ops.search.context.packing import Packing
from psirag_ops.search.context.pieces import Piece, to_pieces
from psirag_ops.search.hits import Hit
from psirag_ops.search.query import Query
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import View

MAX_TOKENS = 200_000

_USUAL_PIECE = 80  # tokens; it only sizes the first read
_ABSTRACTS_SHARE = 0.35  # of the budget, for an overview of one subject


@dataclass(frozen=True)
class Context:
    text: str
    """The pieces, numbered from 1, each under a line that names its source."""
    tokens: int
    """Of `text`, as the index's encoder counts."""
    pieces: list[Piece]
    version: int

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"pieces": [piece.to_json() for piece in self.pieces]}


def context(
    view: View, question: str, max_tokens: int, settings: SearchSettings, *, widen: Widen | None = None
) -> Context:
    """In mode `auto` the wording decides between chunks and abstracts; other modes give their hits."""
    if isinstance(max_tokens, bool) or not isinstance(max_tokens, int) or not 1 <= max_tokens <= MAX_TOKENS:
        raise InputError(f"max_tokens must be a whole number from 1 to {MAX_TOKENS:,}")
    if widen not in (None, *get_args(Widen)):
        raise InputError(f"cannot widen to {widen!r}; choose children or parents")
    query, batch = Query.of(question, view), max_tokens // _USUAL_PIECE + 4
    breadth = breadth_of(query.text) if settings.mode == "auto" else Breadth.FACT
    packing = Packing(query.encoder.tokenizer, max_tokens)

    def pieces(batches: Iterable[list[Hit]]) -> Iterator[Piece]:
        for hits in batches:
            yield from to_pieces(view, widened(view, query, hits, widen) if widen else hits)

    if breadth is Breadth.WHOLE:
        batches = from_the_top(view, query, min(batch, 16))
        if (first := next(batches, [])) and first[0].layer and not widen:
            packing.spread(to_pieces(view, first))
        packing.fill(pieces(chain([first], batches)))
    else:
        if breadth is Breadth.SUBJECT:
            packing.fill(pieces([nearest_abstracts(view, query, min(batch, 200))]), _ABSTRACTS_SHARE)
        packing.fill(pieces(searched(view, query, batch, settings)))
    chosen, text, tokens = packing.finish()
    return Context(text, tokens, chosen, view.manifest.version)
