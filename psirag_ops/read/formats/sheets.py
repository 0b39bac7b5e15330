"""What XLSX, XLS and ODS workbooks share: one record a row, on every visible sheet."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from psirag_ops.read.cells import Cell, unknown
from psirag_ops.read.fields import Fields
from psirag_ops.read.formats.number_formats import Show, general
from psirag_ops.read.formats.rows import Cells, from_rows
from psirag_ops.read.records import Found, Skip, UnreadableError
from psirag_ops.read.values import shown

MAX_CELLS = 50_000_000
Merge = tuple[int, int, int, int]
"""The first row and column of merged cells, and the last."""

_ABOUT = 100
_DIGITS = 15
_DEFAULT_NAME = re.compile(
    r"(sheet|tabelle|feuil|feuille|hoja|foglio|blad|planilha|folha|ark|arkusz|list|лист|工作表|シート|page)\s*\d*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Grid:
    rows: Iterable[list[Any]]
    """From the sheet's first row. A blank cell is None."""
    merges: Sequence[Merge] = ()
    unsaved: int = 0
    """How many formulas have no saved value."""
    comments: Sequence[tuple[int, int, str]] = ()
    """Each with its row and column. A text box is one on the cell where it starts."""


@dataclass(frozen=True)
class Sheet:
    name: str
    hidden: bool
    load: Callable[[], Grid]


def from_sheets(sheets: Sequence[Sheet], fields: Fields) -> Iterator[Found]:
    several = sum(not sheet.hidden for sheet in sheets) > 1
    for sheet in sheets:
        if sheet.hidden:
            yield Skip("is a hidden sheet", sheet.name)
            continue
        grid = sheet.load()
        if grid.unsaved:
            reason = (
                f"has formulas with no saved value ({grid.unsaved:,}); open it in a spreadsheet and save it"
            )
            yield Skip(reason, sheet.name)
        telling = several and not _DEFAULT_NAME.fullmatch(sheet.name)
        remarks: list[Cells] = []
        rows = _commented(_merged(grid, sheet.name), grid, sheet.name, remarks)
        yield from from_rows(rows, fields, sheet.name if telling else "", remarks)


def check_extent(height: int, width: int) -> None:
    if width * height > MAX_CELLS:
        raise UnreadableError(f"has a sheet of {height:,} rows by {width:,} columns; delete its stray cells")


def as_shown(value: Any, show: Show | None) -> Any:
    """A value of a cell with this format. It is a Cell only if the sheet shows it in another way."""
    if type(value) is str:
        return value.strip() or None
    if type(value) is float and not math.isfinite(value):
        return unknown("#NUM!")
    if type(value) is float and not show and len(repr(value)) <= _DIGITS:
        return value
    # A format that hides its number, or shows a dash for zero, is no reason to lose the value.
    text = (show and show(value)) or (general(value) if type(value) is float else "")
    return Cell(value, text) if text and text != shown(value) else value


def _commented(rows: Iterator[Cells], grid: Grid, name: str, remarks: list[Cells]) -> Iterator[Cells]:
    """The rows. Then `remarks` gets the comments, each after the first cell of its row and its own cell."""
    commented: dict[int, list[Any]] = {row: [] for row, _, _ in grid.comments}
    for number, row in enumerate(rows):
        if number in commented:
            commented[number] = row[1]
        yield row
    for number, column, text in sorted(grid.comments):
        cells = commented[number]
        about = [
            next(filter(None, map(shown, cells)), ""),
            shown(cells[column]) if 0 <= column < len(cells) else "",
        ]
        words = [*dict.fromkeys(each[:_ABOUT] for each in about if each), f"Comment: {text.strip()}"]
        if text.strip():
            remarks.append((f"{name} row {number + 1}, comment", words))


def _merged(grid: Grid, name: str) -> Iterator[Cells]:
    """A cell merged down several rows holds for each. The cells that it covers to its right are not blank."""
    starting: dict[int, list[Merge]] = {}
    for merge in grid.merges:
        starting.setdefault(merge[0], []).append(merge)
    open_merges: list[tuple[Merge, Any]] = []
    for number, cells in enumerate(grid.rows):
        if open_merges or number in starting:
            open_merges = [each for each in open_merges if each[0][2] >= number]
            for merge in starting.get(number, ()):
                if merge[1] < len(cells) and cells[merge[1]] is not None:
                    open_merges.append((merge, cells[merge[1]]))
            for (_, left, _, right), value in open_merges:
                covered = min(right, len(cells) - 1) - left
                cells[left : left + covered + 1] = [value, *[unknown(covered_by=value)] * covered]
        yield f"{name} row {number + 1}", cells
