"""OpenDocument texts and presentations."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from zipfile import ZipFile

from lxml import etree

from psirag_ops.read.content import Content
from psirag_ops.read.formats import html, inline
from psirag_ops.read.formats.grid import Cell, write_table
from psirag_ops.read.formats.ooxml import parse_xml
from psirag_ops.read.formats.slides import Shape, Slide, deck, reading_order
from psirag_ops.read.records import Found, Record, UnreadableError
from psirag_ops.text import markdown

_UNSEEN = {
    *("annotation", "tracked-changes", "ruby-text", "forms", "notes", "desc", "title", "number"),
    *("hidden-text", "binary-data", "sequence-decls", "table-of-content-source", "script"),
}
_FURNITURE = ("page-number", "footer", "header", "date-time")
_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}
_SHAPES = ("frame", "custom-shape", "g", "rect", "ellipse")
_SPACE = re.compile(r"[ \t\r\n]+")
_POINTS = {"cm": 28.35, "mm": 2.835, "in": 72.0}
_MAX_STYLE_DEPTH = 10
_MAX_REPEATS = 64


def read(content: Content) -> Iterator[Found]:
    with ZipFile(content.package()) as package:
        if b"encryption-data" in _member(package, "META-INF/manifest.xml"):
            raise UnreadableError("is encrypted; save it again with no password")
        root = parse_xml(package.read("content.xml"))
        styles = _member(package, "styles.xml")
        writer = _Writer(package, [parse_xml(styles), root] if styles else [root])
        if pages := root.findall("{*}body/*/{*}page"):
            yield from deck([writer.slide(page) for page in pages])
        else:
            text = markdown.document([*writer.blocks(root.find("{*}body")), *writer.notes])
            yield Record(text, markdown.leading_title(text))


class _Writer:
    def __init__(self, package: ZipFile, roots: list[Any]) -> None:
        self.notes: list[str] = []
        self._package = package
        self._links = inline.Links()
        styles = (
            each for root in roots for each in root.iter("{*}style", "{*}list-style", "{*}outline-style")
        )
        self._styles = {(_name(style), _attributes(style).get("name")): style for style in styles}
        self._outline = next((s for (kind, _), s in self._styles.items() if kind == "outline-style"), None)
        self._heading_counts: dict[int, int] = {}
        self._counts: dict[str, dict[int, int]] = {}  # of the lists so far, by id and by style
        self._looks = cache(self._read_looks)

    def slide(self, page: Any) -> Slide:
        if self._looks(_attributes(page).get("style-name")).get("visibility") == "hidden":
            return Slide(hidden=True)
        title, shapes = "", []
        for shape in page:
            attributes = _attributes(shape)
            if attributes.get("class") == "title" and not title:
                title = self._flat(shape)
            elif attributes.get("class") not in _FURNITURE and _name(shape) not in _UNSEEN:
                x, y, width, height = (_length(attributes.get(n, "")) for n in ("x", "y", "width", "height"))
                shapes.append(Shape(x, y, x + width, y + height, ["\n".join(self.blocks([shape]))]))
        notes = [block for holder in page.iterchildren("{*}notes") for block in self.blocks(holder)]
        return Slide(title, [*reading_order(shapes), *notes])

    def blocks(self, parent: Any, *, flat: bool = False) -> Iterator[str]:
        for element in parent:
            if (name := _name(element)) in ("p", "h"):
                yield from self._paragraph(element, flat)
            elif name == "list":
                yield from self._list(element, flat)
            elif name == "table" and not flat:
                rows = element.xpath("*[local-name()='table-row'] | */*[local-name()='table-row']")
                headers = len(element.findall("{*}table-header-rows/{*}table-row"))
                yield write_table(map(self._cells, rows), headers)
            elif name == "object":
                yield from self._object(element)
            elif name not in _UNSEEN and _attributes(element).get("display") != "none":
                yield from self.blocks(element, flat=flat)

    def _flat(self, element: Any) -> str:
        return " ".join(filter(None, self.blocks(element, flat=True)))

    def _cells(self, row: Any) -> Iterator[Cell]:
        for cell in row.iterchildren("{*}table-cell"):
            columns, rows, repeats = (
                inline.integer(_attributes(cell).get(f"number-{name}"), 1)
                for name in ("columns-spanned", "rows-spanned", "columns-repeated")
            )
            text = self._flat(cell)
            yield from (Cell(text, columns, rows) for _ in range(min(repeats, _MAX_REPEATS)))

    def _object(self, element: Any) -> Iterator[str]:
        """An embedded formula, chart or sheet."""
        path = posixpath.normpath(_attributes(element).get("href", ""))
        if xml := _member(self._package, f"{path}/content.xml"):
            if _name(root := parse_xml(xml)) == "math":
                yield html.to_markdown(etree.tostring(root, encoding="unicode"))
            else:
                yield from (self._flat(title) for title in root.iterfind("{*}body/*/{*}chart/{*}title"))
                yield from self.blocks(root.iterfind("{*}body"))

    def _paragraph(self, paragraph: Any, flat: bool, label: str | None = None) -> Iterator[str]:
        attributes, shapes = _attributes(paragraph), list[Any]()
        looks = self._looks(attributes.get("style-name"))
        text = inline.join_runs(self._runs(paragraph, looks, shapes)).strip()
        level = inline.integer(attributes.get("outline-level"), 1) if _name(paragraph) == "h" else 0
        if level and label is None and attributes.get("is-list-header") != "true":
            label = _label(self._outline, level, self._heading_counts, None)
        if text and label and not (label == "-" and (level or flat)):
            text = f"{label} {text}"
        level = level or int("Title" in looks)
        yield text if flat else markdown.heading(level, text) if level else markdown.literal(text)
        yield from self.blocks(shapes, flat=flat)

    def _runs(self, element: Any, looks: dict[str, str], shapes: list[Any]) -> Iterator[inline.Run]:
        font, mark, visible = looks.get("font-name", ""), _mark(looks), looks.get("display") != "none"
        font = font.rstrip("0123456789") if font.startswith(("Symbol", "Wingdings1")) else font
        yield inline.in_font(_SPACE.sub(" ", element.text or ""), font) if visible else "", mark
        for child in element:
            if (name := _name(child)) in _CHARACTERS:
                yield _CHARACTERS[name] * visible, mark
            elif name in _SHAPES:
                shapes.append(child)
            elif name == "note" and visible:
                cited = f"[^{child.findtext('{*}note-citation')}]"
                self.notes.append(f"{cited}: {self._flat(child.iterchildren('{*}note-body'))}")
                yield cited, None
            elif name == "a":
                label = inline.join_runs(self._runs(child, looks, shapes))
                # Paths are relative to the package, as if it were a folder.
                yield self._links.write(label, _attributes(child).get("href", "").removeprefix("../")), None
            elif name not in _UNSEEN:
                yield from self._runs(
                    child, looks | self._looks(_attributes(child).get("style-name")), shapes
                )
            yield inline.in_font(_SPACE.sub(" ", child.tail or ""), font) if visible else "", mark

    def _list(self, element: Any, flat: bool) -> Iterator[str]:
        attributes = _attributes(element)
        style = attributes.get("style-name", "")
        continued = attributes.get("continue-list") or (
            attributes.get("continue-numbering") == "true" and style
        )
        counts = self._counts.get(continued, {}) if continued else {}
        self._counts[style] = self._counts[attributes.get("id", style)] = counts
        yield from self._items(element, self._styles.get(("list-style", style)), 1, counts, flat)

    def _items(
        self, element: Any, style: Any, depth: int, counts: dict[int, int], flat: bool
    ) -> Iterator[str]:
        for item in element:
            for number, child in enumerate(item):
                if _name(child) == "list":
                    yield from self._items(child, style, depth + 1, counts, flat)
                elif _name(child) in ("p", "h") and not number and _name(item) == "list-item":
                    label = _label(style, depth, counts, _attributes(item).get("start-value"))
                    yield from self._paragraph(child, flat, label)
                else:
                    yield from self.blocks([child], flat=flat)

    def _read_looks(self, name: str | None) -> dict[str, str]:
        """A style's properties with those that it inherits. The names of all those styles are keys too."""
        looks: dict[str, str] = {}
        for _ in range(_MAX_STYLE_DEPTH):
            if name is None or (style := self._styles.get(("style", name))) is None:
                break
            for properties in style.iterchildren("{*}text-properties", "{*}drawing-page-properties"):
                looks = _attributes(properties) | looks
            looks[name], name = "", _attributes(style).get("parent-style-name")
        return looks


def _label(style: Any, depth: int, counts: dict[int, int], start: str | None) -> str:
    """Count the next item of a list at `depth`, and return its number, or "-" for a bullet."""
    levels = {
        inline.integer(_attributes(each).get("level")): _attributes(each)
        for each in ([] if style is None else style)
    }
    for above in range(1, min(depth, _MAX_STYLE_DEPTH) + 1):
        counts.setdefault(
            above, inline.integer(levels.get(above, {}).get("start-value"), 1) - (above == depth)
        )
    counts[depth] = inline.integer(start, counts.get(depth, 0) + 1)
    for deeper in [level for level in counts if level > depth]:
        del counts[deeper]
    if "num-format" not in (level := levels.get(depth, {})):
        return "-"
    shown = range(max(1, depth + 1 - inline.integer(level.get("display-levels"), 1)), depth + 1)
    numbers = [
        inline.numeral(counts[n], kind) for n in shown if (kind := levels.get(n, {}).get("num-format"))
    ]
    return (level.get("num-prefix", "") + ".".join(numbers) + level.get("num-suffix", "")).strip()


def _mark(looks: dict[str, str]) -> inline.Mark | None:
    if position := looks.get("text-position", "0").split()[0].rstrip("%").strip("0."):
        return inline.lowered if position.startswith(("sub", "-")) else inline.raised
    return inline.struck if looks.get("text-line-through-style", "none") != "none" else None


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _attributes(element: Any) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def _length(written: str) -> float:
    found = re.fullmatch(r"(-?\d*\.?\d+)(\w*)", written)
    return float(found[1]) * _POINTS.get(found[2], 1) if found else 0


def _member(package: ZipFile, name: str) -> bytes:
    return package.read(name) if name in package.NameToInfo else b""
