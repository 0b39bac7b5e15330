"""Word documents. The XML is read directly, since python-docx omits insertions, forms and text boxes."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from zipfile import ZipFile

from lxml import etree

from psirag_ops.read.content import Content
from psirag_ops.read.records import Found, Record, UnreadableError
from psirag_ops.text import markdown

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_PARAGRAPH, _TABLE, _ROW, _CELL = (_WORD + tag for tag in ("p", "tbl", "tr", "tc"))
_CHARACTERS = {f"{_WORD}tab": "\t", f"{_WORD}br": "\n", f"{_WORD}cr": "\n", f"{_WORD}noBreakHyphen": "-"}
_TEXTS = {f"{_WORD}t", "{http://schemas.openxmlformats.org/officeDocument/2006/math}t"}
# Properties, tracked deletions, and the second copy of a drawing that is kept for old readers.
_UNSEEN = {
    *(_WORD + tag for tag in ("pPr", "del", "moveFrom")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
_HEADING_STYLE = re.compile(r"heading (\d)", re.IGNORECASE)
_BODY_LEVEL = 9
_MAX_STYLE_DEPTH = 10


def read(content: Content) -> Iterator[Found]:
    with ZipFile(content.package()) as package:
        main = _parts(package, "")["officeDocument"]
        related = _parts(package, main)
        names = [main, *(related[kind] for kind in ("footnotes", "endnotes") if kind in related)]
        parts = [_parse(package.read(name)) for name in names]
        styles = _styles(package.read(related["styles"])) if "styles" in related else {}
    if parts[0].tag != f"{_WORD}document":
        raise UnreadableError("is not a Word document, or is in Strict Open XML; save it again as .docx")
    blocks = (block for part in parts for block in _find(part, _PARAGRAPH, _TABLE))
    text = markdown.document(_table(b) if b.tag == _TABLE else _paragraph(b, styles) for b in blocks)
    yield Record(text, markdown.leading_title(text))


def _parts(package: ZipFile, owner: str) -> dict[str, str]:
    """The names of the parts that `owner` points to, by kind."""
    folder, name = posixpath.split(owner)
    if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) not in package.namelist():
        return {}
    return {
        posixpath.basename(link.get("Type")): posixpath.join(folder, link.get("Target")).lstrip("./")
        for link in _parse(package.read(listing)).iterchildren("{*}Relationship")
    }


def _parse(xml: bytes) -> Any:
    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False))


@lru_cache(maxsize=4)  # documents from one template share their styles, which are often most of the file
def _styles(xml: bytes) -> dict[str, Any]:
    return {style.get(f"{_WORD}styleId"): style for style in _parse(xml).iterchildren(f"{_WORD}style")}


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
    listed = text and _property(paragraph, "pPr", "numPr", "numId") not in ("", "0")
    return markdown.literal(f"- {text}" if listed else text)


def _level(paragraph: Any, styles: dict[str, Any]) -> int:
    """From the paragraph or a style that it inherits. Built-in styles have English names in any locale."""
    element, style = paragraph, _property(paragraph, "pPr", "pStyle")
    for _ in range(_MAX_STYLE_DEPTH):
        if (outline := _property(element, "pPr", "outlineLvl")).isdigit():
            return int(outline) + 1 if int(outline) < _BODY_LEVEL else 0
        name = _property(element, "name")
        if numbered := _HEADING_STYLE.fullmatch(name):
            return int(numbered[1])
        if name.lower() == "title":
            return 1
        if (element := styles.get(style)) is None:
            break
        style = _property(element, "basedOn")
    return 0


def _property(element: Any, *path: str) -> str:
    found = element.find("/".join(_WORD + tag for tag in path))
    return "" if found is None else str(found.get(f"{_WORD}val", ""))


def _table(table: Any) -> str:
    return markdown.table(
        [text for cell in _find(row, _CELL) for text in _cell(cell)] for row in _find(table, _ROW)
    )


def _cell(cell: Any) -> list[str]:
    span = _property(cell, "tcPr", "gridSpan")
    return markdown.spanned(_text(cell), span)
