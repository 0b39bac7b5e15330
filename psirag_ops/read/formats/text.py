"""Plain text."""

from collections.abc import Iterator

from psirag_ops.read.content import Content
from psirag_ops.read.records import Found, Record, require_text


def read(content: Content) -> Iterator[Found]:
    require_text(text := content.text())
    yield Record(text)
