"""What fits the encoder, counted in its own tokens."""

from collections.abc import Sequence

from tokenizers import Tokenizer

from psirag_ops.chunk.count import counter_for
from psirag_ops.errors import InputError

# Some tokenizers read a word of any length as one unknown token, so characters are bounded too.
CHARACTERS_PER_TOKEN = 16
_LEAST_ROOM = 16


class Budget:
    def __init__(self, tokenizer: Tokenizer, prompt: str, max_tokens: int) -> None:
        self._tokenizer = tokenizer
        self._counter = counter_for(tokenizer)
        self._prompt = prompt
        self.max_tokens = max_tokens
        self.room = max_tokens - self.embedded([""])[0]
        """What the prompt and the special tokens leave."""
        if self.room < _LEAST_ROOM:
            raise InputError(
                f"the encoder's document prompt leaves no room for text in {max_tokens} tokens; "
                "shorten embed.document_prompt or raise chunk.max_tokens"
            )

    def may_fit(self, text: str) -> bool:
        return len(text) <= self.max_tokens * CHARACTERS_PER_TOKEN

    def embedded(self, texts: Sequence[str]) -> list[int]:
        """Exactly how many tokens the encoder reads for each text."""
        counts = self._counter.count([self._prompt + text for text in texts])
        return [count + self._counter.special for count in counts]

    def sizes(self, texts: Sequence[str]) -> list[int]:
        """About how many tokens each adds to a chunk. One that is far too long is not tokenized."""
        counts = self._counter.count([text if self.may_fit(text) else "" for text in texts])
        return [max(n, -(-len(text) // CHARACTERS_PER_TOKEN)) for n, text in zip(counts, texts, strict=True)]

    def clip(self, text: str, *, keep_end: bool = False) -> str:
        """At most a fifth of the room, for each of a title, headings and a table's columns."""
        most = self.room // 5
        if len(text.encode()) <= most:
            return text
        length = most * CHARACTERS_PER_TOKEN
        text = text[-length:] if keep_end else text[:length]
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        if len(offsets) <= most:
            return text
        return (text[offsets[-most - 1][1] :] if keep_end else text[: offsets[most][0]]).strip()
