"""XML of any schema: prose as paragraphs, and each other value on a line after its element's name."""

import re
from collections.abc import Iterator
from html import unescape
from typing import Any

from lxml import etree

from psirag_ops.read.content import Content
from psirag_ops.read.formats import html, inline
from psirag_ops.read.formats.grid import Cell, write_table
from psirag_ops.read.formats.text import without_embedded_files
from psirag_ops.read.records import Damage, Found, Record, UnreadableError
from psirag_ops.text import markdown

_TITLES = ("title", "article-title", "heading", "head")
_PROSE = ("p", "para", "simpara", "paragraph", "li", "text")
_MARKS = dict.fromkeys(("sup", "superscript"), inline.raised) | dict.fromkeys(
    ("sub", "subscript"), inline.lowered
)
_HTML = re.compile(r"</(?:p|div|a|li|td|span|b|strong|em)>|<br ?/?>")
_BINARY = re.compile(r"(?:[A-Za-z0-9+/=]{60,}+\s*+){3,}+\S{0,60}|[A-Za-z0-9+/=]{200,}+")
_NAMES_READERS = re.compile(r"<(?:\w+:)?readers[\s>]|\sreaders=[\"']", re.IGNORECASE)
_DECLARATION = re.compile(r"\s*<\?xml[^>]*>")


def read(content: Content) -> Iterator[Found]:
    source = html.decode(content, content.read())
    # Entities are not expanded, since they can name local files or stand for gigabytes.
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True, huge_tree=True)
    try:
        root = etree.fromstring(_DECLARATION.sub("", source, 1).encode(), parser)
    except etree.XMLSyntaxError as error:
        raise UnreadableError(f"is cut off, or not well-formed XML at line {error.lineno}") from None
    if _name(root) == "html":
        yield from html.read(content)
    elif _NAMES_READERS.search(source):
        # The file is one document, so what it says of its parts' readers could not be honoured.
        yield Damage("names readers, which XML cannot give; export it as JSON or CSV", readers=[])
    else:
        text = without_embedded_files(markdown.document(_blocks(root, 1)))
        titles = root.iterfind("{*}title"), root.iterfind("*/{*}title"), root.iter("{*}article-title")
        named = next((found for each in titles if len(found := list(each)) == 1), [])
        yield Record(text, "".join(map(_inline, named)))


def _blocks(element: Any, level: int) -> Iterator[str]:
    """An element with children. Neighbouring values share a block, so that a record stays together."""
    lines = [f"{_name(element)}: {attributes}"] if (attributes := _attributes(element)) else []
    if _is_mixed(element):
        lines.append(_inline(element))
    for child in () if _is_mixed(element) else element:
        name = _name(child)
        if name not in (*_TITLES, *_PROSE) and not len(child):
            lines += _value(child)
            continue
        yield markdown.literal("\n".join(lines))
        lines = []
        if name in _TITLES and (not len(child) or _is_mixed(child)):
            yield markdown.heading(level, _inline(child))
            level += 1
        elif name in _PROSE and (not len(child) or _is_mixed(child)):
            yield markdown.literal("\n".join(_value(child, named=False)))
        elif (
            rows := child.findall("*/{*}tr")
            or child.findall("{*}tr")
            or child.findall("{*}tbody/../*/{*}row")
        ):
            yield from _blocks_beside(child, rows, level)
        else:
            yield from _blocks(child, level)
    yield markdown.literal("\n".join(lines))


def _blocks_beside(holder: Any, rows: list[Any], level: int) -> Iterator[str]:
    """A table's other children, such as its caption, and then the table."""
    table = write_table(map(_cell, row) for row in rows)
    for row in rows:
        row.getparent().remove(row)
    yield from _blocks(holder, level)
    yield table


def _cell(cell: Any) -> Cell:
    rows = inline.integer(cell.get("rowspan"), 1 + inline.integer(cell.get("morerows")))
    return Cell(_inline(cell), inline.integer(cell.get("colspan"), 1), rows)


def _value(element: Any, *, named: bool = True) -> list[str]:
    text = (element.text or "").strip()
    text = (
        html.to_markdown(text, quotes=False) if not len(element) and _HTML.search(text) else _inline(element)
    )
    text, attributes = "" if _BINARY.fullmatch(text) else text, _attributes(element)
    written = f"{text} ({attributes})" if text and attributes else text or attributes
    return [f"{_name(element)}: {written}" if named else written] if written else []


def _inline(element: Any) -> str:
    def whole(node: Any) -> str:
        if node.tag is etree.Entity:
            return unescape(node.text)
        between = "" if _is_mixed(node) else " "
        inner = (node.text or "") + between.join(whole(child) + (child.tail or "") for child in node)
        return _MARKS.get(_name(node), str)(inner)

    return markdown.one_line(whole(element))


def _is_mixed(element: Any) -> bool:
    return bool((element.text or "").strip()) or any((child.tail or "").strip() for child in element)


def _attributes(element: Any) -> str:
    """Those in a namespace, such as xsi:schemaLocation, are for programs."""
    plain = (
        (name, value) for name, value in element.items() if name[0] != "{" and not _BINARY.fullmatch(value)
    )
    return ", ".join(f"{name} {markdown.one_line(value)}" for name, value in plain if value.strip())


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]
