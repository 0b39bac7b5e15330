"""What the agent returns. Each `to_json` gives exactly the fields."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, Self

from psirag_ops.search.hits import Hit


class Turn(NamedTuple):
    """An earlier question of the same conversation."""

    question: str
    answer: str | None


@dataclass(frozen=True)
class Seen:
    """A chunk or an abstract that the model was shown."""

    id: str
    document_id: str | None
    title: str
    layer: int
    via: str

    @classmethod
    def of(cls, hit: Hit) -> Self:
        return cls(hit.id, hit.document_id, hit.title, hit.layer, hit.via)


@dataclass(frozen=True)
class Step:
    kind: Literal["rewrite", "search", "read"]
    text: str
    """A follow-up question made to stand alone, a query, or the model's notes on what it read."""
    hits: tuple[Seen, ...] = ()
    """What a search found, best first, or what the notes rest on."""

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"hits": [asdict(hit) for hit in self.hits]}


@dataclass(frozen=True)
class Citation:
    """A passage that the model was shown. A chunk's `text` is its document's from `start` to `end`."""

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
