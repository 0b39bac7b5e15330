"""The encoder of a new index whose settings name none, by the language of its documents."""

from collections.abc import Iterable

import regex

from psirag_ops.abstract.stopwords import language_of
from psirag_ops.settings.embed import ENGLISH_MODEL, MULTILINGUAL_MODEL

_WINDOW = 600  # characters
_WINDOWS_PER_TEXT = 4
# The English encoder is a little better at English, and far worse at everything else.
_MOST_FOREIGN_SHARE = 0.1
_LETTER = regex.compile(r"\p{L}")
_OTHER_SCRIPT = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")
_NOT_A_WORD = regex.compile(r"(?<!\S)(?:\S|\S*[\d_=/\\<>{}]\S*)(?!\S)")  # a lone letter, a number or code


def default_model(sample: Iterable[str]) -> str:
    """`sample` holds some hundreds of the corpus's texts. Code and figures count as English."""
    windows = [window for text in sample for window in _windows(text)]
    foreign = sum(len(window) for window in windows if _is_foreign(window))
    return MULTILINGUAL_MODEL if foreign > _MOST_FOREIGN_SHARE * sum(map(len, windows)) else ENGLISH_MODEL


def _windows(text: str) -> list[str]:
    """Spread over the text, since a cover page or a licence may be in another language than the rest."""
    step = max(_WINDOW, -(-len(text) // _WINDOWS_PER_TEXT))
    return [text[start : start + _WINDOW] for start in range(0, len(text), step)]


def _is_foreign(window: str) -> bool:
    if len(_OTHER_SCRIPT.findall(window)) > 0.2 * len(_LETTER.findall(window)):
        return True
    return language_of(_NOT_A_WORD.sub("", window)) != "en"
