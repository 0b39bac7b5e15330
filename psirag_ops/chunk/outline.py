"""A text's blocks, and the page and the Markdown headings that each stands under."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from psirag_ops.text.markdown import PADDING, front_matter, heading_text

_BLOCK = re.compile(
    r"""^(?:
        (?P<code>[ ]{0,3}(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+)
            (?s:.*?)(?:\n[ ]{0,3}(?P=fence)[`~]*+[ \t\r]*$|\Z))
      | [ ]{0,3}(?P<hashes>\#{1,6})[ \t]++(?P<heading>\S.*)
      | (?P<underlined>[ ]{0,3}[^\s|=~*-].{0,200}+)\n(?P<underline>={3,}+|-{3,}+|~{5,}+)[ \t\r]*$
      | (?P<table>(?P<columns>\|.*)\n\|[-:| \r]++$)(?:\n\|.*)*+
      | [^\S\n]*+\S.*(?:\n(?![ ]{0,3}(?:```|~~~|\#{1,6}[ \t])|\|.*\n\|[-:| \r]++$)[^\S\n]*+\S.*)*+
    )""",
    re.MULTILINE | re.VERBOSE,
)
_RUNNING_HEAD = re.compile(r"\s*+(?!#)(?:\d.{0,100}+|.{0,100}\d)\s*+(?=^#{1,6} )", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Block:
    """A paragraph, a table or a piece of code, with any headings directly above it."""

    start: int
    end: int
    lead: int
    """Where those headings, and a table's header, end."""
    headings: tuple[str, ...]
    page: int | None
    opens: bool
    """Whether a section or a page starts here."""
    by_lines: bool = False
    columns: str = ""
    """A table's header row."""


def outline(text: str, pages: Sequence[int] | None) -> list[Block]:
    """Blocks in order, which hold every character but the space between them."""
    above: dict[int, str] = {}
    starts = [len(text) - len(text.lstrip(PADDING)), *(pages or ())[1:], len(text)]
    return [
        replace(block, start=start + block.start, end=start + block.end, lead=start + block.lead)
        if start
        else block
        for page, (start, end) in enumerate(pairwise(starts), 1)
        for block in _page(text[start:end], page if pages else None, above)
    ]


def _page(text: str, page: int | None, above: dict[int, str]) -> Iterator[Block]:
    """`above` has the open headings by level, and carries over to the next page."""
    # Front matter ends as an underlined heading does, and its comments look like headings too. A page's
    # running head would be a chunk by itself if a section began below it.
    opening = front_matter(text) if page is None else _RUNNING_HEAD.match(text)
    pending = (0, opening.end()) if opening else None
    opens = True
    for found in _BLOCK.finditer(text, pending[1] if pending else 0):
        start, lead = pending or (found.start(), found.start())
        if name := found["heading"] or found["underlined"]:
            level = len(found["hashes"]) if found["hashes"] else 1 + "=-~".index(found["underline"][0])
            for deeper in range(level, 7):
                above.pop(deeper, None)
            above[level] = heading_text(name)
            pending, opens = (start, found.end()), True
            continue
        yield Block(
            start=start,
            end=found.end(),
            lead=max(lead, found.end("table")),
            headings=tuple(filter(None, above.values())),
            page=page,
            opens=opens,
            by_lines=bool(found["code"] or found["table"]),
            columns=" ".join((found["columns"] or "").split()),
        )
        pending, opens = None, False
    if pending:
        yield Block(*pending, pending[1], tuple(filter(None, above.values())), page, opens)
