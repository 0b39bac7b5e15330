"""Rows of cells to records, for CSV files and spreadsheets alike."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from psirag_ops.keys import digest
from psirag_ops.read.fields import Fields, no_text_field
from psirag_ops.read.records import Damage, Found

Row = tuple[str, Sequence[Any]]
"""Its place, and its cells."""

HEADER_ROWS = 30  # how far down the header may be
_MAX_NAME = 200


def header_score(cells: Sequence[Any], fields: Fields) -> tuple[int, int]:
    """The header is the row that names a text column and the most others. A title above it does not."""
    names = tuple(name for name in _names(cells) if 0 < len(name) <= _MAX_NAME)
    roles = fields.roles(names)
    if not roles.texts:
        return 0, len(names)
    return 1 + bool(roles.id) + bool(roles.title) + bool(roles.readers), min(len(names), 2)


def from_rows(rows: Iterator[Row | Damage], fields: Fields, sheet: str = "") -> Iterator[Found]:
    filled = (row for row in rows if isinstance(row, Damage) or any(map(_value_given, row[1])))
    head = list(islice(filled, HEADER_ROWS))
    candidates = [(number, row[1]) for number, row in enumerate(head) if not isinstance(row, Damage)]
    if not candidates:
        yield from (row for row in head if isinstance(row, Damage))
        return
    at, header = max(candidates, key=lambda candidate: header_score(candidate[1], fields))
    names = _names(header)
    roles = fields.roles(tuple(names))
    repeated = [name for name in (roles.id, *roles.texts, *roles.readers) if name and names.count(name) > 1]
    if repeated or not roles.texts:
        reason = f"has two columns named {repeated[0]!r}" if repeated else no_text_field(names)
        yield Damage(reason, sheet, mark=digest(sheet, ascii(reason)))
        return
    # A short row is missing its last cells, and a missing `readers` must not make a document public.
    needed = 1 + max(names.index(name) for name in (*roles.texts, *roles.readers))
    columns = _distinct(names)
    for row in chain(head[at + 1 :], filled):
        if isinstance(row, Damage):
            yield row
            continue
        place, cells = row
        if len(cells) < needed or any(map(_value_given, cells[len(names) :])):
            reason = f"has {len(cells)} cells, but the header has {len(names)}; check its quotes"
            yield Damage(reason, place, mark=digest(ascii(cells)))
        elif cells != header:
            yield fields.record(dict(zip(columns, map(_value, cells), strict=False)), place)


def _names(cells: Sequence[Any]) -> list[str]:
    return [str(cell).strip() for cell in cells]


def _distinct(names: list[str]) -> list[str]:
    """So that a column with no name, or with another's, is still kept as metadata."""
    return [
        name if name and name not in names[:number] else f"{name or 'column'} {number + 1}"
        for number, name in enumerate(names)
    ]


def _value(cell: Any) -> Any:
    return cell.strip() or None if isinstance(cell, str) else cell


def _value_given(cell: Any) -> bool:
    return _value(cell) is not None
