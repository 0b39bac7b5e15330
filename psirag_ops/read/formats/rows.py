"""Rows of cells to records, for CSV files and spreadsheets alike.

A sheet may hold several tables, with titles and remarks around them. Each row of a table is a record, and
the text between tables is a record too. Nothing is indexed without readers on a sheet that names any.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import Any

from psirag_ops.keys import digest
from psirag_ops.read.fields import Fields, anchor_of
from psirag_ops.read.formats.conventions import converter
from psirag_ops.read.formats.headers import HEADER_ROWS, Header, HeaderFinder, Row
from psirag_ops.read.groups import names_readers
from psirag_ops.read.records import Damage, Found, Record, Skip, UnreadableError, require_text
from psirag_ops.read.values import plain_name, shown
from psirag_ops.text.markdown import literal

Cells = tuple[str, list[Any]]
"""A row's place and its cells: None where blank, and text with no space around it."""

SAMPLE_ROWS = 1000  # how far ahead a table's layout and conventions are looked for
_LOOK_AHEAD = 8
_MAX_CAPTION = 120
_READERS = ("readers", "Readers", "READERS")
_READERS_NOTE = re.compile(r"\W*readers\s*[:=]", re.IGNORECASE)
_NO_READERS = "has no readers, though its sheet names some; put it in a table under a `readers` column"


def from_rows(
    rows: Iterable[Cells | Damage], fields: Fields, sheet: str = "", remarks: Iterable[Cells] = ()
) -> Iterator[Found]:
    """`sheet` is a name to write into each record, where it tells the workbook's sheets apart.

    `remarks` are its comments and text boxes. They are taken only after the last row.
    """
    damaged: list[Damage] = []
    filled = _filled(rows, damaged)
    head = list(islice(filled, SAMPLE_ROWS))
    finder = HeaderFinder(fields)
    guarded = _names_readers(head, finder)
    parts = [head] if guarded or len(head) == SAMPLE_ROWS else _side_by_side(head)
    for part in parts:
        reader = _Sheet(chain(part, filled), fields, finder, sheet, guarded=guarded)
        yield from reader.read()
    for remark in remarks:
        yield from reader.note([Row(*remark)])
    yield from damaged


def _filled(rows: Iterable[Cells | Damage], damaged: list[Damage]) -> Iterator[Row]:
    gap = 0
    for row in rows:
        if isinstance(row, Damage):
            damaged.append(row)
        elif row[1].count(None) == len(row[1]):
            gap += 1
        else:
            yield Row(row[0], row[1], gap)
            gap = 0


def _names_readers(rows: Sequence[Row], finder: HeaderFinder) -> bool:
    """Whether the word stands anywhere that a header or a note might. Amid a table it is only a value."""
    for number, row in enumerate(rows):
        if not any(type(cell) is str and "eaders" in cell[:200].lower() for cell in row.cells):
            continue
        if any(map(_READERS_NOTE.match, row.filled.values())) and len(row.filled) < 3:
            return True
        if row.has_readers and (row.is_labels or not number or len(row.filled) < 3 or finder.is_certain(row)):
            above = rows[number - 1]
            if not number or row.gap or len(above.filled) != len(row.filled) or finder.is_certain(row):
                return True
            if number == 1 and row.is_labels and not finder.known(above):
                return True
    return False


def _side_by_side(rows: list[Row]) -> list[list[Row]]:
    """Cut at each empty column that parts two tables. One that only spaces a table out parts nothing."""
    if not rows or all(row.cells.count(None) == 0 for row in rows[:HEADER_ROWS]):
        return [rows]
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell is not None})
    for left, right in pairwise(used):
        if right - left < 2 or left == used[0] or right == used[-1]:
            continue
        sides = _part(rows, 0, right), _part(rows, right, used[-1] + 1)
        tops = [next((row for row in side if len(row.filled) > 1), None) for side in sides]
        if tops[1] is None or not tops[1].is_labels:
            continue
        names = [set(top.filled.values()) if top else set() for top in tops]
        if tops[0] is None or tops[0].place != tops[1].place or len(names[0] & names[1]) > 1:
            return [sides[0], *_side_by_side(sides[1])]
    return [rows]


def _part(rows: list[Row], start: int, end: int) -> list[Row]:
    part, gap = [], 0
    for row in rows:
        gap += row.gap
        if (cells := row.cells[start:end]).count(None) == len(cells):
            gap += 1
        else:
            part.append(Row(row.place, [None] * start + cells, gap))
            gap = 0
    return part


class _Sheet:
    def __init__(
        self, rows: Iterator[Row], fields: Fields, finder: HeaderFinder, name: str, *, guarded: bool
    ) -> None:
        self._rows, self._ahead = rows, deque[Row]()
        self._fields, self._finder, self._name, self._guarded = fields, finder, name, guarded
        self._bare = False

    def read(self) -> Iterator[Found]:
        tables = 0
        while sample := self._peek(SAMPLE_ROWS):
            header = self._finder.find(sample[: 2 * HEADER_ROWS])
            titles, body = sample[: header.start], sample[header.end :]
            for _ in range(header.end):
                self._ahead.popleft()
            table = _Table(header, sample[header.start : header.end], body, self._fields)
            self._guarded |= table.has_readers
            self._bare = table.is_bare
            if not body and self._finder.known(sample[header.start]):
                yield from self.note(titles)
                yield Skip("is a header with no rows under it", sample[header.start].place)
                continue
            if not body or (len(sample) <= HEADER_ROWS and not header.names and len(table.columns) == 1):
                yield from self.note(sample)  # a sheet of explanations
                self._ahead.clear()
                continue
            ends = (
                n for n in range(1, len(body)) if self._ends(table, body[n - 1], body[n : n + _LOOK_AHEAD])
            )
            end = next(ends, None)
            table.learn(body[:end])
            if not self._finder.known(sample[header.start]) and table.has_idle_names(body[:end]):
                titles = sample[: header.end]
            tables += 1 + (end is not None)
            caption = _caption(titles) if tables > 1 else ""
            table.context = {name: text for name, text in (("Sheet", self._name), ("Table", caption)) if text}
            yield from self.note(titles)
            yield from self._body(table)

    def _body(self, table: "_Table") -> Iterator[Found]:
        """Up to the next table."""
        loose: list[Row] = []
        above, ahead = None, self._ahead
        while row := ahead.popleft() if ahead else next(self._rows, None):
            if loose or table.is_odd(row):
                if above and self._ends(table, above, [row, *self._peek(_LOOK_AHEAD)]):
                    ahead.appendleft(row)
                    if loose and len(loose[-1].filled) == 1:
                        ahead.appendleft(loose.pop())  # it is the next table's title
                    break
                if table.repeats_header(row):
                    above = row
                    continue
                if above and (loose or row.gap) and table.is_remark(row):
                    loose.append(above := row)
                    continue
                yield from self.note(loose)
                loose = []
            above = row
            if self._guarded and not table.has_readers:
                yield table.damage(row, _NO_READERS)
            else:
                yield from table.records(row)
        yield from self.note(loose)

    def _ends(self, table: "_Table", above: Row, rows: Sequence[Row]) -> bool:
        """Whether a new header, or the title right above one, is the first of `rows`."""
        row = rows[0]
        if not (table.is_odd(row) or len(above.cells) - above.cells.count(None) == 1):
            return False
        if table.repeats_header(row):
            return len(above.filled) == 1 < len(row.filled) and bool(above.gap)  # under a title of its own
        if row.gap and len(row.filled) == 1 and len(rows) > 2 and len(table.columns) > 1:
            return self._ends(table, row, rows[1:]) and len(rows[1].filled) > 1
        if row.has_readers and row.is_labels and (row.gap or table.shares_names(row)):
            return True
        if table.shares_names(row) > 1 and row.is_labels and 2 * table.shares_names(row) > len(row.filled):
            return True
        if table.is_bare and not self._finder.is_likely(row):
            return False
        return self._finder.starts_table(rows, above, table.columns, table.numeric)

    def _peek(self, count: int) -> list[Row]:
        self._ahead.extend(islice(self._rows, max(0, count - len(self._ahead))))
        return list(islice(self._ahead, count))

    def note(self, rows: Sequence[Row]) -> Iterator[Found]:
        """Titles and remarks, as one record."""
        if not (lines := [" | ".join(row.filled.values()) for row in rows if row.filled]):
            return
        text, place = literal("\n".join(dict.fromkeys(lines))), rows[0].place
        if self._guarded:
            yield Skip(_NO_READERS, place)
        elif self._bare:
            yield Skip("stands outside the table, where only the text column is read", place)
        else:
            try:
                require_text(text)
                yield Record(text, self._name, place, anchor=anchor_of(self._name, text))
            except UnreadableError as error:
                yield Damage(str(error), place, mark=digest(ascii(text)))


def _caption(titles: Sequence[Row]) -> str:
    texts = list(titles[-1].filled.values()) if titles else []
    return texts[0] if len(texts) == 1 and len(texts[0]) <= _MAX_CAPTION else ""


class _Table:
    def __init__(self, header: Header, above: Sequence[Row], body: Sequence[Row], fields: Fields) -> None:
        self._fields = fields
        self._headed = bool(above)
        self._labelled = all(row.is_labels for row in above)
        self._header_rows = [row.filled for row in above]
        self._names = names = header.names or [""] * max(len(row.cells) for row in body)
        self._nameless = {column for column, name in enumerate(names) if not name}
        self._named = {text for row in above for text in row.filled.values()}
        self._watched = self._named | set(_READERS)
        used = [column for row in above or body[:_LOOK_AHEAD] for column in (*row.filled, *row.spans)] or [0]
        self.columns = range(min(used), max(used) + 1)
        roles = fields.roles(tuple(name for name in names if name))
        self._readers = [column for column, name in enumerate(names) if name and names_readers(name)]
        self._texts = [names.index(name) for name in roles.texts]
        self.has_readers, self.is_bare = bool(self._readers), roles.bare
        twice = [names[column] for column in self._readers if names.count(names[column]) > 1]
        self._fault = f"is under two columns named {twice[0]!r}" if twice else ""
        single = {roles.id, roles.title}
        self._keys = [
            name if name and (name not in single or names.index(name) == n) else f"{name or 'column'} {n + 1}"
            for n, name in enumerate(names)
        ]
        repeated = [key for key, count in Counter(self._keys).items() if count > 1]
        self._repeated = {key: [n for n, each in enumerate(self._keys) if each == key] for key in repeated}
        self._special = {*single, *roles.texts, *(names[column] for column in self._readers)}
        self.numeric = {c for c in self.columns if _is_numeric_column(c, body[:_LOOK_AHEAD])}
        self.context: dict[str, str] = {}
        self._converters: list[tuple[int, Any]] = []
        self._width = len(names)
        self._reported_widths: set[int] = set()

    def learn(self, rows: Sequence[Row]) -> None:
        """From the first rows: how dates and numbers are written, and whether each ends in a separator."""
        if len(rows) > 1 and len(widths := {len(row.cells) for row in rows}) == 1:
            self._width = widths.pop()
        for column, key in enumerate(self._keys):
            sample = [row.cells[column] for row in rows if column < len(row.cells)]
            dates = not self._fields.settings.date_format
            if key not in self._special and (convert := converter(sample, dates=dates)):
                self._converters.append((column, convert))

    def has_idle_names(self, rows: Sequence[Row]) -> bool:
        """Whether a doubtful header has a name with nothing under it, which may be text to keep."""
        if len(rows) > 2 and not self._nameless and self._labelled:
            return False
        named = set(range(len(self._names))) - self._nameless
        return bool(named.difference(*(row.filled for row in rows if self._names_fit(row))))

    def is_odd(self, row: Row) -> bool:
        """Whether it may be anything but the table's next row. It is asked of every row, so it is quick."""
        cells, first = row.cells, self.columns[0]
        return (
            bool(row.gap)
            or len(cells) <= first
            or cells[first] is None
            or not self._watched.isdisjoint(cells)
        )

    def repeats_header(self, row: Row) -> bool:
        return row.filled in self._header_rows

    def shares_names(self, row: Row) -> int:
        return len(self._named.intersection(row.filled.values()))

    def is_remark(self, row: Row) -> bool:
        """Whether a row after a blank one is text below the table, to which the names do not apply."""
        if any(column in row.filled for column in (*self._texts, *self._readers)) or len(self.columns) < 2:
            return False
        if len(row.filled) == 1:
            return not row.numbers and (len(self.columns) > 2 or bool(self.numeric))
        words = row.filled.keys() - row.numbers
        return len(row.filled) < len(self.columns) and not row.numbers and not self.numeric.isdisjoint(words)

    def records(self, row: Row) -> Iterator[Found]:
        cells, keys = row.cells, self._keys
        if self._fault:
            yield self.damage(row, self._fault)
            return
        if len(cells) != len(keys) and self._headed:
            count = f"has {len(cells)} cells, but the header has {len(keys)}"
            spills = any(cell is not None for cell in cells[len(keys) :])
            if self._loses_cells(cells, spills=spills):
                yield self.damage(row, f"{count}; check its quotes")
                return
            if spills:  # any of its values may have moved, so none is put under a name
                if len(cells) not in self._reported_widths:
                    self._reported_widths.add(len(cells))
                    reason = (
                        f"{count}; it is indexed without the columns' names, as are later rows of that length"
                    )
                    yield Skip(reason, row.place)
                yield self._unnamed(row)
                return
        if self._nameless and not self._names_fit(row):
            yield self._unnamed(row)
            return
        if self._converters:
            cells = cells.copy()
            for column, convert in self._converters:
                if column < len(cells) and type(cells[column]) is str:
                    cells[column] = convert(cells[column])
        values = dict(zip(keys, cells, strict=False))
        for key, columns in self._repeated.items():
            values[key] = [cells[n] for n in columns if n < len(cells) and cells[n] is not None] or None
        found = self._fields.record(values, row.place)
        if self.context and not self.is_bare and isinstance(found, Record) and found.text:
            found = _in_context(found, self.context)
        yield found

    def damage(self, row: Row, reason: str) -> Damage:
        """With the row's id, if it has one, so that its last good text is closed to everyone."""
        values = {
            key: cell for key, cell in zip(self._keys, row.cells, strict=False) if not names_readers(key)
        }
        found = self._fields.record(values, row.place)
        name, anchor = (None, None) if isinstance(found, Skip) else (found.id, found.anchor)
        if isinstance(found, Record) and not (name or anchor):
            anchor = anchor_of(found.title, found.text)
        readers: list[str] | None = [] if self.has_readers or reason == _NO_READERS else None
        mark = digest(ascii([shown(cell) for cell in row.cells]))
        return Damage(reason, row.place, name, readers, mark, anchor=anchor)

    def _loses_cells(self, cells: list[Any], *, spills: bool) -> bool:
        """Whether a row of another length than the header may have lost its readers or its text."""
        if spills:
            return self.has_readers or self.is_bare
        if len(cells) <= max((*self._readers, *(self._texts if self.is_bare else ())), default=-1):
            return True
        return self.has_readers and len(cells) != self._width and all(cells[n] is None for n in self._readers)

    def _names_fit(self, row: Row) -> bool:
        """Not if most of its cells have no name above them, as in a form that is laid out on a sheet."""
        if (
            self.has_readers
            or self.is_bare
            or any(row.cells[column:][:1] != [None] for column in self._texts)
        ):
            return True
        if self._headed and all(
            row.cells[column] is None for column in self._nameless if column < len(row.cells)
        ):
            return True
        return self._headed and 2 * len(self._nameless.intersection(row.filled)) <= len(row.filled)

    def _unnamed(self, row: Row) -> Found:
        found = self._fields.record({f"column {n}": cell for n, cell in enumerate(row.cells, 1)}, row.place)
        if not isinstance(found, Record):
            return found
        return _in_context(replace(found, text=literal(" | ".join(row.filled.values()))), self.context)


def _is_numeric_column(column: int, rows: Sequence[Row]) -> bool:
    first = rows[: next((n for n, row in enumerate(rows) if n and row.gap), len(rows))]
    return any(column in row.numbers for row in first) and all(
        column in row.numbers or plain_name(row.filled.get(column, "")[:20]) in ("", "na") for row in first
    )


def _in_context(record: Record, context: dict[str, str]) -> Record:
    """The id stays what the row alone gives, so that renaming a sheet renames no document."""
    lines = "".join(f"{name}: {text}\n" for name, text in context.items())
    return replace(record, text=lines + record.text)
