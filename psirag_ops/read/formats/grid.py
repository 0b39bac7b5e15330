"""A document's table with merged cells, as a Markdown table in which each value stands under its header."""

from collections.abc import Iterable
from typing import NamedTuple

from psirag_ops.text import markdown

_MAX_COLUMNS_SPANNED = 64
_REPEATED_ACROSS = 40  # characters; a longer cell that spans columns is a remark, not a value of each
_REPEATED_DOWN = 300
_MAX_HEADER_ROWS = 4


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1


def write_table(rows: Iterable[Iterable[Cell]], header_rows: int = 0) -> str:
    """A merged cell's value is repeated in the rows and columns that it covers.

    Without `header_rows`, the header is as deep as the cells of a first row that also groups columns.
    """
    grid = _lay_out(rows)
    if not grid:
        return ""
    caption = ""
    if len(grid) > 2 and len(grid[0]) > 1 and all(cell is grid[0][0] for cell in grid[0]):
        caption, header_rows = markdown.literal(markdown.one_line(grid.pop(0)[0].text)), header_rows - 1
    if header_rows < 2 and any(cell.columns > 1 for cell in grid[0]):
        header_rows = max(cell.rows for cell in grid[0])
    if 1 < header_rows <= min(_MAX_HEADER_ROWS, len(grid) - 1):
        width = max(map(len, grid[:header_rows]))
        columns = ([row[at].text for row in grid[:header_rows] if at < len(row)] for at in range(width))
        header, body = [" ".join(dict.fromkeys(names)) for names in columns], grid[header_rows:]
    else:
        header, body = _texts(grid[0], repeat=False), grid[1:]
    return markdown.document([caption, markdown.table([header, *(_texts(row, repeat=True) for row in body)])])


def _lay_out(rows: Iterable[Iterable[Cell]]) -> list[list[Cell]]:
    """Each position holds the cell that covers it."""
    grid: list[list[Cell]] = []
    hanging: dict[int, tuple[Cell, int]] = {}  # by column: a cell from above, and the row where it ends
    for number, cells in enumerate(rows):
        hanging = {column: held for column, held in hanging.items() if held[1] > number}
        row: list[Cell] = []
        for cell in cells:
            while len(row) in hanging:
                row.append(hanging[len(row)][0])
            span = range(len(row), len(row) + min(max(cell.columns, 1), _MAX_COLUMNS_SPANNED))
            row += [cell] * len(span)
            if cell.rows > 1:
                below = cell if len(cell.text) <= _REPEATED_DOWN else Cell("")
                hanging.update(dict.fromkeys(span, (below, number + cell.rows)))
        row += [hanging.get(at, (Cell(""),))[0] for at in range(len(row), max(hanging, default=-1) + 1)]
        if any(cell.text.strip() for cell in row):
            grid.append(row)
    return grid


def _texts(row: list[Cell], *, repeat: bool) -> list[str]:
    """A label that starts the row and spans columns, such as Total, is written once."""
    return [
        cell.text
        if not at or cell is not row[at - 1] or (repeat and cell is not row[0] and _is_value(cell))
        else ""
        for at, cell in enumerate(row)
    ]


def _is_value(cell: Cell) -> bool:
    return len(cell.text) <= _REPEATED_ACROSS
