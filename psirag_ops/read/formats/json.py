"""JSON: a list of records, an object that wraps such lists, a table, or a single record."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields
from psirag_ops.read.formats.json_lines import CAREFUL, decode, from_lines, from_value, invalid
from psirag_ops.read.formats.rows import from_rows
from psirag_ops.read.groups import names_readers
from psirag_ops.read.labelled import labelled, prose
from psirag_ops.read.records import Found, Skip, UnreadableError
from psirag_ops.read.values import plain_name

_INHERITED = "file.readers"  # a name that `Fields` takes for readers that narrow a record's own
_DEEPEST_LIST = 4
_NOT_SPACE = re.compile(r"\S")
# What an API says about its reply, and not about the records in it.
_PAGING = re.compile(
    r".*(cursor|token|link|links|context|page|count|shards)|next|prev(ious)?|self|expand|status|kind|etag|object"
    r"|range|majordimension|schema|index|relation|version|meta(data)?|href|url|type"
)


def read(content: Content) -> Iterator[Found]:
    fields = Fields(content.settings)
    if not (text := content.text().rstrip("\x1a")).strip():
        return
    try:
        value = decode(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and "\n" not in text[: error.pos].strip():
            yield from from_lines(io.StringIO(text), fields)  # Spark and pandas give JSON Lines this name
            return
        value = _one_after_another(text)
    if not isinstance(value, dict):
        yield from _items(value if isinstance(value, list) else [value], "item", {}, fields)
    elif (lists := _record_lists(value, fields)) is not None:
        yield from _wrapped(*lists, fields)
    else:
        yield from _items(_keyed(value, fields) or [value], "item", {}, fields)


def _one_after_another(text: str) -> list[Any]:
    """Objects that each take several lines, as jq writes them."""
    values, end = [], 0
    try:
        while found := _NOT_SPACE.search(text, end):
            value, end = CAREFUL.raw_decode(text, found.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise UnreadableError(f"line {error.lineno} {invalid(error)}") from None
    return values


def _record_lists(
    value: dict[str, Any], fields: Fields
) -> tuple[dict[str, list[Any]], dict[str, Any]] | None:
    """The lists of records in an object, by name, and the rest of it. None if it is a record itself."""
    roles = fields.roles(tuple(value))
    lists: dict[str, list[Any]] = {}

    def without_lists(outer: dict[str, Any], path: str, depth: int) -> dict[str, Any]:
        rest = {}
        for name, item in outer.items():
            if names_readers(name):
                rest[name] = item
            elif isinstance(item, list) and (any(isinstance(each, dict) for each in item) or _is_table(item)):
                lists[path + name] = item
            elif isinstance(item, dict) and depth < _DEEPEST_LIST:
                rest[name] = without_lists(item, f"{path}{name}.", depth + 1)
            else:
                rest[name] = item
        return rest

    rest = without_lists(value, "", 1)
    with_text = [
        name
        for name, items in lists.items()
        if name in value and any(isinstance(item, dict) and fields.roles(tuple(item)).texts for item in items)
    ]
    if roles.texts:
        wraps = len(with_text) == 1 and not roles.id and not roles.readers
    else:
        wraps = len(with_text) == 1 or (bool(lists) and not roles.id)
    return (lists, rest) if wraps else None


def _wrapped(lists: dict[str, list[Any]], rest: dict[str, Any], fields: Fields) -> Iterator[Found]:
    """Readers that the wrapper names hold for every record in it."""
    readers = fields.readers(rest)
    inherited = {} if readers is None else {_INHERITED: readers}
    if isinstance(header := rest.get("columns"), list) and _is_table(lists.get("data", [])):
        lists["data"] = [header, *lists["data"]]  # as pandas saves a table
        del rest["columns"]
    bare = False
    for name, items in lists.items():
        bare |= any(isinstance(item, dict) and fields.roles(tuple(item)).bare for item in items[:1])
        yield from _items(items, "item" if len(lists) == 1 else f"{name} item", inherited, fields)
    names = [name for name in rest if not (names_readers(name) or _PAGING.fullmatch(plain_name(name)))]
    words = [name for name in names if not isinstance(rest[name], int | float)]
    if bare or fields.settings.text_fields:
        if prose(rest, words):
            yield Skip("has text outside its list of records, where only the text field is read")
    elif labelled(rest, tuple(words)):
        yield fields.record({name: rest[name] for name in names} | inherited, "top level")


def _items(items: list[Any], place: str, inherited: dict[str, Any], fields: Fields) -> Iterator[Found]:
    if _is_table(items):
        if inherited:
            raise UnreadableError("names readers outside its table; give the table a `readers` column")
        rows = ((f"{place} {n}", list(map(_cell, row))) for n, row in enumerate(items, 1))
        yield from from_rows(rows, fields)
        return
    for number, item in enumerate(items, 1):
        if isinstance(item, str):
            item = {"text": item}
        elif inherited and isinstance(item, list):
            item = [each | inherited if isinstance(each, dict) else each for each in item]
        yield from from_value(
            item | inherited if isinstance(item, dict) else item, f"{place} {number}", fields
        )


def _is_table(items: list[Any]) -> bool:
    return bool(items) and all(
        isinstance(row, list) and not any(isinstance(cell, dict) for cell in row) for row in items
    )


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return value.strip() or None if isinstance(value, str) else value


def _keyed(value: dict[str, Any], fields: Fields) -> list[dict[str, Any]]:
    """The records of an object that holds one under each key, or a column under each as pandas does."""
    if not value or not all(isinstance(item, dict) and item for item in value.values()):
        return []
    first = next(iter(value.values()))
    same_rows = all(item.keys() == first.keys() for item in value.values())
    if same_rows and (all(map(str.isdecimal, first)) or any(map(names_readers, value))):
        return [{name: column[row] for name, column in value.items()} for row in first]
    if len(value) < 2 or any(map(names_readers, value)) or fields.roles(tuple(value)).texts:
        return []
    if any(2 * len(item.keys() & first.keys()) < len(first) for item in value.values()):
        return []
    return [item if key in item.values() else {"entry": key} | item for key, item in value.items()]
