"""JSON: a list of records, an object that wraps one such list, or a single record."""

import json
from collections.abc import Iterator
from typing import Any

from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields
from psirag_ops.read.formats.json_lines import DECODER, from_lines, from_value, invalid
from psirag_ops.read.records import Found, UnreadableError


def read(content: Content) -> Iterator[Found]:
    fields = Fields(content.settings)
    if not (text := content.text().rstrip("\x1a")).strip():
        return
    try:
        value = DECODER.decode(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and "\n" not in text[: error.pos].strip():
            yield from from_lines(text.split("\n"), fields)  # Spark and pandas give JSON Lines this name
        else:
            raise UnreadableError(f"line {error.lineno} {invalid(error)}") from None
        return
    for number, item in enumerate(_records(value, fields), 1):
        yield from from_value(item, f"item {number}", fields)


def _records(value: Any, fields: Fields) -> list[Any]:
    if isinstance(value, dict):
        roles = fields.roles(tuple(value))
        lists = [item for item in value.values() if _holds_records(item, fields)]
        # Readers on the wrapper would be lost with it.
        if len(lists) == 1 and not roles.readers and not (roles.id and roles.texts):
            return list(lists[0])
    return value if isinstance(value, list) else [value]


def _holds_records(value: Any, fields: Fields) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and fields.roles(tuple(item)).texts for item in value
    )
