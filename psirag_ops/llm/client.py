"""Asks a model for a reply of a given shape, until it gives one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, Self, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from psirag_ops.llm.errors import ReplyError, TooLongError
from psirag_ops.llm.meter import Meter
from psirag_ops.llm.server import Server
from psirag_ops.llm.text import defuse, final_json
from psirag_ops.llm.wire import Failure, Fault, Reply
from psirag_ops.settings.base import explain
from psirag_ops.settings.llm import LlmSettings

Value = TypeVar("Value", bound=BaseModel)
Message = Mapping[str, str]
"""`role` and `content`."""

ATTEMPTS = 5
TEMPLATE_TOKENS = 128  # more than a chat template adds to a short conversation
_MAX_REASONING_TOKENS = 16_384
# What a server may not know, by the words in its complaint. Each is given up once, for all later calls.
_OPTIONAL = {
    "max_tokens": ("max_completion_tokens",),
    "temperature": ("temperature",),
    "json_schema": ("response_format", "json_schema"),
    "json_object": ("response_format", "json_object"),
}


@dataclass(frozen=True)
class Completion(Generic[Value]):
    value: Value
    prompt_tokens: int
    completion_tokens: int
    """Both count every attempt."""


class Chat:
    """Thread-safe. `meter` sees every call, also those of a `complete` that fails."""

    def __init__(self, settings: LlmSettings, meter: Meter | None = None) -> None:
        self._settings = settings
        self._server = Server(settings, meter or Meter())
        self._unknown: set[str] = set()
        self._reasoning_tokens = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def context_length(self) -> int | None:
        """None if neither the settings nor a server that is up tell it."""
        return min(filter(None, (self._settings.context_length, self._server.context_length())), default=None)

    def complete(
        self, messages: Sequence[Message], reply: type[Value], *, max_tokens: int
    ) -> Completion[Value]:
        """The model's reply as a `reply`. Describe it in the messages: not every server enforces a schema.

        A reply that is cut off gets twice `max_tokens`, and a model that reasons gets more room for that.
        Raises `ReplyError` (or its `TooLongError`), `RejectedError`, `UnavailableError` or `BudgetError`.
        """
        safe = [{**message, "content": defuse(message["content"])} for message in messages]
        most_prompt = len(orjson.dumps([safe, _schema(reply)])) + TEMPLATE_TOKENS  # a token is a byte or more
        room, ceiling = max_tokens + self._reasoning_tokens, self.context_length
        prompt_tokens = completion_tokens = attempt = 0
        while True:
            room, unknown = min(room, ceiling or room), frozenset(self._unknown)
            result = self._server.send(self._body(safe, reply, room, attempt, unknown), most_prompt + room)
            if isinstance(result, Failure):
                if result.fault is Fault.TOO_LONG:
                    if room <= max_tokens:
                        raise TooLongError(f"the prompt does not fit the model's context ({result.message})")
                    room = ceiling = max(max_tokens, room // 2)
                    continue
                if self._do_without(result.message, unknown):
                    continue
                problem = result.message
            else:
                prompt_tokens += result.tokens[0]
                completion_tokens += result.tokens[1]
                value = _parse(result, reply)
                if not isinstance(value, str):
                    return Completion(value, prompt_tokens, completion_tokens)
                problem = value
                if result.cut_off:
                    room = self._more_room(room, max_tokens, result)
            if (attempt := attempt + 1) == ATTEMPTS:
                raise ReplyError(f"the model gave no usable reply in {ATTEMPTS} tries ({problem})")
            if isinstance(result, Failure):
                self._server.pause(attempt - 1)

    def stop(self) -> None:
        """Calls in flight may end; waiting and later ones fail."""
        self._server.stop()

    def close(self) -> None:
        self._server.close()

    def _body(
        self,
        messages: Sequence[Message],
        reply: type[BaseModel],
        room: int,
        attempt: int,
        unknown: frozenset[str],
    ) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._settings.model, "messages": messages}
        if "temperature" not in unknown:
            body["temperature"] = attempt / 5  # at 0, asking again would get the same bad reply
        if "json_schema" not in unknown:
            schema = {"name": reply.__name__.strip("_"), "schema": _schema(reply)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif "json_object" not in unknown:
            body["response_format"] = {"type": "json_object"}
        limit = "max_completion_tokens" if "max_tokens" in unknown else "max_tokens"
        return body | self._settings.request | {limit: room}

    def _do_without(self, complaint: str, unknown: frozenset[str]) -> bool:
        if complaint.startswith(("HTTP 400", "HTTP 422", "HTTP 501")):
            for feature, words in _OPTIONAL.items():
                if feature not in unknown and any(word in complaint for word in words):
                    self._unknown.add(feature)
                    return True
        return False

    def _more_room(self, room: int, max_tokens: int, cut: Reply) -> int:
        if not cut.reasoned:
            return max(room, 2 * max_tokens)
        reasoning = min(_MAX_REASONING_TOKENS, 3 * room)
        self._reasoning_tokens = max(self._reasoning_tokens, reasoning)
        return max_tokens + reasoning


def _parse(result: Reply, reply: type[Value]) -> Value | str:
    """The value, or what is wrong with the reply, in words that quote none of it."""
    if result.cut_off:
        return "the reply was cut off"
    if not result.content.strip():
        return "the reply was empty"
    if (found := final_json(result.content)) is None:
        return "the reply was not a JSON object"
    try:
        return reply.model_validate_json(found)
    except ValidationError as error:
        return f"the reply was malformed: {explain(error)[:200]}"


@cache
def _schema(reply: type[BaseModel]) -> dict[str, Any]:
    return reply.model_json_schema()
