"""A deck as one document, whatever its format. Each slide is a page under its title."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from psirag_ops.read.records import Found, Record, Skip, name_pages
from psirag_ops.text import markdown


class Slide(NamedTuple):
    title: str = ""
    blocks: Sequence[str] = ()
    hidden: bool = False


class Shape(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    blocks: Sequence[str]


def deck(slides: Sequence[Slide]) -> Iterator[Found]:
    """A hidden slide is an empty page, so that the others keep their numbers."""
    text, starts = markdown.paged([_page(slide, number) for number, slide in enumerate(slides)])
    yield Record(text, markdown.leading_title(text), pages=starts)
    if hidden := [number for number, slide in enumerate(slides, 1) if slide.hidden]:
        yield Skip("is hidden; the other slides were read", name_pages(hidden, "slide"))


def _page(slide: Slide, number: int) -> str:
    if slide.hidden:
        return ""
    body = markdown.document(slide.blocks)
    # With no title of its own, a slide would be cited under the previous one's.
    title = slide.title.strip() or ("Slide" if number and body else "")
    return markdown.document([markdown.heading(1, title), body])


def reading_order(shapes: Sequence[Shape]) -> list[str]:
    """The blocks of `shapes`, found by cutting the slide along its gaps into rows and columns (XY-cut)."""
    ordered: list[str] = []
    stack = [[shape for shape in shapes if any(shape.blocks)]]
    while stack:
        rows, columns = _cut(group := stack.pop(), 1), _cut(group, 0)
        # Neighbouring rows that form the same columns, like boxes under their captions, are read by column.
        if len(rows) > 1 and len(columns) > 1 and all(len(row) > 1 for row in rows) and _has_captions(rows):
            stack += columns[::-1]
        elif len(rows) > 1:
            stack += rows[::-1]
        elif len(columns) > 1:
            stack += columns[::-1]
        else:
            ordered += [
                block for shape in sorted(group, key=lambda s: (s.top, s.left)) for block in shape.blocks
            ]
    return ordered


def _has_captions(rows: list[list[Shape]]) -> bool:
    """Whether the first row's boxes are all much lower than the second's."""
    heights = [[shape.bottom - shape.top for shape in row] for row in rows[:2]]
    return 2 * max(heights[0]) < min(heights[1])


def _cut(shapes: list[Shape], axis: int) -> list[list[Shape]]:
    """Groups with a gap between them along x (0) or y (1). Boxes often overlap a little."""
    groups: list[list[Shape]] = []
    reach = 0.0
    for shape in sorted(shapes, key=lambda shape: shape[:4][axis]):
        start, end = shape[:4][axis], shape[:4][axis + 2]
        if not groups or start > reach:
            groups.append([])
            reach = start
        groups[-1].append(shape)
        reach = max(reach, end - (end - start) / 10)
    return groups
