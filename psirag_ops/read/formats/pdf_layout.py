"""A PDF's pages as blocks in reading order. LiteParse finds them."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from liteparse import LiteParse

from psirag_ops.read.formats import inline
from psirag_ops.read.isolation import report_progress
from psirag_ops.text import markdown

_BATCH_PAGES = 50
_MOST_PAGES = 1 << 30  # LiteParse would stop silently at its default
_ESCAPED = re.compile(r"\\([\\*_])|\*+|</?u>")
_SHIFTED = re.compile(r" ?<(su[pb])>(.*?)</\1>")
_LINK = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])*)\]\((?:<([^<>]*)>|((?:[^()\s]|\([^()\s]*\))*))\)")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ufffe\xad]")
_UNREADABLE = re.compile("[\0-\x08\x0e-\x1f\ue000-\uefff\ufffd]")
_NOT_GIST = re.compile(r"[\W_]+")
_LEADERS = re.compile(r"\. ?\. ?\. ?\.(?: ?\.)++")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def holds(self, other: "Box") -> bool:
        """Whether the middle of `other` is inside."""
        x, y = (other.left + other.right) / 2, (other.top + other.bottom) / 2
        return self.left <= x <= self.right and self.top <= y <= self.bottom


NOWHERE = Box(0, 0, 0, 0)


@dataclass(slots=True, eq=False)
class Text:
    """A piece of a line, a cell or a block."""

    text: str
    box: Box = NOWHERE


@dataclass(slots=True, eq=False)
class Block(Text):
    kind: str = "paragraph"
    """Or heading, bookmark (a heading that one names), list_item, code, table, or line (one by itself)."""
    level: int = 0
    rows: list[list[Text]] = field(default_factory=list)


class Shifted(NamedTuple):
    """A number that stands above or below its line."""

    before: str
    number: str
    mark: inline.Mark
    box: Box


@dataclass(slots=True)
class Page:
    width: float
    height: float
    blocks: list[Block]
    items: list[Text]
    """The pieces of its lines."""
    white: list[Text]
    pictured: float
    """The share of the page that pictures cover."""
    outlined: bool
    """Whether it has shapes that may be letters drawn as curves."""
    drawn: str = ""
    """The gist of its text, in the order in which the file draws it."""
    shifted: list[Shifted] = field(default_factory=list)

    def at(self, box: Box) -> Iterator[Text]:
        """The cells and other blocks that cover the middle of `box`."""
        for block in self.blocks:
            if block.box.holds(box):
                cells = [cell for row in block.rows for cell in row if cell.text] or [block]
                # LiteParse does not know where every cell is.
                yield from [cell for cell in cells if cell.box.holds(box)] or (
                    c for c in cells if c.box is NOWHERE
                )

    def is_garbled(self) -> bool:
        """A font may not say which characters it draws."""
        text = "".join(item.text for item in self.items)
        return 3 * len(_UNREADABLE.findall(text)) > len(text) > 0


def lay_out(data: bytes) -> list[Page]:
    parser = LiteParse(
        ocr_enabled=False,
        quiet=True,
        max_pages=_MOST_PAGES,
        image_mode="off",
        keep_headers_footers=True,
        extract_blocks=True,
        extract_text_metadata=True,
        include_complexity=True,
    )
    pages, links = [], inline.Links()
    for batch in parser.parse_batches(data, _BATCH_PAGES):
        pages += [_page(page, links) for page in batch.result.pages]
        report_progress()
    return pages


def lines_of(items: list[Text]) -> list[list[Text]]:
    """From the top, each from the left."""
    lines, bottom = list[list[Text]](), float("-inf")
    for item in sorted(items, key=lambda item: item.box.top + item.box.bottom):
        if (item.box.top + item.box.bottom) / 2 > bottom:
            lines.append([])
            bottom = item.box.bottom
        lines[-1].append(item)
    return [sorted(line, key=lambda item: item.box.left) for line in lines]


def joined(items: list[Text]) -> Text:
    if not items:
        return Text("")
    lefts, tops, rights, bottoms = zip(*(item.box for item in items), strict=True)
    box = Box(min(lefts), min(tops), max(rights), max(bottoms))
    return Text(" ".join(item.text for item in items if item.text), box)


def gist(text: str) -> str:
    """The letters and digits, on which the pieces of lines and the blocks agree."""
    return _NOT_GIST.sub("", text if text.isascii() else unicodedata.normalize("NFKC", text))


def _page(page: Any, links: inline.Links) -> Page:
    items, white = [], []
    for item in page.text_items:
        if text := _clean(item.text).strip():
            items.append(Text(text, _box(item)))
            if min((item.fill_color or "00000000")[2::2]) == "f":
                white.append(items[-1])
    signs = page.complexity
    pictured = 1.0 if signs.full_page_image else signs.image_coverage
    blocks = list(_blocks(page.blocks, links))
    return Page(page.width, page.height, blocks, items, white, pictured, "vector-text" in signs.reasons)


def _blocks(blocks: list[Any], links: inline.Links) -> Iterator[Block]:
    for block in blocks:
        box = _box(block.bbox)
        if block.kind == "table":
            cells = [block.header, *block.rows] if block.header else block.rows
            rows = [[Text(_plain(cell.text, links), _box(cell.bbox)) for cell in row] for row in cells]
            width = max(map(len, rows), default=0)
            rows = [row + [Text("")] * (width - len(row)) for row in rows if any(cell.text for cell in row)]
            yield from [Block("", box, "table", rows=rows)] if rows else []
        elif block.lines:
            yield Block(_clean("\n".join(block.lines)), box, "code" if block.kind == "code" else "paragraph")
        elif block.text and (text := _plain(block.text, links)):
            marker = (block.marker if block.ordered else "-") if block.kind == "list_item" else ""
            yield Block(f"{marker} {text}" if marker else text, box, block.kind, block.level or 0)


def _box(shape: Any) -> Box:
    return Box(shape.x, shape.y, shape.x + shape.width, shape.y + shape.height) if shape else NOWHERE


def _plain(written: str, links: inline.Links) -> str:
    """Without the emphasis and escapes of LiteParse's Markdown."""
    text = _ESCAPED.sub(lambda found: found[1] or "", written)
    if "</su" in text:
        text = _SHIFTED.sub(
            lambda found: (inline.raised if found[1] == "sup" else inline.lowered)(found[2]), text
        )
    if "](" in text:
        text = _LINK.sub(lambda found: links.write(found[1], found[2] or found[3] or ""), text)
    return markdown.one_line(_clean(text))


def _clean(text: str) -> str:
    text = _LEADERS.sub(" … ", _CONTROL.sub("", text))
    return text if text.isascii() else inline.in_font(text.translate(_LIGATURES))
