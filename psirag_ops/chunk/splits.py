"""Ways to split a text that is too long, from the gentlest to the one that always works.

Each gives offsets that depend only on the characters near them. Space goes with what follows it,
which is how tokenizers count it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from zlib import crc32

import regex

from psirag_ops.text.sentences import sentence_spans

Splitter = Callable[[str], Iterable[int]]

_LINE = re.compile(r"\S(?=[^\S\n]*+\n)")
_CLOSED_LINE = re.compile(r"""[.!?;。！？]["')”」]?(?=[^\S\n]*+\n)""")
_WORD = re.compile(r"\S(?=\s)|[，、；：]")
_CHARACTERS = regex.compile(r"(?s).(?:\p{M}|\u200d.){0,16}+")  # \X is quadratic on a run of flags
_WINDOW = 24
_EVEN_PARTS = 8


def _closed_lines(text: str) -> Iterator[int]:
    """A list's items, a transcript's turns and a PDF's paragraphs have no blank line between them."""
    return (found.end() for found in _CLOSED_LINE.finditer(text))


def _sentences(text: str) -> Iterator[int]:
    return (end for _, end in sentence_spans(text))


def _lines(text: str) -> Iterator[int]:
    return (found.end() for found in _LINE.finditer(text))


def _some_words(text: str) -> Iterator[int]:
    return _thin(text, (found.end() for found in _WORD.finditer(text)), 8)


def _some_characters(text: str) -> Iterator[int]:
    if len(_WORD.findall(text, 0, 20 * _WINDOW)) > 4:  # words that repeat, which `_evenly` keeps whole
        return iter(())
    return _thin(text, (found.end() for found in _CHARACTERS.finditer(text)), 16)


def _thin(text: str, offsets: Iterable[int], one_in: int) -> Iterator[int]:
    """A share of `offsets`, chosen by the characters before each, so that pieces are not tiny."""
    last = 0
    for offset in offsets:
        if offset - last >= _WINDOW and not crc32(text[offset - _WINDOW : offset].encode()) % one_in:
            yield (last := offset)


def _evenly(text: str) -> list[int]:
    step = max(1, len(text) // _EVEN_PARTS)
    near = ((_WORD.search(text, at, at + step), at) for at in range(step, len(text), step))
    return [word.end() if word else at for word, at in near]


def splitter(depth: int, *, by_lines: bool) -> Splitter:
    """The one to try after `depth` others."""
    first: list[Splitter] = [_lines, _sentences] if by_lines else [_closed_lines, _sentences, _lines]
    ladder = [*first, _some_words, _some_characters]
    return ladder[depth] if depth < len(ladder) else _evenly
