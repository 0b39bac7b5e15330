"""Excel workbooks. Calamine reads the values, and the XML tells the formats and formulas that it omits."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from psirag_ops.read.cells import unknown
from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields
from psirag_ops.read.formats.number_formats import Show
from psirag_ops.read.formats.sheets import Grid, Sheet, as_shown, check_extent, from_sheets
from psirag_ops.read.formats.xlsx_package import Package, column_number
from psirag_ops.read.records import Found

_PREFIX = re.compile(rb"<(\w+:)sheetData\b")
_UNUSUAL_CELL = re.compile(rb'<c(?! r="[A-Z])[\s>/]')
_ROW_OR_CELL = re.compile(rb"<(row|c)(\s[^<>]*?)?(/?)>")
_ATTRIBUTE = re.compile(rb"""([\w:]+)\s*=\s*["']([^"']*)["']""")
_FAR_COLUMN = re.compile(rb'<c r="([A-Z]{2,3})\d[^<>]*+(?<!/)>')
_FILLED_CELL = re.compile(rb'<c r="[A-Z]{1,3}(\d{1,9})"[^<>]*+(?<!/)>')
# What follows a formula that was never worked out: no value, or an empty one that is not text.
_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3})(\d+)"([^<>]*+)>\s*+<f\b([^<>]*+)>(?:[^<]*+</f>)?\s*+(</c>|<v\s*/>|<v></v>)'
)
_RANGE = re.compile(rb'\bref="([A-Z]{1,3})(\d+):([A-Z]{1,3})(\d+)"')


def read(content: Content) -> Iterator[Found]:
    data = content.package()
    package = Package(zipfile.ZipFile(io.BytesIO(data.getvalue())))
    workbook, styles = CalamineWorkbook.from_filelike(data), package.formats()

    def load(name: str) -> Grid:
        xml = _usual(package.sheet(name))
        _check_extent(xml)
        unsaved = _unsaved(xml)
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        left = sheet.start[1] if sheet.start else 0  # calamine's rows start at the first filled column
        return Grid(
            _rows(sheet, _formats(xml, styles), unsaved),
            [(a, b - left, c, d - left) for (a, b), (c, d) in sheet.merged_cell_ranges or () if b >= left],
            sum(map(len, unsaved.values())),
            [(row, column - left, text) for row, column, text in package.comments(name)],
        )

    sheets = [
        Sheet(sheet.name, sheet.visible != SheetVisibleEnum.Visible, partial(load, sheet.name))
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
    ]
    return from_sheets(sheets, Fields(content.settings))


def _rows(
    sheet: CalamineSheet,
    formats: Iterator[tuple[int, int, Show]],
    unsaved: dict[int, list[int]],
) -> Iterator[list[Any]]:
    if sheet.start is None:
        return
    left, formatted = sheet.start[1], next(formats, None)
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True)):
        shows = {}
        while formatted and formatted[0] <= number:
            if formatted[0] == number:
                shows[formatted[1] - left] = formatted[2]
            formatted = next(formats, None)
        cells: list[Any] = row
        for at, value in enumerate(row):
            if type(value) is str:
                cells[at] = value.strip() or None
            elif type(value) is CellError:
                cells[at] = unknown(value.value)
            elif value is not None:
                cells[at] = as_shown(value, shows.get(at))
        for column in unsaved.get(number, ()):
            if 0 <= column - left < len(cells):
                cells[column - left] = unknown()
        yield cells


def _usual(xml: bytes) -> bytes:
    """As Excel writes it and the patterns here expect: no prefix, and `r` first in each cell."""
    if prefix := _PREFIX.search(xml[:20_000]):
        xml = xml.replace(b"<" + prefix[1], b"<").replace(b"</" + prefix[1], b"</")
    if not _UNUSUAL_CELL.search(xml):
        return xml
    row = column = 0

    def rewrite(tag: re.Match[bytes]) -> bytes:
        nonlocal row, column
        given = dict(_ATTRIBUTE.findall(tag[2] or b""))
        if tag[1] == b"row":
            row, column = int(given.get(b"r", row + 1)), -1
            return tag[0]
        letters = given.get(b"r", b"").rstrip(b"0123456789").upper()
        column = column_number(letters) if letters else column + 1
        place = given.get(b"r", b"").upper() or b"%s%d" % (_letters(column), row)
        return b'<c r="%s" s="%s" t="%s"%s>' % (place, given.get(b"s", b"0"), given.get(b"t", b"n"), tag[3])

    return _ROW_OR_CELL.sub(rewrite, xml)


def _check_extent(xml: bytes) -> None:
    """Calamine allocates the whole rectangle, so one far cell could take all memory."""
    last = _FILLED_CELL.match(xml, xml.rfind(b"<c ", 0, max(0, xml.rfind(b"</c>"))))
    beyond_z = set(_FAR_COLUMN.findall(xml))
    check_extent(int(last[1]) if last else 0, 1 + max(map(column_number, beyond_z), default=25))


def _formats(xml: bytes, styles: dict[bytes, Show]) -> Iterator[tuple[int, int, Show]]:
    """The row, column and format of each filled cell that has one, in the sheet's order."""
    if styles:
        styled = rb'<c r="([A-Z]{1,3})(\d+)"[^<>]*? s="(%s)"[^<>]*+(?<!/)>' % b"|".join(styles)
        for cell in re.finditer(styled, xml):
            yield int(cell[2]) - 1, column_number(cell[1]), styles[cell[3]]


def _unsaved(xml: bytes) -> dict[int, list[int]]:
    """By row, the columns of formulas with no saved value."""
    unsaved: dict[int, list[int]] = {}
    for cell in _FORMULA.finditer(xml) if b"<f" in xml else ():
        if b't="str"' in cell[3] and cell[5] != b"</c>":
            continue  # its result is an empty text
        top, left = int(cell[2]) - 1, column_number(cell[1])
        spill = _RANGE.search(cell[4]) if b't="array"' in cell[4] else None
        bottom, right = (int(spill[4]) - 1, column_number(spill[3])) if spill else (top, left)
        check_extent(bottom - top + 1, right - left + 1)
        for row in range(top, bottom + 1):
            unsaved.setdefault(row, []).extend(range(left, right + 1))
    return unsaved


def _letters(column: int) -> bytes:
    return (_letters(column // 26 - 1) if column >= 26 else b"") + bytes([ord("A") + column % 26])
