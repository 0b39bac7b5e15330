"""HTML as Markdown: the page's own content, as its reader sees it."""

import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from psirag_ops.read.content import Content
from psirag_ops.read.formats import inline
from psirag_ops.read.formats.grid import Cell, write_table
from psirag_ops.read.formats.html_clean import remove_boilerplate, remove_hidden
from psirag_ops.read.records import Found, Record, require_text
from psirag_ops.text import markdown

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = frozenset(
    re.findall(
        r"\w+",
        """address article aside blockquote body caption center dd details div dl dt fieldset figcaption
        figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol p pre section summary table td
        th tr ul""",
    )
)
_MARKS = {"sup": inline.raised, "sub": inline.lowered} | dict.fromkeys(("del", "s", "strike"), inline.struck)
_STYLED_MARKS = {"super": inline.raised, "sub": inline.lowered, "line-through": inline.struck}
_STYLED = re.compile(r"(?:vertical-align|text-decoration(?:-line)?)\s*:\s*(super|sub|line-through)")
_FORMULAS = frozenset(["msup", "msub", "msubsup", "mfrac", "msqrt", "mroot"])
_STRUCTURE = "table, pre, h1, h2, h3, h4"
_LONG_CELL = 200  # characters
_CHARSET = re.compile(rb"""<(?:meta[^>]{1,200}?charset|\?xml[^>]{1,99}?encoding)\s*=\s*["']?([\w-]+)""", re.I)
_ARCHIVE = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*){0,20}?MIME-Version:", re.IGNORECASE)
_SPACE = re.compile(r"\s+")
_MAX_QUOTE_DEPTH = 20
_ALL_ROWS = 65534  # what rowspan=0 stands for


def read(content: Content) -> Iterator[Found]:
    source = decode(content, content.read())
    page = _parse(source)
    title = page.css_first("head > title")
    text = markdown.document(_Writer().blocks(remove_boilerplate(page, page.body))) if page.body else ""
    text = text or to_markdown(source, quotes=False)  # a page that is all menu
    yield Record(text, (title.text().strip() if title else "") or markdown.leading_title(text))


def decode(content: Content, data: bytes) -> str:
    """A page's source. It may be wrapped as MHTML, as browsers, Word and Confluence save it."""
    declared = None
    if _ARCHIVE.match(data, 0, 4096):
        body = message_from_bytes(data, policy=policy.default).get_body(("html", "plain"))
        if body and isinstance(payload := body.get_payload(decode=True), bytes):
            data, declared = payload, body.get_content_charset()
    if not declared and (found := _CHARSET.search(data, 0, max(4096, len(data) // 20))):
        declared = found[1].decode()
    # As in browsers, a page that declares Latin-1 or ASCII means Windows-1252.
    western = declared and declared.lower() in ("iso-8859-1", "latin1", "us-ascii")
    require_text(source := content.decode(data, "windows-1252" if western else declared))
    return source


def to_markdown(source: str, *, quotes: bool = True, links: bool = True) -> str:
    """All that is visible, for HTML that is no web page: a message, a chapter or a field.

    With `quotes`, the lines of a block quotation start with "> ". With `links`, those to files are kept.
    """
    body = _parse(source).body
    return markdown.document(_Writer(quotes, links).blocks([body])) if body else ""


def _parse(source: str) -> LexborHTMLParser:
    remove_hidden(page := LexborHTMLParser(source))
    return page


class _EndMark(NamedTuple):
    mark: inline.Mark
    words: list[str]
    start: int


class _Writer:
    def __init__(self, quotes: bool = False, links: bool = True) -> None:
        self._quotes = quotes
        self._depth = 0  # of the open quotations
        self._links = inline.Links() if links else None
        self._numbers: dict[int, str] = {}  # of list items, by their node's id

    def blocks(self, nodes: list[LexborNode], *, flat: bool = False) -> Iterator[str]:
        """With `flat`, for a heading or a cell, inner structure is plain text. Nesting uses no recursion."""
        words: list[str] = []
        bullet = ""
        stack: list[LexborNode | _EndMark | str | None] = [None, *nodes[::-1]]  # None ends a block
        while stack:
            node = stack.pop()
            if isinstance(node, str):
                words.append(node)
            elif isinstance(node, _EndMark):
                start = node.start if node.words is words else 0
                words[start:] = [node.mark("".join(words[start:]))]
            elif node is not None and (tag := node.tag) not in _BLOCKS:
                if tag == "-text":
                    words.append(_SPACE.sub(" ", node.text_content or ""))
                else:
                    if mark := _mark(node):
                        stack.append(_EndMark(mark, words, len(words)))
                    stack += self._inline(node, flat)
            else:
                if words:
                    written = inline.in_font("".join(words).replace("\xad", ""))
                    if paragraph := "\n".join(filter(None, map(markdown.one_line, written.split("\n")))):
                        yield bullet + paragraph if flat else markdown.literal(bullet + paragraph)
                        bullet = ""
                    words = []
                if node is None:
                    continue
                if not flat and (whole := self._whole(node)) is not None:
                    yield from whole
                    continue
                if tag == "ol":
                    self._numbers.update(_numbers(node))
                elif tag == "li":
                    bullet = self._numbers.pop(node.mem_id, "" if flat else "- ")
                stack += [None, *_children(node)]

    def _inline(self, node: LexborNode, flat: bool) -> list[LexborNode | str]:
        """What stands for an inline element, last first."""
        tag = node.tag
        if tag == "br":
            return ["\n"]
        if tag == "input":
            return [f" {_entered(node)} "]
        if tag == "font" and (face := node.attrs.get("face") or "").lower() in ("symbol", "wingdings"):
            return [inline.in_font(node.text(), face)]
        if tag in _FORMULAS:
            return [_formula(node)]
        if tag in ("button", "option", "textarea", "ins") and node.prev and node.prev.is_element_node:
            return [*_children(node), " "]
        address = node.attrs.get("href") if tag == "a" and not flat else None
        if address and self._links and _is_label(node) and (target := self._links.target(address)):
            return [f"]({target})", *_children(node), "["]
        return [*_children(node)]

    def _whole(self, node: LexborNode) -> list[str] | None:
        if node.tag in _HEADINGS:
            return [markdown.heading(_HEADINGS[node.tag], self._flat(node))]
        if node.tag == "blockquote" and self._quotes and self._depth < _MAX_QUOTE_DEPTH:
            self._depth += 1
            quoted = markdown.document(self.blocks(_children(node)[::-1]))
            self._depth -= 1
            return ["\n".join(f"> {line}".rstrip() for line in quoted.splitlines())]
        if node.tag == "pre":
            for line_break in node.css("br"):
                line_break.replace_with("\n")
            return [markdown.code(node.text())]
        return self._table(node) if node.tag == "table" else None

    def _table(self, table: LexborNode) -> list[str] | None:
        groups = [group for group in table.iter() if group.tag in ("thead", "tbody", "tfoot")]
        groups.sort(key=lambda group: ("thead", "tbody", "tfoot").index(group.tag or ""))
        rows = [(group, row) for group in groups for row in group.iter() if row.tag == "tr"]
        cells = [[cell for cell in row.iter() if cell.tag in ("td", "th")] for _, row in rows]
        is_header = [
            group.tag == "thead" or (len(row) > 1 and all(cell.tag == "th" for cell in row[1:]))
            for (group, _), row in zip(rows, cells, strict=True)
        ]
        if table.attrs.get("role") == "presentation" or (not any(is_header) and _is_layout(table, cells)):
            return None
        captions = [markdown.literal(self._flat(child)) for child in table.iter() if child.tag == "caption"]
        return [
            *captions,
            write_table((map(self._cell, row) for row in cells), [*is_header, False].index(False)),
        ]

    def _cell(self, cell: LexborNode) -> Cell:
        columns, rows = (inline.integer(cell.attrs.get(name), 1) for name in ("colspan", "rowspan"))
        return Cell(self._flat(cell), columns, rows or _ALL_ROWS)

    def _flat(self, node: LexborNode) -> str:
        return " ".join(self.blocks(list(node.iter(include_text=True)), flat=True))


def _children(node: LexborNode) -> list[LexborNode]:
    """Last first, as a stack takes them."""
    return list(node.iter(include_text=True))[::-1]


def _is_layout(table: LexborNode, cells: list[list[LexborNode]]) -> bool:
    """Whether a table with no header arranges the page. A small, even grid holds data, whatever is in it."""
    if len(cells) < 2 or max(map(len, cells)) < 2:
        return len(cells) == 1 == len(cells[0]) or any(inner != table for inner in table.css(_STRUCTURE))
    is_even = len(set(map(len, cells))) == 1
    is_small = is_even and all(len(cell.text(strip=True)) < _LONG_CELL for row in cells for cell in row)
    return not is_small and any(inner != table for inner in table.css(_STRUCTURE))


def _mark(node: LexborNode) -> inline.Mark | None:
    if node.tag == "span" and (styled := _STYLED.search(node.attrs.get("style") or "")):
        return _STYLED_MARKS[styled[1]]
    return _MARKS.get(node.tag or "")


def _numbers(ordered: LexborNode) -> Iterator[tuple[int, str]]:
    items = [item for item in ordered.iter() if item.tag == "li"]
    step = -1 if "reversed" in ordered.attrs else 1
    number = inline.integer(ordered.attrs.get("start"), 1 if step > 0 else len(items))
    for item in items:
        number = inline.integer(item.attrs.get("value"), number)
        yield item.mem_id, f"{inline.numeral(number, ordered.attrs.get('type') or '1')}. "
        number += step


def _entered(field: LexborNode) -> str:
    kind = (field.attrs.get("type") or "text").lower()
    if kind in ("checkbox", "radio"):
        return inline.TICKS["checked" in field.attrs]
    shown = kind in ("text", "number", "date", "time", "email", "tel", "url")
    return (field.attrs.get("value") or "") if shown else ""


def _formula(node: LexborNode) -> str:
    """MathML on one line."""
    parts = [_formula(child) for child in node.iter() if child.is_element_node]
    match node.tag, parts:
        case _, []:
            return node.text(strip=True)
        case "msup", [base, power]:
            return base + inline.raised(power)
        case "msub", [base, index]:
            return base + inline.lowered(index)
        case "msubsup", [base, index, power]:
            return base + inline.lowered(index) + inline.raised(power)
        case "mfrac", [above, below]:
            return f" {inline.operand(above)}/{inline.operand(below)} "
        case "mroot", [base, degree]:
            return f"{inline.raised(degree)}√{inline.operand(base)}"
        case "msqrt", _:
            return f"√{inline.operand(''.join(parts))}"
    return "".join(parts)


def _is_label(link: LexborNode) -> bool:
    return bool(link.text().strip()) and not any(child.tag in _BLOCKS for child in link.iter())
