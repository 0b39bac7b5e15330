"""JSON Lines: one record a line. A broken line costs that line alone."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from psirag_ops.keys import digest
from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields, plain_name, read_id
from psirag_ops.read.records import Damage, Found, UnreadableError

# The standard library's parser, because it keeps long numeric ids exact and accepts lone surrogates.
DECODER = json.JSONDecoder(strict=False)
_KEY = re.compile(r'(?<!\\)"([\w -]{1,64})"\s*:\s*')


def _keeping_readers(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two fields with one name the last usually wins, but a second `readers` must not undo the first."""
    values: dict[str, Any] = {}
    for name, value in pairs:
        while name in values and plain_name(name) == "readers":
            name += "_"
        values[name] = value
    return values


CAREFUL = json.JSONDecoder(strict=False, object_pairs_hook=_keeping_readers)


def read(content: Content) -> Iterator[Found]:
    return from_lines(content.lines(), Fields(content.settings))


def decode(text: str) -> Any:
    return (CAREFUL if text.count('eaders"') + text.count('EADERS"') > 1 else DECODER).decode(text)


def from_lines(lines: Iterable[str], fields: Fields) -> Iterator[Found]:
    before = ""
    for number, line in enumerate(lines, 1):
        if not (stripped := line.strip(" \t\n\x1a")):
            continue
        if stripped == "[" and not before:
            raise UnreadableError("is a JSON array, not one record a line; give it the ending .json")
        try:
            value = decode(stripped)
        except (ValueError, RecursionError) as error:
            broken = _salvage(stripped, f"line {number}", invalid(error), fields)
            if not line.endswith("\n") and stripped.startswith(("{", "[")):
                # The file may be cut off here, and then any number of records are missing.
                broken = replace(broken, mark=digest(ascii([before, stripped])))
            yield broken
        else:
            if type(value) is dict:
                yield fields.record(value, f"line {number}")
            else:
                yield from from_value(value, f"line {number}", fields)
        before = stripped


def from_value(value: Any, place: str, fields: Fields) -> Iterator[Found]:
    """One record, or a list of them."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        yield from (fields.record(item, f"{place} item {n}") for n, item in enumerate(value, 1))
    elif isinstance(value, dict):
        yield fields.record(value, place)
    else:
        yield Damage("is not a JSON object", place, mark=digest(ascii(value)))


def invalid(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return "is nested too deeply, or has a number that is too long"


def _salvage(line: str, place: str, reason: str, fields: Fields) -> Damage:
    """With its id known, a broken line does not hold back the deletion of the file's other records."""
    keys = list(_KEY.finditer(line))[:100]
    roles = fields.roles(tuple(key[1] for key in keys))
    whole: dict[str, Any] = {}
    for key in keys:
        if key[1] == roles.id or key[1] in roles.readers:
            try:
                whole[key[1]] = DECODER.raw_decode(line, key.end())[0]
            except (ValueError, RecursionError):
                whole[key[1]] = []  # no id, and no readers
    try:
        alone = sum(key[1] == roles.id for key in keys) == 1 and "\0" not in line
        if roles.id and alone and (name := read_id(whole[roles.id])):
            return Damage(reason, place, name, _readers(whole, fields))
    except UnreadableError:
        pass
    return Damage(reason, place, mark=digest(ascii(line)))


def _readers(values: dict[str, Any], fields: Fields) -> list[str] | None:
    try:
        return fields.readers(values)
    except UnreadableError:
        return []
