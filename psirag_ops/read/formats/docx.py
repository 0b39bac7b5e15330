"""Word documents. The XML is read directly, since the libraries lose numbering, symbols or superscripts."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from zipfile import ZipFile

from psirag_ops.read.content import Content
from psirag_ops.read.formats import inline, ooxml
from psirag_ops.read.formats.docx_styles import (
    VALUE,
    Numbering,
    Style,
    is_on,
    outline_level,
    read_styles,
    run_format,
    value,
)
from psirag_ops.read.formats.grid import Cell, write_table
from psirag_ops.read.formats.ooxml import MC, A, M, Part, W
from psirag_ops.read.records import Found, Record, UnreadableError
from psirag_ops.text import markdown

_PARAGRAPH, _TABLE, _ROW, _CELL, _RUN, _TEXT = (W + tag for tag in ("p", "tbl", "tr", "tc", "r", "t"))
_LINK, _FIELD, _CHUNK, _BOX = (W + tag for tag in ("hyperlink", "fldChar", "altChunk", "txbxContent"))
_CHARACTERS = {f"{W}tab": "\t", f"{W}ptab": "\t", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}
_NOTES = {f"{W}footnoteReference": "footnote", f"{W}endnoteReference": "endnote"}
_FORMULAS = (f"{M}oMathPara", f"{M}oMath")
# Properties, tracked deletions, the readings above ideographs, and the copy of a drawing for old programs.
_UNSEEN = {*(W + tag for tag in ("pPr", "rPr", "sdtPr", "del", "moveFrom", "rt")), f"{MC}Fallback"}
_SHIFTS = {"superscript": inline.raised, "subscript": inline.lowered}
_HYPERLINK = re.compile(r'\s*HYPERLINK\s+"([^"]+)"')


def read(content: Content) -> Iterator[Found]:
    with ZipFile(content.package()) as package:
        main = Part(package).related("officeDocument")
        if main is None or (root := main.xml()).tag != f"{W}document":
            raise UnreadableError("is not a Word document; save it again as .docx")
        writer = _Writer(content, main)
        text = markdown.document([*writer.blocks(root), *writer.notes()])
    yield Record(text, markdown.leading_title(text))


class _Writer:
    def __init__(self, content: Content, main: Part) -> None:
        self._content = content
        self._part = self._main = main
        self._styles = read_styles(self._bytes("styles"))
        self._links = inline.Links()
        self._cited: dict[tuple[str, str], str] = {}  # each note's mark, by its kind and id
        self._counts = {"footnote": 0, "endnote": 0}
        self._fields: list[str | None] = []  # the instruction of each open field, or None once it has ended
        self._address = ""  # of the hyperlink field whose text comes next

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering(self._bytes("numbering"))

    def _bytes(self, kind: str) -> bytes:
        return self._main.package.read(name) if (name := self._main.target(kind)) else b""

    def blocks(self, root: Any, *, flat: bool = False) -> Iterator[str]:
        """With `flat`, for a cell or a note, inner structure is plain text."""
        for block in _find(root, _PARAGRAPH, _TABLE, _CHUNK):
            if block.tag == _PARAGRAPH:
                yield from self._paragraph(block, flat)
            elif block.tag == _CHUNK:
                yield from self._imported(block)
            elif flat:
                rows = (map(self._flat, _find(row, _CELL)) for row in _rows(block))
                yield "; ".join(", ".join(filter(None, row)) for row in rows)
            else:
                yield from self._table(block)

    def notes(self) -> Iterator[str]:
        for kind in self._counts:
            if part := self._main.related(f"{kind}s"):
                self._part = part
                for note in part.xml():
                    if (mark := self._cited.get((kind, note.get(f"{W}id")))) and (text := self._flat(note)):
                        yield f"{mark}: {text}"

    def _flat(self, root: Any) -> str:
        return " ".join(filter(None, self.blocks(root, flat=True)))

    def _paragraph(self, paragraph: Any, flat: bool) -> Iterator[str]:
        properties = paragraph.find(f"{W}pPr")
        style = self._styles[name := value(properties, "pStyle")]
        drawings: list[Any] = []
        text = inline.join_runs(self._runs(paragraph, style, drawings)).strip()
        list_id = value(properties, "numPr", "numId") or style.list_id
        label = ""
        if list_id not in ("", "0") and (text or not _is_removed(properties)):
            label = self._numbering.label(
                list_id, value(properties, "numPr", "ilvl") or style.list_level, name
            )
        level = style.level if (own := outline_level(properties)) is None else own
        if text and label and not (label == "-" and (level or flat)):
            text = f"{label} {text}"
        yield text if flat else markdown.heading(level, text) if level else markdown.literal(text)
        for drawing in drawings:
            yield from self.blocks(drawing, flat=flat) if drawing.tag == _BOX else self._part.graphic(drawing)

    def _runs(self, element: Any, style: Style, drawings: list[Any]) -> Iterator[inline.Run]:
        for child in _find(element, _RUN, _LINK, *_FORMULAS):
            if child.tag == _RUN:
                yield from self._run(child, style, drawings)
            elif child.tag == _LINK:
                label = inline.join_runs(self._runs(child, style, drawings))
                yield self._links.write(label, self._part.address(child)), None
            else:
                yield ooxml.formula(child), None

    def _run(self, run: Any, style: Style, drawings: list[Any]) -> Iterator[inline.Run]:
        own = run_format(run.find(f"{W}rPr"))
        named = self._styles[own["rStyle"].get(VALUE)].format if "rStyle" in own else {}
        looks = style.format | named | own
        visible = not is_on(looks.get("vanish"))
        font = looks["rFonts"].get(f"{W}ascii", "") if "rFonts" in looks else ""
        mark = _SHIFTS.get(value(looks.get("vertAlign")))
        if is_on(looks.get("strike")) or is_on(looks.get("dstrike")):
            mark = mark or inline.struck
        for child in run:
            tag = child.tag
            if tag == _FIELD:
                shown = self._field(child)
                yield shown if visible else "", None
            elif tag == f"{W}instrText" and self._fields and self._fields[-1] is not None:
                self._fields[-1] += child.text or ""
            elif not visible or tag in _UNSEEN or any(self._fields):
                continue
            elif tag == _TEXT:
                text = inline.in_font(child.text or "", font)
                yield self._links.write(text, self._address) if self._address else text, mark
            elif tag in _CHARACTERS:
                yield _CHARACTERS[tag], mark if tag == f"{W}noBreakHyphen" else None
            elif tag == f"{W}sym":
                yield (
                    inline.in_font(chr(int(child.get(f"{W}char", "20"), 16)), child.get(f"{W}font", "")),
                    mark,
                )
            elif tag in _NOTES:
                yield self._cite(_NOTES[tag], child.get(f"{W}id")), None
            elif tag == f"{W}ruby":
                yield from self._runs(child, style, drawings)
            else:
                drawings += _drawings(child)

    def _field(self, boundary: Any) -> str:
        """Follow a field, of which only the result is shown. Returns the value of a tick box or a menu."""
        kind = boundary.get(f"{W}fldCharType")
        if kind == "begin":
            self._fields.append("")
        elif self._fields:
            link = _HYPERLINK.match(self._fields.pop() or "")
            self._address = link[1] if link and kind == "separate" else ""
            self._fields += [None] * (kind == "separate")
        if (box := boundary.find(f"{W}ffData/{W}checkBox")) is not None:
            ticked = box.find(f"{W}checked")
            return inline.TICKS[is_on(box.find(f"{W}default") if ticked is None else ticked)]
        if (menu := boundary.find(f"{W}ffData/{W}ddList")) is not None:
            entries = dict(enumerate(menu.iterchildren(f"{W}listEntry")))
            return value(entries.get(inline.integer(value(menu, "result") or value(menu, "default"))))
        return ""

    def _cite(self, kind: str, note: str) -> str:
        if (kind, note) not in self._cited:
            self._counts[kind] += 1
            self._cited[kind, note] = (
                f"[^{inline.numeral(self._counts[kind], 'i' if kind == 'endnote' else '1')}]"
            )
        return self._cited[kind, note]

    def _table(self, table: Any) -> Iterator[str]:
        rows = list(_rows(table))
        if len(rows) == 1 and len(cells := list(_find(rows[0], _CELL))) == 1:  # a frame around ordinary text
            yield from self.blocks(cells[0])
            return
        grid: list[list[Cell]] = []
        merging: dict[int, tuple[list[Cell], int]] = {}  # by column: where the cell above began
        for row in rows:
            column = inline.integer(value(row, "trPr", "gridBefore"))
            grid.append(written := [Cell("", column)] if column else [])
            above, merging = merging, {}
            for cell in _find(row, _CELL):
                merge, text = cell.find(f"{W}tcPr/{W}vMerge"), self._flat(cell)
                span = inline.integer(value(cell, "tcPr", "gridSpan"), 1)
                if merge is not None and merge.get(VALUE) != "restart" and column in above:
                    first, at = merging[column] = above[column]
                    first[at] = first[at]._replace(rows=first[at].rows + 1)
                else:
                    merging[column] = written, len(written)
                    written.append(Cell(text, span))
                column += span
        repeated = [is_on(row.find(f"{W}trPr/{W}tblHeader")) for row in rows]
        yield write_table(grid, [*repeated, False].index(False))

    def _imported(self, chunk: Any) -> Iterator[str]:
        """Report generators embed a whole HTML, RTF or Word file, which Word merges in when it opens them."""
        from psirag_ops.read.formats import doc

        if link := self._part.links.get(chunk.get(f"{ooxml.R}id")):
            found = doc.read(self._content.inner(self._part.package.read(link.target)))
            yield from (record.text for record in found if isinstance(record, Record))


def _find(element: Any, *tags: str) -> Iterator[Any]:
    """The outermost visible elements with these tags."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNSEEN:
            yield from _find(child, *tags)


def _drawings(element: Any) -> Iterator[Any]:
    """Text boxes, and the holders of charts and SmartArt."""
    for found in _find(element, _BOX, f"{A}graphicData"):
        yield found
        if found.tag != _BOX:
            yield from _drawings(found)


def _rows(table: Any) -> Iterator[Any]:
    return (row for row in _find(table, _ROW) if row.find(f"{W}trPr/{W}del") is None)


def _is_removed(properties: Any) -> bool:
    """Whether the paragraph's end is deleted or hidden, so that it takes no number."""
    marks = (f"{W}rPr/{W}{tag}" for tag in ("del", "moveFrom", "vanish"))
    return properties is not None and any(is_on(properties.find(mark)) for mark in marks)
