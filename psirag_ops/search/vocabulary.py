"""How well the encoder can read a query, judged by its tokenizer. BM25 takes over where it cannot."""

from functools import lru_cache
from typing import TYPE_CHECKING

import regex

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_WORD = regex.compile(
    r"(?V1)\p{Han}|\p{Hiragana}|\p{Katakana}|[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]+(?:-\d+)?"
)
_FOREIGN_LETTER = regex.compile(r"(?V1)[\p{L}--\p{ASCII}]")
_WORDS_READ = 100
_LEAST = 0.1  # enough to order what BM25 does not find


def vocabulary_coverage(tokenizer: "Tokenizer | None", query: str) -> float:
    """1 for a query in a language that the encoder knows, down to 0.1 for another script or a bare code."""
    words = [word[:40] for word in _WORD.findall(query[: 20 * _WORDS_READ]) if not word.isdigit()]
    known = [_known(tokenizer, word) for word in words]
    # A few rare words say little, so any that could be English get the benefit of one that is.
    share = (sum(known) + 1) / (len(known) + 1) if any(known) else 0.0
    return min(max((share - 0.1) / 0.6, _LEAST), 1.0)  # English with a few foreign names is still English


@lru_cache(maxsize=5000)
def _known(tokenizer: "Tokenizer | None", word: str) -> float:
    if any(map(str.isdigit, word)):
        return 0.0
    if tokenizer is None or _is_multilingual(tokenizer):
        return 1.0
    if not word.isascii():
        return 0.0
    return 1.0 if len(tokenizer.encode(f" {word}", add_special_tokens=False)) == 1 else 0.3


@lru_cache(maxsize=4)
def _is_multilingual(tokenizer: "Tokenizer") -> bool:
    """Letters beyond ASCII are in 3-5% of BERT's and ModernBERT's tokens, and over half of XLM-R's."""
    size = tokenizer.get_vocab_size()
    sample = [tokenizer.decode([token]) for token in range(0, size, size // 1000 + 1)]
    return sum(bool(_FOREIGN_LETTER.search(token)) for token in sample) > 0.1 * len(sample)
