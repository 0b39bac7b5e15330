"""Markdown. Its front matter gives the title, readers and metadata, and stays in the text."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields, plain_name, to_metadata
from psirag_ops.read.records import Damage, Found, Record, UnreadableError, require_text
from psirag_ops.text.markdown import front_matter, leading_title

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
    yield Record(text, title, metadata=to_metadata(others), readers=readers)


def _parse(written: str) -> dict[str, Any]:
    """Nothing if it is not a mapping. Aliases are refused, since a few can stand for gigabytes."""
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(written)):
            return {}
        values = yaml.safe_load(written)
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    return {str(name): value for name, value in values.items()} if isinstance(values, dict) else {}
