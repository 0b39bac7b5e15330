"""Excel workbooks: one record a row, on every visible sheet."""

import io
import math
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields
from psirag_ops.read.formats.rows import Row, from_rows
from psirag_ops.read.records import Found, Skip, UnreadableError

MAX_CELLS = 50_000_000
_FILLED_CELL = re.compile(rb'[<:]c r="([A-Z]{1,3})(\d{1,9})"[^<>]*+(?<!/)>')


def read(content: Content) -> Iterator[Found]:
    package, fields = content.package(), Fields(content.settings)
    _check_extent(package)
    package.seek(0)
    workbook = CalamineWorkbook.from_filelike(package)
    for sheet in workbook.sheets_metadata:
        if sheet.visible != SheetVisibleEnum.Visible:
            yield Skip("is a hidden sheet", sheet.name)
        elif sheet.typ == SheetTypeEnum.WorkSheet:
            cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=True)
            yield from from_rows(_rows(cells), fields, sheet.name)


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """A cell merged down several rows holds for each, and `#N/A` is no blank: either may be `readers`."""
    if sheet.start is None:
        return
    merged_until = {
        (top, left - sheet.start[1]): bottom for (top, left), (bottom, _) in sheet.merged_cell_ranges or ()
    }
    open_cells: dict[int, tuple[int, Any]] = {}
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for number, row in enumerate(rows):
        cells: list[Any] = []
        for column, cell in enumerate(row):
            if (number, column) in merged_until:
                open_cells[column] = merged_until[number, column], cell
            bottom, above = open_cells.get(column, (-1, None))
            value = above if number <= bottom else cell
            cells.append(math.nan if isinstance(value, CellError) else value)
        yield f"{sheet.name} row {number + 1}", cells


def _check_extent(package: io.BytesIO) -> None:
    """Calamine allocates the whole rectangle, and ends the process if one far cell makes it too large."""
    with zipfile.ZipFile(package) as archive:
        for name in archive.namelist():
            width = height = 0
            for cell in _FILLED_CELL.finditer(archive.read(name) if "worksheets/" in name else b""):
                width, height = max(width, _column_number(cell[1])), max(height, int(cell[2]))
            if width * height > MAX_CELLS:
                raise UnreadableError(
                    f"has a sheet of {height:,} rows by {width:,} columns; delete its stray cells"
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
