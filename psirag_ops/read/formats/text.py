"""Plain text."""

import re
from collections.abc import Iterator

from psirag_ops.read.content import Content
from psirag_ops.read.records import Found, Record, require_text

_PAYLOAD = r"data:[\w.+/-]*+(?:;[\w=.+-]++)*?;base64,(?:[\w+/=%-]{60,}+\n(?=[\w+/=]++[\n)>\"']))*+[\w+/=%-]*+"
_EMBEDDED = re.compile(rf"^ {{0,3}}\[[^\]\n]{{1,200}}\]: *<?{_PAYLOAD}>?|{_PAYLOAD}", re.MULTILINE | re.ASCII)
_LONGEST_EXAMPLE = 120  # characters; prose about data URLs quotes short ones


def read(content: Content) -> Iterator[Found]:
    require_text(text := content.text())
    yield Record(without_embedded_files(text))


def without_embedded_files(text: str) -> str:
    """Without pictures that are written out in base64, as Google Docs and notebooks export them."""
    if ";base64," not in text:
        return text
    return _EMBEDDED.sub(lambda found: found[0] if len(found[0]) <= _LONGEST_EXAMPLE else "", text)
