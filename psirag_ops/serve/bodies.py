"""What a request may say, and how much of it."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from psirag_ops.search.context import MAX_TOKENS, Widen
from psirag_ops.search.query import MAX_K, MAX_QUERY_CHARACTERS
from psirag_ops.settings.search import Mode

MAX_BODY_BYTES = 1 << 20
MAX_BATCH = 100
MAX_BATCH_HITS = 10_000
MAX_CONDITIONS = 64


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character; remove it")
    return text


Text = Annotated[str, AfterValidator(_without_nul)]
Question = Annotated[str, Field(min_length=1, max_length=MAX_QUERY_CHARACTERS), AfterValidator(_without_nul)]
Count = Annotated[int, Field(strict=True, ge=1)]


def _flat(where: Any) -> Any:
    """Checked here because a union's own errors list every branch that failed."""
    if not isinstance(where, str | list | dict | None):
        raise ValueError('write it like {"team": "ops"} or ["team=ops", "year>=2020"]')
    conditions = [where] if isinstance(where, str) else where or []
    if len(conditions) > MAX_CONDITIONS:
        raise ValueError(f"has more than {MAX_CONDITIONS} conditions; use fewer")
    for name in conditions:
        if not isinstance(name, str):
            raise ValueError('a list holds clauses like "team=ops"')
        test = where[name] if isinstance(where, dict) else []
        values = test.values() if isinstance(test, dict) else test if isinstance(test, list) else [test]
        for value in [name, *values]:
            if not isinstance(value, str | int | float):
                raise ValueError(
                    f'{name[:80]!r} takes a value, a list of values or a range like {{"gte": 2020}}'
                )
            _without_nul(str(value))
    return where


Value = str | bool | int | float
Filter = Annotated[
    str | list[str] | dict[str, Value | list[Value] | dict[str, Value]] | None, BeforeValidator(_flat)
]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Reading(Body):
    mode: Mode | None = None
    """The server's own setting unless given."""
    groups: list[Text] | None = Field(None, max_length=10_000, examples=[[]])
    """Read as just these of the caller's groups. All of them unless given."""


class Scoped(Reading):
    where: Filter = Field(None, examples=[{"team": ["ops", "dev"], "year": {"gte": 2020}}])
    """Conditions on metadata, all of which must hold: an object, or clauses like `year>=2020`."""


class ShowBody(Reading):
    document: Text = Field(min_length=1, max_length=4096)
    query: Question | None = None
    """To rank the document for."""


class SearchBody(Scoped):
    query: Question
    k: Count = Field(5, le=MAX_K)


class BatchBody(Scoped):
    queries: list[Question] = Field(min_length=1, max_length=MAX_BATCH)
    k: Count = Field(5, le=MAX_K)

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if len(self.queries) * self.k > MAX_BATCH_HITS:
            raise ValueError(f"queries times k is more than {MAX_BATCH_HITS:,}; split the batch")
        return self


class ContextBody(Scoped):
    question: Question
    max_tokens: Count = Field(2000, le=MAX_TOKENS)
    widen: Widen | None = None


class Turn(Body):
    question: Question
    answer: Text | None


class AskBody(Scoped):
    question: Question
    long: bool = False
    """A full answer in place of a few words."""
    history: list[Turn] = Field([], max_length=100)
    """Earlier questions and their answers, oldest first, so that this one may refer to them."""
