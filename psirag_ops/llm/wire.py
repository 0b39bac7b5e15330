"""What servers send back. vLLM, llama-server and hosted services agree on replies, and little else."""

import re
from dataclasses import dataclass
from enum import Enum, auto

import orjson
from pydantic import BaseModel, Field

from psirag_ops.llm.text import shows_reasoning

_TOO_LONG = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum context length|max_model_len|maximum model length"
    r"|(?:prompt|input|request)(?: is)? too (?:long|large)|context (?:length|window|size)",
    re.IGNORECASE,
)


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


class Reply(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None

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
        return usage.prompt_tokens or 0, usage.completion_tokens or 0

    def with_usage(self, request: bytes) -> "Reply":
        """A server that reports no usage is taken to have spent a token on every four bytes."""
        guess = _Usage(prompt_tokens=len(request) // 4, completion_tokens=len(self.content.encode()) // 4)
        return self if any(self.tokens) else self.model_copy(update={"usage": guess})


class _LlamaMeta(BaseModel):
    n_ctx: int | None = None


class Model(BaseModel):
    id: str
    aliases: list[str] = []
    owned_by: str | None = None
    max_model_len: int | None = None
    meta: _LlamaMeta | None = None

    @property
    def context_length(self) -> int | None:
        return self.max_model_len or (self.meta.n_ctx if self.meta else None)

    @property
    def answers_to_any_name(self) -> bool:
        return self.owned_by == "llamacpp"

    def goes_by(self, name: str) -> bool:
        """llama-server's name for a model is by default its file's, which nobody types in full."""
        return any(name.casefold() in own.casefold() for own in (self.id, *self.aliases))


class Models(BaseModel):
    data: list[Model]


class Fault(Enum):
    OUTAGE = auto()
    """The server is down or busy."""
    REJECTED = auto()
    """It will refuse every request."""
    TOO_LONG = auto()
    REQUEST = auto()
    """It failed on this request, and may not on the next try."""


@dataclass(frozen=True)
class Failure:
    fault: Fault
    message: str
    retry_after: float = 0.0

    @classmethod
    def of(cls, status: int, body: str, retry_after: str = "") -> "Failure":
        if status in (401, 402, 403, 404, 405) or 300 <= status < 400 or "insufficient_quota" in body:
            fault = Fault.REJECTED
        elif status in (408, 429) or status > 501:
            fault = Fault.OUTAGE
        elif status == 413 or (status < 500 and _TOO_LONG.search(body)):
            fault = Fault.TOO_LONG
        else:
            fault = Fault.REQUEST
        wait = float(retry_after) if re.fullmatch(r"\d+(\.\d+)?", retry_after) else 0.0
        return cls(fault, f"HTTP {status}: {_error_message(body)}".removesuffix(": "), wait)


def _error_message(body: str) -> str:
    try:
        message = orjson.loads(body)
    except ValueError:
        message = body
    for field in ("error", "message", "detail"):
        if isinstance(message, dict):
            message = message.get(field, message)
    return " ".join("".join(c if c.isprintable() else " " for c in str(message)[:300]).split()).rstrip(".")
