"""The little Markdown that readers write and the chunker looks for."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

MAX_HEADING = 200
PADDING = "\x1f"
"""At the start of a text, it stands for characters that were taken out, so that later offsets stay right."""

_FRONT_MATTER = re.compile(
    r"---[ \t]*\n((?:#.*\n|[ \t]*\n)*+[\w\"'][^\n:]*+:(?s:.*?))\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)"
)
_DECORATION = re.compile(r"\s#+$|\{#[\w-]+\}$|\*\*|`")
_TITLE = re.compile(r"\s*+(?:#[ \t]++(\S.*)|(\S.{0,200}+)\n={3,}+[ \t]*$)", re.MULTILINE)
_MARKUP_LINE = re.compile(r"^ {0,3}(?=#{1,6}[ \t]|```|~~~|={3,}+ *$|-{3,}+ *$)", re.MULTILINE)
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")


def front_matter(text: str) -> re.Match[str] | None:
    """The YAML block at the very start, if any; group 1 is its content."""
    return _FRONT_MATTER.match(text)


def heading_text(written: str) -> str:
    """What a heading says, without its markup, and short enough to cite."""
    return one_line(_DECORATION.sub("", _LINK.sub(r"\1", written[: 4 * MAX_HEADING].strip())))[:MAX_HEADING]


def one_line(text: str) -> str:
    return " ".join(text.split())


def heading(level: int, text: str) -> str:
    return f"{'#' * min(level, 6)} {name}" if (name := one_line(text)) else ""


def table(rows: Iterable[Sequence[str]]) -> str:
    """A pipe table whose first row is its header. Empty rows are dropped."""
    cells = [[one_line(cell).replace("|", r"\|") for cell in row] for row in rows]
    if not (cells := [row for row in cells if any(row)]):
        return ""
    return "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], ["---"] * len(cells[0]), *cells[1:]))


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block.strip())


def paged(pages: Sequence[str]) -> tuple[str, list[int]]:
    """The pages as one text, and the offset at which each starts."""
    starts = [0, *accumulate(len(page) + 2 for page in pages[:-1])]
    return "\n\n".join(pages), starts


def code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return "\n".join([fence, text.strip("\n"), fence]) if text.strip() else ""


def literal(text: str) -> str:
    """Text that is not Markdown, with any line that looks like a heading or a fence indented out of it."""
    return _MARKUP_LINE.sub("    ", text)


def leading_title(text: str) -> str:
    """The top-level heading that the text opens with, if it does."""
    found = _TITLE.match(text)
    return heading_text(found[1] or found[2]) if found else ""
