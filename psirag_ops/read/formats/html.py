"""HTML as Markdown: what a reader sees of the page, without its scripts and navigation."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from bs4.dammit import EncodingDetector
from selectolax.lexbor import LexborHTMLParser, LexborNode

from psirag_ops.read.content import Content
from psirag_ops.read.records import Found, Record, require_text
from psirag_ops.text import markdown

_UNSEEN = "script, style, template, noscript, svg, nav, select, [role=navigation], a.headerlink"
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = frozenset(
    re.findall(
        r"\w+",
        """address article aside blockquote caption center dd details div dl dt fieldset figcaption figure
        footer form h1 h2 h3 h4 h5 h6 header hr legend li main ol p pre section summary table td th tr ul""",
    )
)
_LAYOUT = "table table, pre, h1, h2, h3, h4"  # a table that holds these arranges the page, not data
_OTHER_FILE = re.compile(r"[^:#?]+\.\w{2,5}(?=$|[#?])")
_SPACE = re.compile(r"\s+")


def read(content: Content) -> Iterator[Found]:
    data = content.read()
    source = content.decode(data, EncodingDetector.find_declared_encoding(data, is_html=True))
    require_text(source)
    page = LexborHTMLParser(source)
    title = page.css_first("head > title")
    for node in reversed(page.css(_UNSEEN)):
        node.decompose()
    text = markdown.document(_Writer().blocks(page.body)) if page.body else ""
    yield Record(text, (title.text().strip() if title else "") or markdown.leading_title(text))


class _Writer:
    def __init__(self) -> None:
        self._linked: set[str] = set()

    def blocks(self, root: LexborNode, *, flat: bool = False) -> Iterator[str]:
        """With `flat`, for a heading or a cell, inner structure is plain text. Nesting uses no recursion."""
        words: list[str] = []
        bullet = ""
        stack: list[LexborNode | str | None] = [None, *_children(root)]  # None ends a block
        while stack:
            node = stack.pop()
            if isinstance(node, str):
                words.append(node)
            elif node is not None and (tag := node.tag) not in _BLOCKS:
                if tag == "-text":
                    words.append(_SPACE.sub(" ", node.text_content or ""))
                else:
                    stack += self._inline(node, flat)
            else:
                lines = (markdown.one_line(line) for line in "".join(words).split("\n"))
                if paragraph := "\n".join(filter(None, lines)):
                    yield paragraph if flat else markdown.literal(bullet + paragraph)
                    bullet = ""
                words.clear()
                if node is None:
                    continue
                if not flat and (whole := self._whole(node)) is not None:
                    yield from whole
                else:
                    bullet = "- " if node.tag == "li" else bullet
                    stack += [None, *_children(node)]

    def _inline(self, node: LexborNode, flat: bool) -> list[LexborNode | str]:
        if node.tag == "br":
            return ["\n"]
        # The first link to each other file is kept, for search to follow. All of them would drown the text.
        target = _OTHER_FILE.match(node.attributes.get("href") or "") if node.tag == "a" else None
        if target and not flat and target[0] not in self._linked and _is_label(node):
            self._linked.add(target[0])
            return [f"]({quote(target[0], safe='/%')})", *_children(node), "["]
        return [*_children(node)]

    def _whole(self, node: LexborNode) -> list[str] | None:
        if node.tag in _HEADINGS:
            return [markdown.heading(_HEADINGS[node.tag], self._flat(node))]
        if node.tag == "pre":
            for line_break in node.css("br"):
                line_break.replace_with("\n")
            return [markdown.code(node.text())]
        if node.tag != "table" or any(inner != node for inner in node.css(_LAYOUT)):
            return None
        captions = [markdown.literal(self._flat(caption)) for caption in node.css("caption")]
        return [*captions, markdown.table(self._row(row) for row in node.css("tr"))]

    def _row(self, row: LexborNode) -> list[str]:
        cells = (cell for cell in row.iter() if cell.tag in ("td", "th"))
        return [t for c in cells for t in markdown.spanned(self._flat(c), c.attributes.get("colspan") or "")]

    def _flat(self, node: LexborNode) -> str:
        return " ".join(self.blocks(node, flat=True))


def _children(node: LexborNode) -> list[LexborNode]:
    """Last first, as a stack takes them."""
    return list(node.iter(include_text=True))[::-1]


def _is_label(link: LexborNode) -> bool:
    return bool(link.text().strip()) and not any(child.tag in _BLOCKS for child in link.iter())
