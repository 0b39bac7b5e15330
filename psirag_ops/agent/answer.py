"""What the agent returns. Each `to_json` gives exactly the fields."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, NamedTuple, Self

from psirag_ops.search.context import Piece


class Turn(NamedTuple):
    """An earlier question of the same conversation."""

    question: str
    answer: str | None


@dataclass(frozen=True)
class Found:
    """A chunk or an abstract that a search returned."""

    id: str
    document_id: str | None
    title: str
    layer: int
    via: str

    @classmethod
    def of(cls, piece: Piece) -> Self:
        return cls(piece.id, piece.document_id, piece.title, piece.layer, piece.via)


@dataclass(frozen=True)
class Step:
    kind: Literal["rewrite", "search", "read"]
    text: str
    """A follow-up question made to stand alone, a query, or the model's notes on what it read."""
    hits: tuple[Found, ...] = ()
    """What a search found, best first, or what the notes rest on."""

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"hits": [asdict(hit) for hit in self.hits]}


@dataclass(frozen=True)
class Citation:
    """A passage that the model was shown. A chunk's `text` is its document's from `start` to `end`.

    An abstract is no document's text, so it has only `sources`.
    """

    id: str
    document_id: str | None
    start: int | None
    end: int | None
    text: str
    layer: int
    title: str
    source: str | None
    section: str
    page: int | None
    sources: tuple[str, ...]
    """Up to ten documents: those that hold this chunk, or those beneath this abstract."""

    @classmethod
    def of(cls, piece: Piece) -> Self:
        return cls(**{field.name: getattr(piece, field.name) for field in fields(cls)})


@dataclass(frozen=True)
class Answer:
    answer: str | None
    """None when the corpus has none."""
    citations: tuple[Citation, ...]
    steps: tuple[Step, ...]
    version: int
    prompt_tokens: int
    completion_tokens: int

    def to_json(self) -> dict[str, Any]:
        citations = [asdict(citation) for citation in self.citations]
        return vars(self) | {"citations": citations, "steps": [step.to_json() for step in self.steps]}
