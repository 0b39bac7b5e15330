"""Markdown. Its front matter gives the title, readers and metadata, and stays in the text but for readers."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields, plain_name, to_metadata
from psirag_ops.read.formats.text import without_embedded_files
from psirag_ops.read.records import Damage, Found, Record, UnreadableError, require_text
from psirag_ops.text.markdown import PADDING, front_matter, leading_title

_READERS = re.compile(r"^[^\w\n]*+readers[^\w\n:]*+:", re.IGNORECASE | re.MULTILINE)
_OPENING = re.compile(r"\s*+---[ \t]*\n\s*+(?:.+\n?)*+")


def read(content: Content) -> Iterator[Found]:
    require_text(text := content.text())
    matter = front_matter(text)
    values = _parse(matter[1]) if matter else {}
    try:
        readers = Fields(content.settings).readers(values)
        if not values and (opening := matter or _OPENING.match(text)) and _READERS.search(opening[0]):
            raise UnreadableError("its front matter names readers, but is not valid YAML between --- lines")
    except UnreadableError as error:
        yield Damage(str(error), readers=[])
        return
    titles = (str(value) for name, value in values.items() if plain_name(name) == "title" and value)
    title = next(titles, None) or leading_title(text[matter.end() if matter else 0 :])
    others = {name: value for name, value in values.items() if plain_name(name) not in ("title", "readers")}
    shown = _without_readers(text, matter) if matter and values and "readers" in matter[1].lower() else text
    yield Record(without_embedded_files(shown), title, metadata=to_metadata(others), readers=readers)


def _without_readers(text: str, matter: re.Match[str]) -> str:
    """So that a change of readers changes no chunk. Padding keeps the body at its offsets in the file."""
    written = matter[1] + "\n"
    for start, end in sorted(_reader_spans(yaml.compose(written, yaml.SafeLoader), written), reverse=True):
        written = written[:start] + written[end:]
    if written == matter[1] + "\n":
        return text
    kept = (
        text[: matter.start(1)] + written + text[matter.end(1) + 1 : matter.end()] if written.strip() else ""
    )
    return kept.rjust(matter.end(), PADDING) + text[matter.end() :]


def _reader_spans(mapping: yaml.MappingNode, written: str) -> Iterator[tuple[int, int]]:
    """Where each `readers` entry stands, also inside `metadata`, with its comment and its line's end."""
    for key, value in mapping.value:
        if (name := plain_name(str(key.value))) == "metadata" and isinstance(value, yaml.MappingNode):
            yield from _reader_spans(value, written)
        elif name == "readers":
            while isinstance(value, yaml.SequenceNode) and not value.flow_style:
                value = value.value[-1]
            start, end = key.start_mark.index, value.end_mark.index
            if mapping.flow_style:
                yield start, end
            else:
                yield written.rfind("\n", 0, start) + 1, written.index("\n", end - 1) + 1


def _parse(written: str) -> dict[str, Any]:
    """Nothing if it is not a mapping. Aliases are refused, since a few can stand for gigabytes."""
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(written)):
            return {}
        values = yaml.safe_load(written)
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    return {str(name): value for name, value in values.items()} if isinstance(values, dict) else {}
