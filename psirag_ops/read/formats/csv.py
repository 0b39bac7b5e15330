"""CSV and TSV. The separator is the one under which a row names a text column."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from psirag_ops.keys import digest
from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields
from psirag_ops.read.formats.rows import HEADER_ROWS, Row, from_rows, header_score
from psirag_ops.read.records import Damage, Found

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS = 50_000
_MAX_REREADS = 20  # of each line, on average
_MAX_CELL = (1 << 31) - 1


def read(content: Content) -> Iterator[Found]:
    csv.field_size_limit(_MAX_CELL)
    fields, lines = Fields(content.settings), content.lines()
    head = list(islice(lines, 2 * HEADER_ROWS))

    def best_score(separator: str) -> tuple[int, int]:
        rows = _rows((line[:_HEAD_CHARACTERS] for line in head), separator)
        return max((header_score(row[1], fields) for row in rows if isinstance(row, tuple)), default=(0, 0))

    return from_rows(_rows(chain(head, lines), max(_SEPARATORS, key=best_score)), fields)


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row | Damage]:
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
                yield f"line {taken[0][0]}", cells
                taken.clear()
            return
        except csv.Error:
            number, line = taken[0]
            again.extendleft(reversed(taken[1:]))
            if (reread := reread + len(taken) - 1) > _MAX_REREADS * taken[-1][0]:
                yield Damage(
                    "has quotes that never close", f"line {number} and below", mark=digest(ascii(taken))
                )
                return
            alone = len(taken) == 1 and line.count('"') % 2 == 0
            taken.clear()
        if separator == "\t" and alone:  # many TSV writers never quote, so a cell may start with a quote
            yield f"line {number}", line.rstrip("\n").split("\t")
        else:
            yield Damage("has a quote that is not closed", f"line {number}", mark=digest(ascii(line)))
