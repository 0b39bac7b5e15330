"""What can be wrong with a model's abstract, told from its text alone. A reason never quotes that text."""

from collections import Counter
from collections.abc import Sequence

import regex

from psirag_ops.abstract.grounding import invented
from psirag_ops.abstract.stopwords import language_of, stop_words
from psirag_ops.text.sentences import sentence_spans
from psirag_ops.text.terms import terms

_ECHO = 6  # words in a row
_LOOP, _REPEATS = 4, 3  # words in a row, and how often
_LONG_SENTENCE = 40  # characters
_STUB = 5  # words
_ENOUGH_TO_TELL = 12  # words
_SCRIPTS = [
    regex.compile(rf"[{letters}]")
    for letters in (
        *(
            rf"\p{{{name}}}"
            for name in ("Latin", "Cyrillic", "Greek", "Arabic", "Hebrew", "Devanagari", "Thai")
        ),
        r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}",
    )
]
_MANY_CHILDREN = 4


def fault_of(summary: str, children: Sequence[str], prompt: str) -> str | None:
    said, read = (
        terms(summary, keep_stop_words=True),
        [terms(text, keep_stop_words=True) for text in children],
    )
    source = [word for own in read for word in own]
    echoed = set(_runs(said, _ECHO)).intersection(_runs(terms(prompt, keep_stop_words=True), _ECHO))
    if echoed and not echoed.issubset(_runs(source, _ECHO)):
        return "it repeats the instructions"
    if _loops(said) or _repeats_sentences(summary):
        return "it repeats itself"
    is_empty_phrase = (
        len(said) < min(_ENOUGH_TO_TELL, len(source) / 50) and len({*terms(summary)} & {*source}) < 2
    )
    if len(said) < min(_STUB, len(source) / 4) or is_empty_phrase:
        return "it is too short to say anything"
    if len(said) >= _ENOUGH_TO_TELL and _in_another_language(summary, children):
        return "it is not in the passages' language"
    if invented(summary, children):
        return "it has names or numbers that the passages lack"
    if _speaks_of_one(set(terms(summary)), [set(own) for own in read]):
        return "it covers only one of the passages"
    return None


def _runs(words: Sequence[str], length: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(length)), strict=False))


def _loops(said: Sequence[str]) -> bool:
    """Parallel sentences repeat a phrase too, but each adds new words, and a loop does not."""
    runs = Counter(_runs(said, _LOOP))
    return max(runs.values(), default=0) >= _REPEATS and len(runs) < runs.total() / 2


def _repeats_sentences(summary: str) -> bool:
    """Several of them, word for word."""
    sentences = [summary[start:end] for start, end in sentence_spans(summary) if end - start > _LONG_SENTENCE]
    return len(sentences) - len(set(sentences)) > 1


def _in_another_language(summary: str, children: Sequence[str]) -> bool:
    """Passages may mix languages, and the abstract may be in any of them."""
    if _script(summary) not in map(_script, children):
        return True
    words = regex.findall(r"\w+", summary.lower())

    def common(language: str) -> int:
        return sum(word in stop_words(language) for word in words)

    own = common(language_of(summary))
    return own > len(words) / 5 and own > 3 * max(map(common, set(map(language_of, children))))


def _script(text: str) -> int:
    counts = [len(script.findall(text[:600])) for script in _SCRIPTS]
    return counts.index(max(counts))


def _speaks_of_one(said: set[str], children: Sequence[set[str]]) -> bool:
    """Many of its words are one child's alone, and next to none come from the others."""
    if len(children) < _MANY_CHILDREN:
        return False
    closest, *others = sorted((said & own for own in children), key=len, reverse=True)
    elsewhere = set().union(*others)
    return (
        len(closest - elsewhere) >= max(6, len(closest) / 2) and len(elsewhere - closest) <= len(closest) / 20
    )
