"""The replies that the model may give. Any other is malformed, and the client asks again.

The shape depends on the prompt, so a server that enforces schemas cannot cite a passage that it was not
shown or search past the last round. For other servers, validation holds the same line.
"""

from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, create_model, model_validator

_BRIEF = 500  # characters
_NO_ANSWER = ("no_answer", "no answer")

# These limits keep a model that rambles from being cut off. They are no reason to refuse a reply.
_Notes = Annotated[str, Field(json_schema_extra={"maxLength": _BRIEF}), AfterValidator(lambda s: s[:_BRIEF])]
_FEW: dict[str, Any] = {"maxItems": 12}


def _has_words(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError("has no words")
    return " ".join(text.replace("\0", " ").split())


def _says_something(text: str) -> str:
    """A symbol can be an answer, but an ellipsis is none."""
    if not "".join(text.split()).strip(".…"):
        raise ValueError("is blank")
    return text.strip()


_Query = Annotated[_Notes, AfterValidator(_has_words)]


class Conclude(BaseModel):
    action: Literal["answer"]
    answer: Annotated[str, AfterValidator(_says_something)]
    sources: list[int]


class Search(BaseModel):
    action: Literal["search"]
    query: _Query
    sources: list[int] = []


class GiveUp(BaseModel):
    action: Literal["no_answer"]


class Reply(BaseModel):
    notes: _Notes
    move: Conclude | Search | GiveUp

    @model_validator(mode="after")
    def _action_is_no_answer(self) -> Self:
        """A small model opens an answer, and then writes the name of the other action into it."""
        if isinstance(self.move, Conclude) and self.move.answer.lower().strip(".") in _NO_ANSWER:
            self.move = GiveUp(action="no_answer")
        return self


class Rewrite(BaseModel):
    question: _Query


@cache
def reply_type(passages: int, *, may_search: bool) -> type[Reply]:
    """For a prompt whose passages are numbered from 1 to `passages`."""
    moves: list[Any] = []
    numbers: Any = list[Annotated[int, Field(ge=1, le=passages)]]
    if passages:
        cited = Field(min_length=1, json_schema_extra=_FEW)
        moves.append(create_model("Conclude", __base__=Conclude, sources=(numbers, cited)))
    if may_search:
        kept: Any = (
            (numbers, Field([], json_schema_extra=_FEW)) if passages else (list[int], Field([], max_length=0))
        )
        moves.append(create_model("Search", __base__=Search, sources=kept))
    any_move: Any = reduce(or_, [*moves, GiveUp])
    return create_model("Reply", __base__=Reply, move=(any_move, ...))
