"""The agent's rounds: search, let the model read, and search again until it answers or must stop."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from psirag_ops.agent.answer import Answer, Citation, Found, Step, Turn
from psirag_ops.agent.evidence import Evidence
from psirag_ops.agent.moves import Conclude, GiveUp, Reply, Rewrite, reply_type
from psirag_ops.agent.prompts import estimate_tokens, reading_prompt, rewriting_prompt
from psirag_ops.errors import InputError
from psirag_ops.llm.client import TEMPLATE_TOKENS, Chat, Message, Value
from psirag_ops.llm.errors import TooLongError
from psirag_ops.search.context import Piece, context
from psirag_ops.search.query import Query
from psirag_ops.settings.base import explain
from psirag_ops.settings.llm import LlmSettings
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import View

ROUNDS = 3
MAX_ROUNDS = 10
MAX_TOKENS = 32_000

_SEARCH_TOKENS = 2000  # of context from one search
_LEAST_ROOM, _MOST_ROOM = 800, 6000  # for passages in one prompt; the least holds a chunk of the default size
_SHORT_REPLY, _LONG_REPLY = 320, 800
_PAPER_PASSAGES = 5
_ALWAYS_READ, _LEAST_CHANCE = 6, 0.01
_HISTORY = TypeAdapter(list[Turn])


def ask(
    view: View,
    question: str,
    llm: LlmSettings,
    search: SearchSettings,
    *,
    history: Iterable[tuple[str, str | None]] = (),
    long: bool = False,
    rounds: int = ROUNDS,
    max_tokens: int = MAX_TOKENS,
    reorganise: bool = True,
    on_step: Callable[[Step], None] | None = None,
    chat: Chat | None = None,
) -> Answer:
    """Answer from what `view` shows, with up to `rounds` searches after the first.

    `history` holds the earlier questions and answers of a conversation. Prompts and rounds are cut to
    keep the model's tokens within `max_tokens`. With `reorganise`, the model adds descriptive and thematic
    words to its queries. Questions asked at once should share a `chat`, which limits the calls in flight.

    Raises `InputError`, `UnavailableError`, or `ReplyError` if the model's replies stay malformed.
    """
    require_server(llm)
    question = Query(question, view.manifest.encoder).text
    if not isinstance(rounds, int) or not 0 <= rounds <= MAX_ROUNDS:
        raise InputError(f"rounds must be a whole number from 0 to {MAX_ROUNDS}")
    try:
        turns = _HISTORY.validate_python(list(history))
    except ValidationError as error:
        raise InputError(f"history is a list of (question, answer) pairs; {explain(error)}") from None
    with nullcontext(chat) if chat else Chat(llm) as client:
        inquiry = _Inquiry(view, client, search, question, long, reorganise, max_tokens, on_step)
        return inquiry.answer(inquiry.rewrite(turns) if turns else question, rounds)


def require_server(llm: LlmSettings) -> None:
    if not llm.url:
        raise InputError(
            "answering needs a language model behind an OpenAI-compatible server. Start one, as with "
            "`vllm serve MODEL` on a GPU or `llama-server -m MODEL.gguf --port 8000` on a CPU, and add "
            "--llm-url http://localhost:8000/v1 --llm-model MODEL. `psirag search` and `psirag context` "
            "need none"
        )


@dataclass
class _Inquiry:
    view: View
    chat: Chat
    search: SearchSettings
    question: str
    long: bool
    reorganise: bool
    max_tokens: int
    on_step: Callable[[Step], None] | None
    evidence: Evidence = field(default_factory=Evidence)
    steps: list[Step] = field(default_factory=list)
    prompt_tokens: int = 0
    completion_tokens: int = 0
    most_room: int = _MOST_ROOM
    """Lowered when the server refuses a prompt as too long."""

    def rewrite(self, history: Sequence[Turn]) -> str:
        """A follow-up like "And who runs it?" would find nothing."""
        prompt = rewriting_prompt(self.question, history)
        if _size(prompt) + _SHORT_REPLY > self._left:
            raise self._no_room()
        self._record("rewrite", rewritten := self._call(prompt, Rewrite, _SHORT_REPLY).question)
        return rewritten

    def answer(self, query: str, rounds: int) -> Answer:
        asked = set[str]()
        while True:
            if query.casefold() in asked:  # the same passages would get the same reply
                rounds = 0
            else:
                asked.add(query.casefold())
                self._retrieve(query, rounds)
            reply, shown = self._read(rounds)
            move = reply.move
            sources = [] if isinstance(move, GiveUp) else [shown[n - 1] for n in dict.fromkeys(move.sources)]
            self._record("read", reply.notes, sources)
            if isinstance(move, Conclude | GiveUp):
                return Answer(
                    answer=move.answer if isinstance(move, Conclude) else None,
                    citations=tuple(map(Citation.of, sources)),
                    steps=tuple(self.steps),
                    version=self.view.manifest.version,
                    prompt_tokens=self.prompt_tokens,
                    completion_tokens=self.completion_tokens,
                )
            self.evidence.keep(sources)
            query, rounds = move.query, rounds - 1

    def _retrieve(self, query: str, rounds: int) -> None:
        room, _ = self._plan(rounds)
        # The encoder's tokens are about two thirds of a prompt's estimate.
        hits = context(self.view, query, min(_SEARCH_TOKENS, room * 2 // 3), self.search).pieces
        if self.search.preset == "paper":
            hits = hits[:_PAPER_PASSAGES]
        elif self.search.mode == "auto" and not (self.search.reranker or any(hit.layer for hit in hits)):
            # These scores are probabilities. Unlikely passages cost tokens, and mislead a small model.
            hits = hits[:_ALWAYS_READ] + [hit for hit in hits[_ALWAYS_READ:] if hit.score >= _LEAST_CHANCE]
        self.evidence.add(hits)
        self._record("search", query, hits)

    def _read(self, rounds: int) -> tuple[Reply, list[Piece]]:
        """The model's reply, and the passages that its numbers stand for."""
        while True:
            room, may_search = self._plan(rounds)
            shown = self.evidence.within(room)
            if self.evidence and not shown:
                raise self._no_room()
            if not shown and not may_search:
                return Reply(notes="Nothing was found.", move=GiveUp(action="no_answer")), shown
            prompt, reply = self._prompt(shown, may_search), reply_type(len(shown), may_search=may_search)
            try:
                return self._call(prompt, reply, self._reply_tokens), shown
            except TooLongError:
                if not shown:
                    raise
                self.most_room = (_size(prompt) - _size(self._prompt([], may_search))) * 2 // 3

    def _plan(self, rounds: int) -> tuple[int, bool]:
        """The next prompt's room for passages, and whether another call can follow it."""
        fixed = _size(self._prompt([], may_search=False)) + self._reply_tokens
        calls = max(1, min(rounds + 1, self._left // (fixed + 2 * _LEAST_ROOM)))
        window = min(self._left // calls, self.chat.context_length or self._left)
        if window - fixed < _LEAST_ROOM // 4:
            raise self._no_room()
        return min(window - fixed, self.most_room), calls > 1

    def _prompt(self, shown: Sequence[Piece], may_search: bool) -> Sequence[Message]:
        return reading_prompt(
            self.question,
            shown,
            self.steps,
            long=self.long,
            reorganise=self.reorganise,
            may_search=may_search,
        )

    def _call(self, prompt: Sequence[Message], reply: type[Value], max_tokens: int) -> Value:
        completion = self.chat.complete(prompt, reply, max_tokens=max_tokens)
        self.prompt_tokens += completion.prompt_tokens
        self.completion_tokens += completion.completion_tokens
        return completion.value

    def _record(
        self, kind: Literal["rewrite", "search", "read"], text: str, hits: Sequence[Piece] = ()
    ) -> None:
        self.steps.append(step := Step(kind, text, tuple(map(Found.of, hits))))
        if self.on_step:
            self.on_step(step)

    @property
    def _left(self) -> int:
        return self.max_tokens - self.prompt_tokens - self.completion_tokens

    @property
    def _reply_tokens(self) -> int:
        return _LONG_REPLY if self.long else _SHORT_REPLY

    def _no_room(self) -> InputError:
        length = self.chat.context_length
        limited = self.most_room < _MOST_ROOM or (length is not None and length < self._left)
        limit, remedy = (
            ("the model's context", "serve the model with a longer context")
            if limited
            else (f"the {max(self._left, 0):,} tokens left of its budget", "raise --max-tokens")
        )
        return InputError(f"the question and a passage do not fit {limit}; shorten the question, or {remedy}")


def _size(prompt: Sequence[Message]) -> int:
    return estimate_tokens(*(message["content"] for message in prompt)) + TEMPLATE_TOKENS
