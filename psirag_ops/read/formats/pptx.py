"""PowerPoint decks. Each slide is a page, under its title, with its tables and the speaker's notes."""

from collections.abc import Iterator
from typing import Any

import pptx
from pptx.shapes.group import GroupShape

from psirag_ops.read.content import Content
from psirag_ops.read.records import Found, Record
from psirag_ops.text import markdown


def read(content: Content) -> Iterator[Found]:
    slides = pptx.Presentation(content.package()).slides
    text, starts = markdown.paged([markdown.document(_slide(slide, n)) for n, slide in enumerate(slides, 1)])
    yield Record(text, markdown.leading_title(text), pages=starts)


def _slide(slide: Any, number: int) -> Iterator[str]:
    title = slide.shapes.title
    blocks = [block for shape in slide.shapes if shape != title for block in _shape(shape)]
    if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
        blocks.append(_frame(notes))
    if title is not None and title.has_text_frame and title.text_frame.text.strip():
        yield markdown.heading(1, title.text_frame.text)
    elif number > 1 and any(block.strip() for block in blocks):
        yield markdown.heading(1, "Slide")  # or it would be cited under the previous slide's title
    yield from blocks


def _shape(shape: Any) -> Iterator[str]:
    if isinstance(shape, GroupShape):
        for member in shape.shapes:
            yield from _shape(member)
    elif shape.has_text_frame:
        yield _frame(shape.text_frame)
    elif getattr(shape, "has_table", False):
        yield markdown.table([cell.text for cell in row.cells] for row in shape.table.rows)


def _frame(frame: Any) -> str:
    return markdown.literal(frame.text.replace("\v", "\n"))
