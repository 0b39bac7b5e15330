"""CSV and TSV. The separator is the one that gives a header and rows of one length."""

import csv
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from psirag_ops.keys import digest
from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields
from psirag_ops.read.formats.headers import HEADER_ROWS, HeaderFinder, Row
from psirag_ops.read.formats.rows import Cells, from_rows
from psirag_ops.read.records import Damage, Found

_SEPARATORS = "\t;|,"  # the comma is last, since it also stands in numbers and sentences
_NO_SEPARATOR = "\x1f"
_HEAD_CHARACTERS = 50_000
_MAX_REREADS = 20  # of each line, on average
_MAX_CELL = (1 << 31) - 1


def read(content: Content) -> Iterator[Found]:
    csv.field_size_limit(_MAX_CELL)
    fields, lines = Fields(content.settings), content.lines()
    head = list(islice(lines, 4 * HEADER_ROWS))
    declared = head[0].strip('"\r\n') if head else ""
    if len(declared) == len("sep=;") and declared.lower().startswith("sep="):  # as Excel declares it
        separator, head[0] = declared[-1], "\n"
    else:
        separator = _separator([line[:_HEAD_CHARACTERS] for line in head], HeaderFinder(fields))
    return from_rows(_rows(chain(head, lines), separator), fields)


def _separator(head: list[str], finder: HeaderFinder) -> str:
    scores = {separator: _score(list(_rows(head, separator)), finder) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if any(scores[best]) else _NO_SEPARATOR


def _score(found: list[Cells | Damage], finder: HeaderFinder) -> tuple[bool, float]:
    """Whether the rows have a certain header, and how alike their lengths are."""
    rows = [Row(*row) for row in found if isinstance(row, tuple) and any(row[1])]
    if not (widths := Counter(len(row.cells) for row in rows if len(row.cells) > 1)):
        return False, 0
    named = [row for row in rows if len(row.filled) > 1 and finder.known(row)]
    first = next(number for number, row in enumerate(rows) if len(row.cells) > 1)
    count, total = widths.most_common(1)[0][1], len(rows) + sum(isinstance(row, Damage) for row in found)
    headed = not first or named or finder.above_numbers(rows[first], rows[first + 1 :])
    if not headed and (2 * count < total - first or count == 1 or finder.known(rows[0])):
        return False, 0  # one column, whose text has this character in it
    # A header would have the separator too, and so the first line often has.
    alike = (widths.total() + count) / total + 0.3 * (not first) + 0.3 * bool(named)
    return any(finder.is_likely(row) or row.has_readers for row in named), round(alike, 1)


def _rows(lines: Iterable[str], separator: str) -> Iterator[Cells | Damage]:
    """After a stray quote, reading starts again at the next line, so that it swallows no other record."""
    numbered = enumerate(lines, 1)
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []
    reread = 0

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(numbered, None):
            taken.append(line)
            yield line[1].removesuffix("\x1a")

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True):
                yield f"line {taken[0][0]}", [cell.strip() or None for cell in cells]
                taken.clear()
            return
        except csv.Error:
            number, line = taken[0]
            again.extendleft(reversed(taken[1:]))
            if (reread := reread + len(taken) - 1) > _MAX_REREADS * taken[-1][0]:
                yield Damage(
                    "has quotes that never close", f"line {number} and below", mark=digest(ascii(line))
                )
                return
            paired = len(taken) == 1 and line.count('"') % 2 == 0
            taken.clear()
        if not paired:
            yield Damage("has a quote that is not closed", f"line {number}", mark=digest(ascii(line)))
            continue
        # Many writers never quote, so a cell may start with a quotation. Others put a space after the quote.
        spaced = separator != "\t" and (f'" {separator}' in line or line.rstrip("\n").endswith('" '))
        cells = (
            next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if spaced
            else line.split(separator)
        )
        yield f"line {number}", [cell.strip() or None for cell in cells]
