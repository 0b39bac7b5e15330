"""Who may read a record. Whatever names readers but cannot be understood is an error, never a blank."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from psirag_ops.read.cells import Cell
from psirag_ops.read.records import UnreadableError
from psirag_ops.read.values import plain, plain_name

_SEPARATOR = re.compile(r"[,;|\n]")
# What a spreadsheet leaves in a CSV file for an error or for a formula that it never worked out.
_FAILED = re.compile(r"#(N/A|NV|[A-Z/0_ÖÜ!¡¿]+[!?])|Err:\d+|#+|=.*", re.DOTALL)
# How tools name the columns of a flattened record: acl.readers, readers.0, readers[1], Readers (groups).
_FLATTENED = re.compile(
    r"(?:.*[./>:]|metadata[\W_]+)?\s*readers(?:(?P<item>[\W_]*\d{1,2}\]?)|\s*\(.*\))?\W*", re.IGNORECASE
)
_JSON_START = re.compile(r"""\[?\s*\{\s*["']""")
_IN_SERIALISED = re.compile(r"""["']readers["']\s*:""", re.IGNORECASE)
_NOT_GROUPS = 'its readers are not a list of groups, like ["hr", "legal"]'


def names_readers(name: str) -> bool:
    return plain_name(name) == "readers" or (len(name) < 200 and _FLATTENED.fullmatch(name) is not None)


def read_readers(value: Any) -> list[str] | None:
    """A list of groups, or one text that is a JSON list or has `,`, `;` or `|` between its groups."""
    if value is None:
        return None
    # Some programs save 0 for a formula that they did not work out, and so does a look-up of a blank.
    if (isinstance(value, Cell) and not plain(value)) or (type(value) is float and not value):
        raise UnreadableError(
            "its readers cell is an error, a formula with no saved value, or merged into another column"
        )
    if not isinstance(value, str):
        groups = found if isinstance(found := plain(value), list) else [found]
    elif value.lstrip().startswith("["):
        try:
            groups = json.loads(value if '"' in value else value.replace("'", '"'))  # as pandas writes it
        except (ValueError, RecursionError):
            raise UnreadableError(_NOT_GROUPS) from None
    elif _FAILED.fullmatch(value.strip()):
        raise UnreadableError("its readers are a spreadsheet's error or formula")
    else:
        groups = _SEPARATOR.split(value)
    if any(type(plain(group)) not in (str, int) for group in groups):
        raise UnreadableError(_NOT_GROUPS)
    return sorted({str(plain(group)).strip() for group in groups} - {""})


def common_readers(lists: Iterable[Iterable[str] | None]) -> list[str] | None:
    """The groups that every list admits. None admits everyone."""
    sets = [set(groups) for groups in lists if groups is not None]
    return sorted(set.intersection(*sets)) if sets else None


def flattened_readers(values: Mapping[str, Any], names: Iterable[str]) -> list[str] | None:
    """Of columns such as `acl.readers`. Numbered ones, such as `readers.0`, are the items of one list."""
    lists, items = [], list[str]()
    for name in names:
        groups = read_readers(values[name])
        if groups is not None and (found := _FLATTENED.fullmatch(name)) and found["item"]:
            items += groups
        else:
            lists.append(groups)
    return common_readers([*lists, items or None])


def nested_readers(values: Iterable[Any]) -> Iterator[list[str] | None]:
    """Every `readers` at any depth, also in JSON that was saved as a cell's text."""
    for value in values:
        if type(value) is str:
            if value.startswith(("{", "[")) and (parsed := serialised(value)) is not None:
                yield from nested_readers([parsed])
        elif isinstance(value, dict):
            for name, item in value.items():
                if plain_name(str(name)) == "readers":
                    yield read_readers(item)
                else:
                    yield from nested_readers([item])
        elif isinstance(value, list | tuple):
            yield from nested_readers(value)


def serialised(text: str) -> Any:
    """The object that a text stands for, if it is JSON that names readers. Otherwise None."""
    if not (_JSON_START.match(text) and _IN_SERIALISED.search(text)):
        return None
    for parse in (json.loads, ast.literal_eval):  # pandas writes a dict as Python does
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError):
            continue
    raise UnreadableError("one of its fields names readers, but is not valid JSON")
