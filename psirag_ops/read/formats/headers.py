"""Which rows of a sheet or a CSV file name its columns.

A header is the first row that spans its table. Rows above it that are narrower are titles. The usual names
of columns, and words that stand above numbers, settle what the shape leaves open.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Any

from psirag_ops.read.cells import Cell
from psirag_ops.read.fields import IDS, TEXTS, TITLES, Fields
from psirag_ops.read.groups import names_readers
from psirag_ops.read.values import plain_name, shown
from psirag_ops.text.markdown import one_line

HEADER_ROWS = 30  # how far below a title the header may be
_MAX_NAME = 200
_MAX_LEVELS = 3
_MAX_FACTS = 8
_USUAL = frozenset(
    (
        *IDS,
        *TITLES,
        *TEXTS,
        *("amount", "author", "category", "city", "code", "comment", "comments", "cost", "country", "date"),
        *("email", "item", "kind", "note", "notes", "number", "owner", "price", "quantity", "qty", "ref"),
        *("status", "type", "value", "year"),
    )
)
_NUMERIC = re.compile(r"[-+(−$€£¥\s]*\d[\d\s.,:/'+TZ-]*(?:[%€£)]|[AP]M|[eE][-+]?\d+)?")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d(?:\d\d)?)?|\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{2,4}")
_PLACEHOLDERS = frozenset(("", "na", "tbd", "tbc", "none", "null", "nan", "unknown", "pending", "x"))


@dataclass(eq=False)
class Row:
    place: str
    cells: list[Any]
    """None where blank. Text has no space around it."""
    gap: int = 0
    """The blank rows above it."""

    @cached_property
    def filled(self) -> dict[int, str]:
        """What each cell shows, by column."""
        return {column: text for column, cell in enumerate(self.cells) if (text := shown(cell))}

    @cached_property
    def numbers(self) -> set[int]:
        """The columns that hold a number or a date."""
        return {column for column, text in self.filled.items() if _is_numeric(self.cells[column], text)}

    @cached_property
    def is_labels(self) -> bool:
        """Whether it could be a header: short words, and numbers only as years or a rising series."""
        if not all(_is_label(text) for column, text in self.filled.items() if column not in self.numbers):
            return False
        values = [self.cells[column] for column in sorted(self.numbers)]
        return not values or _is_series([cell.value if isinstance(cell, Cell) else cell for cell in values])

    @cached_property
    def has_readers(self) -> bool:
        return any(map(names_readers, self.filled.values()))

    @cached_property
    def spans(self) -> dict[int, str]:
        """The cells that are merged into one to their left, with what that shows."""
        cells = enumerate(self.cells)
        return {n: shown(c.covered_by) for n, c in cells if isinstance(c, Cell) and c.covered_by is not None}


@dataclass(frozen=True)
class Header:
    start: int
    end: int
    """Its rows. Those above are titles. With no rows, the table has no header."""
    names: list[str] = field(default_factory=list)


class HeaderFinder:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        settings = fields.settings
        named = (settings.id_field, settings.title_field, *settings.text_fields)
        self._usual = _USUAL | {plain_name(name) for name in named if name}

    def known(self, row: Row) -> int:
        """How many of its cells are usual names of columns."""
        names = {text for text in row.filled.values() if len(text) <= _MAX_NAME}
        return sum(plain_name(name) in self._usual or names_readers(name) for name in names)

    def is_likely(self, row: Row) -> bool:
        """Whether it is mostly usual names. A row of data may be too, as in `Document | Summary`."""
        known = self.known(row)
        return known > 1 and ((row.is_labels and 2 * known >= len(row.filled)) or self.is_certain(row))

    def is_certain(self, row: Row) -> bool:
        """Whether its names alone show that it is a header."""
        if self.known(row) < 2:
            return False
        roles = self._fields.roles(tuple(text for text in row.filled.values() if len(text) <= _MAX_NAME))
        return bool(roles.readers or (roles.texts and (roles.id or (roles.title and row.is_labels))))

    def find(self, rows: Sequence[Row]) -> Header:
        """In a table's first rows."""
        start = self._first(rows)
        if not self._is_header(rows[start], rows[start + 1 :]):
            return Header(start, start)
        end = start + 1
        while end - start < _MAX_LEVELS and end < len(rows) and self._groups(rows[end - 1], rows[end:]):
            end += 1
        while end - start < _MAX_LEVELS and start and self._groups(rows[start - 1], rows[start:]):
            start -= 1
        return Header(start, end, self._names(rows[start:end]))

    def _first(self, rows: Sequence[Row]) -> int:
        wide = [number for number, row in enumerate(rows[:HEADER_ROWS]) if len(row.filled) > 1]
        few = not wide or 2 * len(wide) < len(rows[:HEADER_ROWS]) - wide[0]
        few &= not (len(wide) > 2 and wide[0] < 4 and rows[wide[0]].is_labels and not self.known(rows[0]))
        if few and not any(
            self.known(rows[n]) or self.above_numbers(rows[n], rows[n + 1 :]) for n in wide[:1]
        ):
            # One column, perhaps with a remark here and there.
            return next((n for n, row in enumerate(rows[:4]) if plain_name(_only(row)) == "text"), 0)
        best = wide[0]
        for number in wide[1:]:
            row, first = rows[number], rows[best]
            if self.is_likely(first):
                break
            above = [rows[n] for n in wide if best <= n < number]
            widest = max(len(each.filled) for each in above)
            if row.gap and widest == 2 and self._are_facts(above, rows[number:]):
                return number
            if row.gap and len(above) > 1 and self.above_numbers(first, rows[best + 1 :]):
                break  # a table of its own ends here
            if self.is_certain(row) and not (row.gap and len(above) > 2 and len(first.filled) > 2):
                return number
            if row.is_labels and len(row.filled) > widest and self._outranks(rows, best, number, widest):
                best = number
        return best

    def _are_facts(self, pairs: Sequence[Row], below: Sequence[Row]) -> bool:
        """Whether rows of two cells, like `Client: | Acme`, only say something of the table below them."""
        if not below[0].is_labels or len(below) < 2 or any(row.gap for row in pairs[1:]):
            return False
        if all(_only(row).endswith(":") for row in pairs):
            return True
        if self.known(pairs[0]) or len(pairs) > _MAX_FACTS:
            return False
        if any(plain_name(_only(row)) in self._usual for row in pairs):
            return True
        return self.known(below[0]) > 0 and not self.above_numbers(pairs[0], pairs[1:])

    def _outranks(self, rows: Sequence[Row], first: int, later: int, widest: int) -> bool:
        """Whether a later and wider row of labels is the header, and the first only a title."""
        upper, row = rows[first], rows[later]
        if self._groups(upper, rows[first + 1 :]):
            return False
        if self.known(row) != self.known(upper) and upper.is_labels and not row.gap:
            return self.known(row) > self.known(upper) or self.above_numbers(row, rows[later + 1 :])
        return (
            not upper.is_labels
            or (bool(row.gap) and max(row.filled) > max(upper.filled))
            or 2 * widest <= len(row.filled)
            or next(iter(upper.filled.values())).endswith(":")
            or self.above_numbers(row, rows[later + 1 :])
        )

    def _is_header(self, row: Row, below: Sequence[Row]) -> bool:
        if len(row.filled) == 1 and self.known(row):
            return True
        if len(row.filled) == 1 and len(_only(row).split()) > 2 and not self.above_numbers(row, below):
            return False
        if row.is_labels or row.has_readers or self.is_likely(row) or self.above_numbers(row, below):
            return True
        if len(row.numbers) == len(row.filled):
            return False
        # A column may be named by a number or a sentence, but then the rows below do not look alike.
        alike = bool(below) and row.numbers <= below[0].numbers | (row.numbers - below[0].filled.keys())
        return bool(below) and (not alike or 2 * self.known(row) >= len(row.filled))

    def above_numbers(self, row: Row, below: Sequence[Row]) -> bool:
        """Whether a word in it stands above a column of numbers or dates."""
        words = (c for c, text in row.filled.items() if c not in row.numbers and not _is_placeholder(text))
        block = [*below[:1], *takewhile(lambda row: not row.gap, below[1:5])]
        return any(_mostly_numbers(column, block) for column in words)

    def _groups(self, upper: Row, rows: Sequence[Row]) -> bool:
        """Whether `upper` names groups of the columns that the first of `rows` names."""
        lower = rows[0]
        if lower.gap or not lower.is_labels or len(lower.filled) < 2 or len(rows) < 2:
            return False
        if not (upper.is_labels or all(_PERIOD.fullmatch(upper.filled[c]) for c in upper.numbers)):
            return False
        if len(upper.filled) == 1 and min(upper.filled) <= min(lower.filled):
            return bool(upper.spans) and max(upper.spans) < max(lower.filled)  # or it is a title
        own = {c: text for c, text in lower.filled.items() if upper.filled.get(c) != text}
        stacked = len(own) < len(upper.filled.keys() | lower.filled.keys())  # some column has one name only
        repeats = len(set(own.values())) < len(own)
        named = self.above_numbers(lower, rows[1:]) or self.known(lower) > self.known(upper)
        wider = min(lower.filled) < min(upper.filled)
        if lower.has_readers and not upper.has_readers and len(upper.filled) < len(own) + stacked:
            return True
        if upper.spans.keys() & own.keys():
            return stacked or repeats or named or wider
        holes = [c for c in own if c not in upper.filled and c > min(upper.filled)]
        if holes:
            return (named and (stacked or repeats or wider)) or (stacked and repeats and len(holes) > 1)
        copies = len(set(upper.filled.values())) < len(upper.filled)  # as pandas writes two levels
        return copies and repeats and self.above_numbers(lower, rows[1:])

    def _names(self, rows: Sequence[Row]) -> list[str]:
        levels = [_spread(row, below) for row, below in pairwise(rows)] + [rows[-1].filled]
        lowest = Counter(map(plain_name, levels[-1].values()))
        names = []
        for column in range(max(len(row.cells) for row in rows)):
            parts = list(dict.fromkeys(level[column] for level in levels if column in level))
            last = plain_name(parts[-1]) if parts else ""
            if readers := [part for part in parts if names_readers(part)]:
                parts = readers[:1]
            elif last in (*IDS, *TITLES, *TEXTS) and lowest[last] == 1:
                parts = parts[-1:]  # the group above it must not hide that this is the id or the text
            names.append(one_line(" ".join(parts)))
        return names

    def starts_table(self, rows: Sequence[Row], above: Row, columns: range, numeric: set[int]) -> bool:
        """Whether the first of `rows` is a new header, below a table with these columns and numeric ones."""
        row = rows[0]
        if len(row.filled) < 2 or len(rows) < 2:
            return False
        if self.is_certain(row):
            return True
        if not row.is_labels:
            return False
        if min(row.filled) > columns[-1] or max(row.filled) < columns[0]:
            return True
        if not (row.gap or len(above.filled) == 1):
            return False
        words = {c for c, text in row.filled.items() if not _is_placeholder(text)} - row.numbers
        spaced = above.gap and len(above.filled) > 1  # every row of this table has a blank one above it
        if not spaced and 3 * self.known(row) > 2 * len(row.filled):
            return True
        if self.above_numbers(row, rows[1:]) and (numeric & row.filled.keys() <= words):
            return True
        if numeric and numeric <= words and row.filled.keys() == rows[1].filled.keys():
            return len(row.filled) >= len(columns) or self.known(row) > 1
        return max(row.filled) > columns[-1] and max(rows[1].filled, default=0) > columns[-1]


def _spread(row: Row, below: Row) -> dict[int, str]:
    """A group's name holds to its right: as far as it is merged, or else up to the next name."""
    if row.spans:
        return row.spans | row.filled
    names, name = {}, ""
    for column in range(len(below.cells)):
        if column in row.filled:
            names[column] = row.filled[column]
            name = names[column] if below.filled.get(column, names[column]) != names[column] else ""
        elif name and (column in below.filled or column in below.spans):
            names[column] = name
    return row.filled | names


def _only(row: Row) -> str:
    return next(iter(row.filled.values()), "")[:_MAX_NAME]


def _is_numeric(cell: Any, text: str) -> bool:
    value = cell.value if isinstance(cell, Cell) else cell
    return (
        _NUMERIC.fullmatch(text[:60]) is not None if isinstance(value, str) else not isinstance(value, bool)
    )


def _is_label(text: str) -> bool:
    sentence = text.endswith((".", "。")) and len(text.split()) > 3
    return len(text) <= _MAX_NAME and not sentence and "://" not in text and not re.search(r"\w@\w+\.", text)


def _is_placeholder(text: str) -> bool:
    return plain_name(text[:20]) in _PLACEHOLDERS


def _is_series(values: list[Any]) -> bool:
    """Years or months above columns, or the numbers 1, 2, 3."""
    texts = [shown(value) for value in values]
    if len(texts) > 2 and texts == [str(number) for number in range(1, len(texts) + 1)]:
        return True
    if not all(map(_PERIOD.fullmatch, texts)):
        return False
    if all(text.isdecimal() for text in texts):
        return len(texts) > 1 and all(abs(int(a) - int(b)) <= 10 for a, b in pairwise(texts))
    return len(set(texts)) > 2 and len({len(text) > 7 for text in texts}) == 1


def _mostly_numbers(column: int, rows: Sequence[Row]) -> bool:
    numeric = [column in row.numbers for row in rows if column in row.filled]
    return bool(numeric) and numeric[0] and 2 * sum(numeric) > len(numeric)
