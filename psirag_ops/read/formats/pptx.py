"""PowerPoint decks: each slide's text in reading order, its tables and charts, and the speaker's notes."""

from collections.abc import Iterator
from functools import cache
from typing import Any
from zipfile import ZipFile

from psirag_ops.read.content import Content
from psirag_ops.read.formats import inline, ooxml
from psirag_ops.read.formats.grid import Cell, write_table
from psirag_ops.read.formats.ooxml import MC, A, M, P, Part, R
from psirag_ops.read.formats.slides import Shape, Slide, deck, reading_order
from psirag_ops.read.records import Found, UnreadableError
from psirag_ops.text import markdown

_Box = tuple[float, float, float, float]
_TITLES = ("title", "ctrTitle")
_FURNITURE = ("sldNum", "dt", "ftr", "hdr", "sldImg")
_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_SHAPES = tuple(P + tag for tag in ("sp", "grpSp", "graphicFrame"))


def read(content: Content) -> Iterator[Found]:
    with ZipFile(content.package()) as package:
        main = Part(package).related("officeDocument")
        if main is None or (root := main.xml()).tag != f"{P}presentation":
            raise UnreadableError("is not really PPTX; save it again from PowerPoint")
        writer = _Writer(package)
        names = [main.links[slide.get(f"{R}id")].target for slide in root.iterfind(f"{P}sldIdLst/{P}sldId")]
        yield from deck([writer.slide(Part(package, name)) for name in names])


class _Writer:
    def __init__(self, package: ZipFile) -> None:
        self._package = package
        self._links = inline.Links()
        self._placeholders = cache(self._read_placeholders)

    def slide(self, part: Part) -> Slide:
        if (root := part.xml()).get("show") in ("0", "false"):
            return Slide(hidden=True)
        shapes = list(_shapes(root.find(f"{P}cSld/{P}spTree")))
        title = next((shape for shape in shapes if _placeholder(shape).get("type") in _TITLES), None)
        heading = "" if title is None else self._text(title, part)
        blocks = self._blocks([shape for shape in shapes if shape is not title], part)
        if notes := part.related("notesSlide"):
            blocks += self._blocks(list(_shapes(notes.xml().find(f"{P}cSld/{P}spTree"))), notes)
        return Slide(heading, blocks)

    def _blocks(self, shapes: list[Any], part: Part) -> list[str]:
        filled = [(shape, blocks) for shape in shapes if any(blocks := self._shape(shape, part))]
        if len(filled) == 1:
            return filled[0][1]
        return reading_order([Shape(*self._box(shape, part), blocks) for shape, blocks in filled])

    def _shape(self, shape: Any, part: Part) -> list[str]:
        if shape.tag == f"{P}grpSp":
            return self._blocks(list(_shapes(shape)), part)
        if (data := shape.find(f"{A}graphic/{A}graphicData")) is None:
            return [markdown.literal(self._text(shape, part))]
        if (table := data.find(f"{A}tbl")) is None:
            return part.graphic(data)
        return [write_table(self._cells(row, part) for row in table.iterchildren(f"{A}tr"))]

    def _cells(self, row: Any, part: Part) -> Iterator[Cell]:
        for cell in row.iterchildren(f"{A}tc"):
            if {cell.get("hMerge"), cell.get("vMerge")}.isdisjoint(("1", "true")):
                spans = (inline.integer(cell.get(name), 1) for name in ("gridSpan", "rowSpan"))
                yield Cell(self._text(cell, part), *spans)

    def _text(self, shape: Any, part: Part) -> str:
        lines, counts = [], dict[int, int]()
        for paragraph in shape.iterfind(f"{{*}}txBody/{A}p"):
            line = inline.join_runs(self._runs(paragraph, part))
            lines.append(_number(paragraph.find(f"{A}pPr"), counts) + line if line.strip() else line)
        return "\n".join(lines)

    def _runs(self, paragraph: Any, part: Part) -> Iterator[inline.Run]:
        for child in paragraph:
            if child.tag in (f"{A}r", f"{A}fld"):
                text, mark = ooxml.drawn_run(child)
                link = child.find(f"{A}rPr/{A}hlinkClick")
                yield text if link is None else self._links.write(text, part.address(link)), mark
            elif child.tag == f"{A}br":
                yield "\n", None
            elif child.tag == f"{MC}AlternateContent":
                yield from self._runs(ooxml.chosen(child), part)
            else:
                yield " ".join(map(ooxml.formula, child.iter(f"{M}oMath"))), None

    def _box(self, shape: Any, part: Part) -> _Box:
        """A placeholder that was never moved is where the slide's layout or its master puts it."""
        if (box := _own_box(shape)) or not (layout := part.target("slideLayout")):
            return box or (0, 0, 0, 0)
        boxes, placeholder = self._placeholders(layout), _placeholder(shape)
        return boxes.get(placeholder.get("idx", "0")) or boxes.get(
            placeholder.get("type", "body"), (0, 0, 0, 0)
        )

    def _read_placeholders(self, name: str) -> dict[str, _Box]:
        """Their boxes, by type and by index."""
        part = Part(self._package, name)
        master = part.target("slideMaster")
        boxes = {k: box for k, box in self._placeholders(master).items() if k.isalpha()} if master else {}
        for shape in part.xml().iter(f"{P}sp"):
            if placeholder := _placeholder(shape):
                kind = placeholder.get("type", "body")
                if box := _own_box(shape) or boxes.get(kind):
                    boxes[placeholder.get("idx", "0")] = box
                    boxes.setdefault(kind, box)
        return boxes


def _shapes(tree: Any) -> Iterator[Any]:
    """Those that are not hidden, and are no slide number, date or footer."""
    for child in tree:
        if child.tag == f"{MC}AlternateContent":
            yield from _shapes(ooxml.chosen(child))
        elif child.tag in _SHAPES and _placeholder(child).get("type") not in _FURNITURE:
            named = child.find(f"*/{P}cNvPr")
            if named is None or named.get("hidden") not in ("1", "true"):
                yield child


def _placeholder(shape: Any) -> dict[str, str]:
    found = shape.find(f"*/{P}nvPr/{P}ph")
    return {} if found is None else dict(found.attrib)


def _own_box(shape: Any) -> _Box | None:
    for holder in (shape, *shape.iterchildren(f"{P}spPr", f"{P}grpSpPr")):
        corner, size = holder.find(f"{{*}}xfrm/{A}off"), holder.find(f"{{*}}xfrm/{A}ext")
        if corner is not None and size is not None:
            x, y = (inline.integer(corner.get(name)) for name in "xy")
            return x, y, x + inline.integer(size.get("cx")), y + inline.integer(size.get("cy"))
    return None


def _number(properties: Any, counts: dict[int, int]) -> str:
    """The automatic number of the next paragraph. `counts` has the last one of each level."""
    depth = 0 if properties is None else inline.integer(properties.get("lvl"))
    numbered = None if properties is None else properties.find(f"{A}buAutoNum")
    for level in [level for level in counts if level > depth - (numbered is None)]:
        del counts[level]
    if numbered is None:
        return ""
    counts[depth] = counts.get(depth, 0) + 1
    kind = numbered.get("type", "")
    number = inline.numeral(
        inline.integer(numbered.get("startAt"), 1) + counts[depth] - 1, _NUMERALS.get(kind[:7], "1")
    )
    return (
        f"({number}) "
        if kind.endswith("ParenBoth")
        else f"{number}) "
        if kind.endswith("ParenR")
        else f"{number}. "
    )
