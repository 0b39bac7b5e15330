"""Counting a text's tokens, and shortening it to a number of them."""

from tokenizers import Tokenizer

from psirag_ops.text.sentences import sentence_spans


def count_tokens(tokenizer: Tokenizer, text: str) -> int:
    return len(tokenizer.encode(text, add_special_tokens=False))


def clip(tokenizer: Tokenizer, text: str, tokens: int) -> str:
    """A start of `text` within `tokens`: whole sentences or else words, unless that wastes half of them."""
    offsets = tokenizer.encode(text, add_special_tokens=False).offsets
    if len(offsets) <= tokens:
        return text
    limit = offsets[tokens][0] if tokens > 0 else 0
    sentences = max((end for _, end in sentence_spans(text) if end <= limit), default=0)
    ends = (sentences, text.rfind(" ", 0, limit + 1))
    return text[: next((end for end in ends if end > limit // 2), limit)].rstrip()
