"""What a writer is given, what it returns, and the cap that every abstract obeys."""

from collections.abc import Iterable
from dataclasses import dataclass

from tokenizers import Tokenizer

from psirag_ops.store.nodes import abstract_text
from psirag_ops.text.clip import clip, count_tokens

MAX_KEYWORDS = 8
EXTRACTIVE = "extractive"
"""The name of the writer that needs no model."""


@dataclass(frozen=True)
class Child:
    text: str
    """As it was embedded: a chunk under its title and headings, or a summary under its keywords."""
    tokens: int
    is_abstract: bool = False
    is_extract: bool = False
    """An abstract with one quoted sentence on each line."""
    size: int = 1
    """Roughly, the chunks beneath it."""


@dataclass(frozen=True)
class Abstract:
    summary: str
    keywords: tuple[str, ...]
    writer: str
    tokens: int
    """Of `text`, in the encoder's tokens."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    """What the one call that wrote it cost, for later estimates; 0 if there was not just one."""

    @property
    def text(self) -> str:
        return abstract_text(self.summary, self.keywords)

    def as_child(self, size: int = 1) -> Child:
        return Child(self.text, self.tokens, True, self.writer == EXTRACTIVE, size)


@dataclass(frozen=True)
class Cap:
    """The most encoder tokens in an abstract, keywords and summary together."""

    tokenizer: Tokenizer
    tokens: int

    def count(self, text: str) -> int:
        return count_tokens(self.tokenizer, text)

    def keywords(self, phrases: Iterable[str]) -> tuple[str, ...]:
        """The first distinct `phrases` that fit in a third of the cap."""
        kept: dict[str, str] = {}
        room = self.tokens // 3
        for phrase in phrases:
            if phrase.casefold() not in kept and (cost := self.count(phrase) + 1) <= room:
                kept[phrase.casefold()] = phrase
                room -= cost
            if len(kept) == MAX_KEYWORDS or room < 3:
                break
        return tuple(kept.values())

    def fit(self, summary: str, keywords: tuple[str, ...], writer: str) -> Abstract:
        """Shortens the summary until the whole fits. `keywords` come from `Cap.keywords`."""
        room = self.tokens
        while (tokens := self.count(abstract_text(summary, keywords))) > self.tokens and room > 0:
            room = min(room - 1, self.count(summary) - (tokens - self.tokens))
            summary = clip(self.tokenizer, summary, room)
        return Abstract(summary, keywords, writer, tokens)
