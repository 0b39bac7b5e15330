"""Counts tokens word by word where that is exact, so that a word is tokenized once and not at every use."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

from tokenizers import Tokenizer, normalizers, pre_tokenizers

_SINGLE_SPACE = re.compile(r" (?<=\S )(?=\S)")
_BATCH = 1024
_MAX_WORDS = 400_000  # that are remembered
_MAX_WORD = 48  # characters


class TokenCounter:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._by_words = _splits_at_spaces(tokenizer)
        self._known: dict[str, int] = {}  # the tokens of a space and the word
        self.special: int = tokenizer.num_special_tokens_to_add(False)

    def count(self, texts: Sequence[str]) -> list[int]:
        """Each text's tokens, without the special ones."""
        count = self._count_words if self._by_words else self._tokenize
        return [n for start in range(0, len(texts), _BATCH) for n in count(texts[start : start + _BATCH])]

    def _count_words(self, texts: Sequence[str]) -> list[int]:
        if len(self._known) > _MAX_WORDS:
            self._known = {}  # not cleared, since other threads may be using it
        known, split = self._known, list(map(_SINGLE_SPACE.split, texts))
        firsts = self._tokenize([words.pop(0) for words in split])
        new = list(set(chain.from_iterable(split)).difference(known))
        known.update(zip(new, self._tokenize([f" {word}" for word in new]), strict=True))
        if sum(map(len, new)) > _MAX_WORD * len(new):  # text with few spaces would fill the memory
            self._known = {}
        return [
            first + sum(map(known.__getitem__, words)) for first, words in zip(firsts, split, strict=True)
        ]

    def _tokenize(self, texts: Sequence[str]) -> list[int]:
        return list(map(len, self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)))


counter_for = lru_cache(maxsize=2)(TokenCounter)


def _splits_at_spaces(tokenizer: Tokenizer) -> bool:
    """Whether a single space between two words always begins a token, as in BERT and GPT-2."""
    splitter, normalizer = tokenizer.pre_tokenizer, tokenizer.normalizer
    added = tokenizer.get_added_tokens_decoder().values()
    if any(token.rstrip or (" " in token.content and not token.content.isspace()) for token in added):
        return False
    if isinstance(splitter, pre_tokenizers.ByteLevel):
        return bool(splitter.use_regex) and isinstance(normalizer, normalizers.NFC | None)
    is_bert = isinstance(splitter, pre_tokenizers.BertPreTokenizer)
    return is_bert and isinstance(normalizer, normalizers.BertNormalizer | None)
