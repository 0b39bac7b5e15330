"""What servers send back. vLLM, llama-server and hosted services agree on replies, and little else."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto

import orjson
from pydantic import BaseModel, Field

from psirag_ops.llm.text import shows_reasoning

_TOO_LONG = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum context length|max_model_len|maximum model length"
    r"|(?:prompt|input|request)(?: is)? too (?:long|large)|context (?:length|window|size)"
    r"|max_\w*tokens\W* (?:is too large|must be less)|must have less than \d+ tokens",
    re.IGNORECASE,
)
_TOO_LONG_TO_EMBED = "too large to process"  # llama-server says so with a 500
_OUT_OF_TOKENS = re.compile(r"output limit was reached|max completion tokens reached", re.IGNORECASE)


class _Message(BaseModel):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class Reply(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None
    counted: bool = True
    """Whether the server reported the usage itself."""

    @classmethod
    def parse(cls, answer: bytes, request: bytes) -> "Reply":
        """A server that reports no usage is taken to have spent a token on every four bytes."""
        reply = cls.model_validate_json(answer)
        guess = _Usage(prompt_tokens=len(request) // 4, completion_tokens=len(reply.content.encode()) // 4)
        return reply if any(reply.tokens) else reply.model_copy(update={"usage": guess, "counted": False})

    @property
    def content(self) -> str:
        return self.choices[0].message.content or ""

    @property
    def cut_off(self) -> bool:
        return self.choices[0].finish_reason == "length"

    @property
    def reasoned(self) -> bool:
        """Some servers set the reasoning apart, some leave it in the content, and some hide it."""
        message = self.choices[0].message
        return (
            bool(message.reasoning or message.reasoning_content)
            or not self.content
            or shows_reasoning(self.content)
        )

    @property
    def tokens(self) -> tuple[int, int]:
        usage = self.usage or _Usage()
        prompt = usage.prompt_tokens or 0
        # Some servers count hidden reasoning only in the total.
        return prompt, max(usage.completion_tokens or 0, (usage.total_tokens or 0) - prompt)


class _LlamaMeta(BaseModel):
    n_ctx: int | None = None


class ServedModel(BaseModel):
    id: str
    aliases: list[str] = []
    root: str | None = None
    """vLLM gives the folder or hub name of the weights here."""
    owned_by: str | None = None
    max_model_len: int | None = None
    meta: _LlamaMeta | None = None

    @property
    def context_length(self) -> int | None:
        return self.max_model_len or (self.meta.n_ctx if self.meta else None)

    @property
    def on_llama_server(self) -> bool:
        return self.owned_by == "llamacpp"

    def goes_by(self, name: str) -> bool:
        """llama-server's name for a model is by default its file's, which nobody types in full."""
        return any(name.casefold() in own.casefold() for own in (self.id, *self.aliases))


class Models(BaseModel):
    data: list[ServedModel]


class Fault(Enum):
    OUTAGE = auto()
    """The server is down or busy."""
    THROTTLED = auto()
    """It is up, and asks for fewer calls or for a wait."""
    REJECTED = auto()
    """It will refuse every request."""
    TOO_LONG = auto()
    OUT_OF_TOKENS = auto()
    """The model used up the reply's tokens on reasoning, which some servers report as an error."""
    REQUEST = auto()
    """It failed on this request, and may not on the next try."""


@dataclass(frozen=True)
class Failure:
    fault: Fault
    message: str
    retry_after: float = 0.0

    @classmethod
    def of(cls, status: int, body: str, headers: Mapping[str, str]) -> "Failure":
        wait = _retry_after(headers)
        if status in (401, 402, 403, 404, 405) or 300 <= status < 400 or "insufficient_quota" in body:
            fault = Fault.REJECTED
        elif status == 429 or (status > 501 and wait):
            fault = Fault.THROTTLED
        elif status == 408 or status > 501:
            fault = Fault.OUTAGE
        elif _OUT_OF_TOKENS.search(body):
            fault = Fault.OUT_OF_TOKENS
        elif status == 413 or (status < 500 and _TOO_LONG.search(body)) or _TOO_LONG_TO_EMBED in body:
            fault = Fault.TOO_LONG
        else:
            fault = Fault.REQUEST
        return cls(fault, f"HTTP {status}: {_error_message(body)}".removesuffix(": "), wait)


def _retry_after(headers: Mapping[str, str]) -> float:
    """In seconds. The header holds seconds or a date; OpenAI and Azure add one in milliseconds."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    until, now = (parsedate_tz(headers.get(name, "")) for name in ("retry-after", "date"))
    return max(0.0, mktime_tz(until) - (mktime_tz(now) if now else time.time())) if until else 0.0


def _error_message(body: str) -> str:
    try:
        message = orjson.loads(body)
    except ValueError:
        message = body
    for field in ("error", "message", "detail"):
        if isinstance(message, dict):
            message = message.get(field, message)
    return " ".join("".join(c if c.isprintable() else " " for c in str(message)[:300]).split()).rstrip(".")
