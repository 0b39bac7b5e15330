"""Word documents. The XML is walked, since python-docx omits insertions, form fields and text boxes."""

import re
from collections.abc import Iterator
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from psirag_ops.read.content import Content
from psirag_ops.read.records import Found, Record
from psirag_ops.text import markdown

_PARAGRAPH, _TABLE, _ROW, _CELL, _VALUE = map(qn, ("w:p", "w:tbl", "w:tr", "w:tc", "w:val"))
_CHARACTERS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_TEXTS = {qn("w:t"), qn("m:t")}
# Properties, tracked deletions, and the second copy of a drawing that is kept for old readers.
_UNSEEN = {
    *map(qn, ("w:pPr", "w:del", "w:moveFrom")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
_HEADING_STYLE = re.compile(r"heading (\d)", re.IGNORECASE)
_BODY_LEVEL = 9
_MAX_STYLE_DEPTH = 10


def read(content: Content) -> Iterator[Found]:
    word = docx.Document(content.package())
    styles = {style.get(qn("w:styleId")): style for style in word.styles.element.iterchildren(qn("w:style"))}
    notes = [
        parse_xml(link.target_part.blob)
        for link in word.part.rels.values()
        if link.reltype.endswith(("/footnotes", "/endnotes")) and not link.is_external
    ]
    blocks = (block for part in (word.element.body, *notes) for block in _find(part, _PARAGRAPH, _TABLE))
    text = markdown.document(_table(b) if b.tag == _TABLE else _paragraph(b, styles) for b in blocks)
    yield Record(text, markdown.leading_title(text))


def _find(element: Any, *tags: str) -> Iterator[Any]:
    """The outermost visible elements with these tags."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNSEEN:
            yield from _find(child, *tags)


def _text(element: Any) -> str:
    return "".join(
        f"\n{_text(part)}\n" if part.tag == _PARAGRAPH else _CHARACTERS.get(part.tag) or part.text or ""
        for part in _find(element, _PARAGRAPH, *_TEXTS, *_CHARACTERS)
    )


def _paragraph(paragraph: Any, styles: dict[str, Any]) -> str:
    text = _text(paragraph).strip()
    if level := _level(paragraph, styles):
        return markdown.heading(level, text)
    listed = text and paragraph.find(f"{qn('w:pPr')}/{qn('w:numPr')}") is not None
    return markdown.literal(f"- {text}" if listed else text)


def _level(paragraph: Any, styles: dict[str, Any]) -> int:
    """From the paragraph or a style that it inherits. Built-in styles have English names in any locale."""
    element, style = paragraph, _property(paragraph, "w:pPr", "w:pStyle")
    for _ in range(_MAX_STYLE_DEPTH):
        if (outline := _property(element, "w:pPr", "w:outlineLvl")).isdigit():
            return int(outline) + 1 if int(outline) < _BODY_LEVEL else 0
        name = _property(element, "w:name")
        if numbered := _HEADING_STYLE.fullmatch(name):
            return int(numbered[1])
        if name.lower() == "title":
            return 1
        if (element := styles.get(style)) is None:
            break
        style = _property(element, "w:basedOn")
    return 0


def _property(element: Any, *path: str) -> str:
    found = element.find("/".join(map(qn, path)))
    return "" if found is None else str(found.get(_VALUE, ""))


def _table(table: Any) -> str:
    return markdown.table(
        [text for cell in _find(row, _CELL) for text in _cell(cell)] for row in _find(table, _ROW)
    )


def _cell(cell: Any) -> list[str]:
    span = _property(cell, "w:tcPr", "w:gridSpan")
    return markdown.spanned(_text(cell), span)
