"""OpenDocument spreadsheets. Each cell is saved with both its value and the text that it shows."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from lxml import etree

from psirag_ops.read.cells import Cell, unknown
from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields
from psirag_ops.read.formats.sheets import Grid, Merge, Sheet, check_extent, from_sheets
from psirag_ops.read.records import Found, UnreadableError
from psirag_ops.read.values import shown

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}


def read(content: Content) -> Iterator[Found]:
    with zipfile.ZipFile(content.package()) as archive:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise UnreadableError("is encrypted; save it again with no password")
        root = etree.parse(
            archive.open("content.xml"), etree.XMLParser(resolve_entities=False, huge_tree=True)
        )
    hidden = {
        found.getparent().get(f"{_STYLE}name")
        for found in root.iterfind(f"{_OFFICE}automatic-styles/{_STYLE}style/{_STYLE}table-properties")
        if found.get(f"{_TABLE}display") == "false"
    }
    sheets = [
        Sheet(
            table.get(f"{_TABLE}name", ""), table.get(f"{_TABLE}style-name") in hidden, partial(_load, table)
        )
        for table in root.iterfind(f"{_OFFICE}body/{_OFFICE}spreadsheet/{_TABLE}table")
    ]
    return from_sheets(sheets, Fields(content.settings))


def _load(table: Any) -> Grid:
    """Blank rows and cells are saved as one with a count, often up to the sheet's very end."""
    rows: list[list[Any]] = []
    merges: list[Merge] = []
    comments = []
    top = width = unsaved = 0
    for row in table.iter(f"{_TABLE}table-row"):
        cells: list[Any] = []
        left = 0
        for cell in row:
            count = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            if cell.tag == f"{_TABLE}table-cell" and (value := _value(cell)) is not None:
                down, across = (
                    int(cell.get(f"{_TABLE}number-{way}-spanned", 1)) for way in ("rows", "columns")
                )
                if down > 1 or across > 1:
                    merges.append((top, left, top + down - 1, left + across - 1))
                check_extent(top + 1, width := max(width, left + count))
                cells += [None] * (left - len(cells)) + [value] * count
                unsaved += count * (not shown(value))
            if len(cell) and cell[0].tag == f"{_OFFICE}annotation":
                comments.append((top, left, "\n".join(map(_text, cell[0].iter(f"{_TEXT}p")))))
            left += count
        count = int(row.get(f"{_TABLE}number-rows-repeated", 1))
        if cells:
            check_extent(top + count, width)
            rows += [[]] * (top - len(rows)) + [cells] * count
        top += count
    return Grid((cells + [None] * (width - len(cells)) for cells in rows), merges, unsaved, comments)


def _value(cell: Any) -> Any:
    kind = cell.get(f"{_OFFICE}value-type")
    paragraphs = cell.findall(f"{_TEXT}p")
    text = "\n".join(map(_text, paragraphs)).strip()
    if cell.get(_CALC_TYPE) == "error":
        return unknown(text)
    value: Any = None
    with suppress(ValueError, TypeError):
        if kind in ("float", "percentage", "currency"):
            value = float(cell.get(f"{_OFFICE}value"))
        elif kind == "date":
            value = datetime.fromisoformat(cell.get(f"{_OFFICE}date-value"))
        elif kind == "boolean":
            return cell.get(f"{_OFFICE}boolean-value") == "true"
    if value is not None:
        return Cell(value, text) if text and text != shown(value) and not re.fullmatch("#+", text) else value
    if not (paragraphs or kind) and cell.get(f"{_TABLE}formula"):
        return unknown()
    return text or cell.get(f"{_OFFICE}string-value", "").strip() or None


def _text(node: Any) -> str:
    parts = [node.text or ""]
    for child in node:
        if child.tag in _SPACES:
            parts.append(_SPACES[child.tag] * min(int(child.get(f"{_TEXT}c", 1)), 1000))
        else:
            parts.append(_text(child))
        parts.append(child.tail or "")
    return "".join(parts)
