"""Workbooks of Excel 97 to 2003, and the exports that only borrow their ending."""

import io
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import xlrd

from psirag_ops.read.cells import unknown
from psirag_ops.read.content import OLD_OFFICE, Content
from psirag_ops.read.fields import Fields
from psirag_ops.read.formats import format_of
from psirag_ops.read.formats.number_formats import BUILT_IN, Show, compile_format
from psirag_ops.read.formats.sheets import Grid, Sheet, as_shown, from_sheets
from psirag_ops.read.records import Found, UnreadableError

_FIRST_OWN_FORMAT = 50  # lower numbers are built in, and xlrd fills them in as the United States writes them
_CURRENCIES = (5, 6, 7, 8, 41, 42, 43, 44)  # built in, but saved in the file with the author's sign
_DAYS_TO_YEAR_9999 = 2_950_000
_LONGEST_DURATION = 366


def read(content: Content) -> Iterator[Found]:
    data = content.read()
    if not data.startswith((OLD_OFFICE, b"\x09")) or (data.startswith(b"\x09") and b"\0" not in data[:8]):
        markup = content.decode(data[:400]).lstrip().startswith("<")
        kind = format_of(".xlsx" if data.startswith(b"PK") else ".html" if markup else ".csv")
        assert kind is not None
        return kind.read(content)
    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())
    except xlrd.XLRDError as error:
        if "encrypted" in str(error) or "find workbook" in str(error):
            raise UnreadableError("is encrypted, or no workbook; save it again with no password") from None
        raise
    styles = [_format(book, style.format_key) for style in book.xf_list]

    def load(sheet: Any) -> Grid:
        merges = [(top, left, below - 1, beyond - 1) for top, below, left, beyond in sheet.merged_cells]
        rows = ([_value(cell, styles, book.datemode) for cell in row] for row in sheet.get_rows())
        return Grid(rows, merges, comments=[(*at, note.text) for at, note in sheet.cell_note_map.items()])

    sheets = [Sheet(sheet.name, bool(sheet.visibility), partial(load, sheet)) for sheet in book.sheets()]
    return from_sheets(sheets, Fields(content.settings))


def _format(book: Any, number: int) -> Show | None:
    own = book.format_map.get(number) if number >= _FIRST_OWN_FORMAT or number in _CURRENCIES else None
    return compile_format((own and own.format_str) or BUILT_IN.get(number, ""))


def _value(cell: Any, styles: list[Show | None], datemode: int) -> Any:
    value = cell.value
    if cell.ctype == xlrd.XL_CELL_TEXT and not value:
        return unknown()  # a formula's, and a saved empty text looks the same as no saved value
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return unknown(xlrd.error_text_from_code.get(value, "#N/A"))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(value)
    show = styles[cell.xf_index] if cell.xf_index < len(styles) else None
    if cell.ctype == xlrd.XL_CELL_DATE and 0 <= value < _DAYS_TO_YEAR_9999:
        moment = xlrd.xldate_as_datetime(value, datemode)
        # A duration of over a day is told from a date only by its size.
        value = moment.time() if value < 1 else timedelta(days=value) if value < _LONGEST_DURATION else moment
    return as_shown(value, show)
