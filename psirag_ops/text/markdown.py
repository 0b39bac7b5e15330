"""The little Markdown that readers write and the chunker looks for."""

import re
from collections.abc import Iterable, Sequence

MAX_HEADING = 200

_FRONT_MATTER = re.compile(r"---[ \t]*\n((?:#.*\n)*+[\w\"'][^\n:]*+:(?s:.*?))\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_DECORATION = re.compile(r"\s#+$|\{#[\w-]+\}$|\*\*|`")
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
