"""Asks a model for a reply of a given shape, until it gives one."""

import json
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
_LIMITS = ("max_completion_tokens", "max_tokens")
_CUT_OFF = "the reply was cut off"
_CUT_OFFS_BEFORE_BOUNDS = 2
_PADDING = " Thank you." * 4
_PROBE_TOKENS = 16  # the least that every server accepts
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
        self._server = Server(settings, settings.model or "", meter or Meter())
        self._extra = {key: value for key, value in settings.request.items() if key not in _LIMITS}
        limits = map(settings.request.get, _LIMITS)
        self._given_limit = next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)
        self._cut_counts: set[int] = set()
        self._unknown = {"max_tokens"} if "max_completion_tokens" in settings.request else set()
        self._reasoning_tokens = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def context_length(self) -> int | None:
        """None if neither the settings nor a server that is up tell it, and no prompt has been cut."""
        cut = [2 * count for count in tuple(self._cut_counts)]  # a server keeps all that fits, or half
        return min(
            filter(None, (self._settings.context_length, self._server.context_length(), *cut)), default=None
        )

    def complete(
        self, messages: Sequence[Message], reply: type[Value], *, max_tokens: int
    ) -> Completion[Value]:
        """The model's reply as a `reply`. Describe it in the messages: not every server enforces a schema.

        A reply that is cut off gets twice `max_tokens`, and a model that reasons gets more room for that,
        unless `llm.request` sets the limit.
        Raises `ReplyError` (or its `TooLongError`), `RejectedError`, `UnavailableError` or `BudgetError`.
        """
        safe = [{**message, "content": defuse(message["content"])} for message in messages]
        # A token is a byte or more.
        most_prompt = len(orjson.dumps([safe, json_schema(reply, bounded=True)])) + TEMPLATE_TOKENS
        room, ceiling = max_tokens + self._reasoning_tokens, self.context_length
        # xgrammar, which vLLM uses, ends a string of bounded length at its first quote or line break. So
        # only llama-server gets the bounds at once; elsewhere they are the last resort against rambling.
        safe_bounds = {model.on_llama_server for model in self._server.served()} == {True}
        prompt_tokens = completion_tokens = attempt = cut_offs = 0
        while True:
            room, unknown = self._given_limit or min(room, ceiling or room), frozenset(self._unknown)
            schema = json_schema(reply, bounded=safe_bounds or cut_offs >= _CUT_OFFS_BEFORE_BOUNDS)
            body = self._body(safe, reply.__name__.strip("_"), schema, attempt, unknown)
            result = self._send(body, room, most_prompt)
            if isinstance(result, Reply):
                prompt_tokens += result.tokens[0]
                completion_tokens += result.tokens[1]
                if self._prompt_was_cut(result, body, most_prompt) or self._context_ran_out(result, room):
                    raise TooLongError("the prompt and a reply do not fit the model's context")
                value = _parse(result, reply)
                if not isinstance(value, str):
                    return Completion(value, prompt_tokens, completion_tokens)
                problem = value
                if result.cut_off:
                    room = self._more_room(room, max_tokens, reasoned=result.reasoned)
                    cut_offs += not result.reasoned
            elif result.fault is Fault.TOO_LONG:
                if room <= max_tokens or self._given_limit:
                    raise TooLongError(f"the prompt does not fit the model's context ({result.message})")
                room = ceiling = max(max_tokens, room // 2)
                continue
            elif result.fault is Fault.OUT_OF_TOKENS:
                problem, room = _CUT_OFF, self._more_room(room, max_tokens, reasoned=True)
            elif self._do_without(problem := result.message, unknown):
                continue
            if (attempt := attempt + 1) == ATTEMPTS:
                if problem == _CUT_OFF and self._given_limit:
                    problem += f" at the {self._given_limit:,} tokens that llm.request allows"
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
        name: str,
        schema: dict[str, Any],
        attempt: int,
        unknown: frozenset[str],
    ) -> dict[str, Any]:
        body: dict[str, Any] = {"messages": messages}
        if "temperature" not in unknown:
            body["temperature"] = attempt / 5  # at 0, asking again would get the same bad reply
        if "json_schema" not in unknown:
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}
        elif "json_object" not in unknown:
            body["response_format"] = {"type": "json_object"}
        return body | self._extra | {"max_completion_tokens" if "max_tokens" in unknown else "max_tokens": 0}

    def _send(self, body: dict[str, Any], room: int, most_prompt: int) -> Reply | Failure:
        limited = body | {name: room for name in _LIMITS if name in body}
        return self._server.send("chat/completions", limited, Reply.parse, most_prompt + room)

    def _context_ran_out(self, result: Reply, room: int) -> bool:
        """vLLM and llama-server lower `max_tokens` to what the context has left, so more would not help."""
        if not (result.cut_off and result.counted):
            return False
        context = self._server.context_length()
        return sum(result.tokens) >= context - 1 if context else 0 < result.tokens[1] < 0.9 * room

    def _prompt_was_cut(self, result: Reply, body: dict[str, Any], most_prompt: int) -> bool:
        """Ollama drops the start of a long prompt and answers. Only the count in `usage` shows it.

        Every prompt that it cuts has the same count. So a count that could be that one is put to the
        test: the same prompt with a few more words must not count the same.
        """
        count, (*earlier, last) = result.tokens[0], body["messages"]
        if not result.counted or self._server.context_length():  # a server that tells its context refuses
            return False
        if count not in self._cut_counts and _may_be_cut(count, body["messages"]):
            longer = body | {"messages": [*earlier, {**last, "content": last["content"] + _PADDING}]}
            again = self._send(longer, _PROBE_TOKENS, most_prompt + len(_PADDING))
            if isinstance(again, Reply) and again.tokens[0] == count:
                self._cut_counts.add(count)
        return count in self._cut_counts

    def _do_without(self, complaint: str, unknown: frozenset[str]) -> bool:
        if complaint.startswith(("HTTP 400", "HTTP 422", "HTTP 501")):
            for feature, words in _OPTIONAL.items():
                if feature not in unknown and any(word in complaint for word in words):
                    self._unknown.add(feature)
                    return True
        return False

    def _more_room(self, room: int, max_tokens: int, *, reasoned: bool) -> int:
        if not reasoned:
            return max(room, 2 * max_tokens)
        reasoning = min(_MAX_REASONING_TOKENS, 3 * room)
        self._reasoning_tokens = max(self._reasoning_tokens, reasoning)
        return max_tokens + reasoning


def _parse(result: Reply, reply: type[Value]) -> Value | str:
    """The value, or what is wrong with the reply, in words that quote none of it."""
    if result.cut_off:
        return _CUT_OFF
    if not result.content.strip():
        return "the reply was empty"
    if (found := final_json(result.content)) is None:
        return "the reply was not a JSON object"
    try:
        return reply.model_validate_json(found)
    except ValidationError as error:
        return f"the reply was malformed: {explain(error)[:200]}"


def _may_be_cut(count: int, messages: Sequence[Message]) -> bool:
    """Whether `count` is about a round context length or half of one, or too few tokens for so much text."""
    is_round = any((count + 1) % step <= 5 for step in (512, 500))
    return count >= 499 and (is_round or 7 * count < sum(len(each["content"]) for each in messages))


@cache
def json_schema(reply: type[BaseModel], *, bounded: bool) -> dict[str, Any]:
    """With the bounds on its strings' lengths, or without."""

    def unbound(part: dict[str, Any]) -> dict[str, Any]:
        is_string = part.get("type") == "string"
        return {key: value for key, value in part.items() if not (is_string and key.endswith("Length"))}

    schema = reply.model_json_schema()
    return schema if bounded else json.loads(json.dumps(schema), object_hook=unbound)
