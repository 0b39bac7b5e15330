"""What the routes answer. Hits, contexts and answers are the library's own types."""

from dataclasses import dataclass
from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel, ConfigDict

from psirag_ops.search.history import Changes
from psirag_ops.search.hits import Hit
from psirag_ops.settings.search import Mode
from psirag_ops.store.manifest import Status


class Reply(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Problem(Reply):
    detail: str
    """The cause, and what to do next."""


class SearchReply(Reply):
    version: int
    hits: list[Hit]


class BatchReply(Reply):
    version: int
    results: list[SearchReply]
    """In the order of the queries."""


@dataclass(frozen=True)
class ChangesReply(Changes):
    version: int
    rolled_back: int | None
    """The version that this one replaced in a rollback."""


class Health(Reply):
    version: int


class StatusReply(Status):
    model_config = Reply.model_config

    name: str
    """The corpus's name."""
    groups: list[str]
    """The caller's."""
    mode: Mode
    """Of a search that names none."""
    modes: list[Mode]
    can_ask: bool
    """Whether the server has a language model."""


def to_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def reply(value: Any) -> Response:
    """Spares FastAPI's second validation of values that were built from their types."""
    return Response(to_json(value), media_type="application/json")
