"""Word 97-2003 documents, and the other formats that programs save under the ending .doc."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import anydoc

from psirag_ops.read.content import OLD_OFFICE, Content
from psirag_ops.read.formats import docx, html, inline, old_office, rtf, text
from psirag_ops.read.records import Found, Record
from psirag_ops.text import markdown

_NUMERALS = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
_HTML = re.compile(rb"<html|<body|<!doctype|<p[ >]|<table|MIME-Version:", re.IGNORECASE)
_HEADING_NUMBER = re.compile(r"((?:\w+ )?\(?(?:\d[\d.]*\)?|[A-Za-z]{1,4}[.)])) (.+)")


def read(content: Content) -> Iterator[Found]:
    data = content.read()
    if data.startswith(OLD_OFFICE):
        writer = old_office.Writer(_labels(data))
        sections = old_office.sections(data, "doc")
        written = markdown.document(block for each in sections for block in writer.blocks(each["elements"]))
        yield Record(written, markdown.leading_title(written))
    elif data.startswith(b"PK"):
        yield from docx.read(content)
    elif data.lstrip().startswith(b"{\\rtf"):
        yield from rtf.read(content)
    else:
        yield from (html if _HTML.search(data[:4096].replace(b"\0", b"")) else text).read(content)


def _labels(data: bytes) -> dict[str, deque[str]]:
    """The numbers of paragraphs, by their text. Of the libraries only anydoc counts them as Word does."""
    labels: dict[str, deque[str]] = defaultdict(deque)
    with suppress(anydoc.ConvertError):
        for label, written in _numbered(anydoc.to_document(data, "doc").blocks):
            labels[old_office.gist(written)].append(label)
    return labels


def _numbered(blocks: list[Any], label: str = "") -> Iterator[tuple[str, str]]:
    """Every paragraph's label, which may be empty, and its text. The first has `label`."""
    for block in blocks:
        if block.kind == "heading" and (found := _HEADING_NUMBER.fullmatch(_plain(block.content))):
            yield found[1], found[2]
        elif block.content:
            yield label, _plain(block.content)
        elif block.kind == "table":
            for slot in (slot for row in block.table.grid for slot in row if slot.cell):
                yield from _numbered(slot.cell.blocks)
        elif block.kind == "list":
            for number, item in enumerate(block.list.items, block.list.start):
                counted = f"{inline.numeral(number, _NUMERALS.get(block.list.marker, '1'))}."
                usual = "-" if block.list.marker == "bullet" else counted
                yield from _numbered(item.blocks, item.marker_label or usual)
        label = ""


def _plain(inlines: list[Any]) -> str:
    return "".join(each.text or _plain(each.content or []) for each in inlines)
