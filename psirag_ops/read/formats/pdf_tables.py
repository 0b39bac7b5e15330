"""Mends the tables of a PDF's layout: those without rules, those that are prose, and their headers."""

import re
from collections.abc import Iterator
from itertools import takewhile
from statistics import median

from psirag_ops.read.formats.pdf_layout import Block, Page, Text, gist, joined, lines_of

_Span = tuple[float, float]
_Rows = list[list[Text]]
_NEARBY = 30  # points between a table and its header, or a cell and its column
_MAX_NOTES = 2  # blocks that may stand between a table and the edge of its page
_MAX_NOTE = 200  # characters
_LEAST_ROWS = 3
_SHORT_CELL = 24  # characters
_NUMBER = re.compile(r"[\W\d]*\d[\W\d]*")
_MARKER = re.compile(r"\W*|\(?\w{1,3}[.)]|\[\w+\]|\{[xo]\}")


def mend_tables(pages: list[Page]) -> None:
    open_table: Block | None = None  # the one that reached the end of the page before
    for page in pages:
        page.blocks = [part for block in page.blocks for part in _unless_prose(block, page)]
        _find_unruled(page)
        for at in range(len(page.blocks) - 1, -1, -1):
            _take_header(page, at)
        if open_table:
            _continue(open_table, page)
        open_table = _first_table(page.blocks[::-1])


def _unless_prose(block: Block, page: Page) -> list[Block]:
    """Two columns of running text may be taken for a table. Then they are read one after the other."""
    items = [item for item in page.items if block.box.holds(item.box)] if block.rows else []
    if len(items) < 4 * _LEAST_ROWS:
        return [block]
    middle = (block.box.left + block.box.right) / 2
    sides = [
        [item for item in items if (item.box.left + item.box.right > 2 * middle) == far]
        for far in (False, True)
    ]
    columns = [[joined(line) for line in lines_of(side)] for side in sides]
    half = middle - block.box.left
    for side, lines in zip(sides, columns, strict=True):
        covered = sum(item.box.right - item.box.left for item in side)
        if len(lines) < 2 * _LEAST_ROWS or covered < 0.7 * half * len(lines) or half < page.width / 3:
            return [block]
    # In a table, the cells of a row begin together, and with a capital more often than not.
    if 2 * sum(cell.text[:1].isupper() for row in block.rows for cell in row) > sum(
        bool(c.text) for r in block.rows for c in r
    ):
        return [block]
    return [Block(line.text, line.box, "wrapped") for lines in columns for line in lines]


def _find_unruled(page: Page) -> None:
    """Short cells that line up are a table, though the layout read them as paragraphs or by column."""
    for rows in _aligned(lines_of(items := _body(page))):
        _put_table(page, items, rows)


def _body(page: Page) -> list[Text]:
    left_out = {item for line in page.running for item in line}
    return [item for item in page.items if item not in left_out]


def _put_table(page: Page, items: list[Text], rows: _Rows) -> None:
    """In place of the blocks that hold the rows' text, unless those are tables or reach out sideways."""
    box = joined([cell for row in rows for cell in row if cell.text]).box
    inside = [item for item in items if box.holds(item.box)]
    touched = [block for block in page.blocks if any(block.box.holds(item.box) for item in inside)]
    tables = [block for block in touched if block.rows]
    if touched == tables or any(block.kind in ("code", "wrapped") for block in touched):
        return
    others = [i for i in items if not box.holds(i.box) and any(block.box.holds(i.box) for block in touched)]
    above = [item for item in others if item.box.bottom < box.top + 3]
    below = [item for item in others if item.box.top > box.bottom - 3]
    if len(above) + len(below) < len(others) or any(t.box.holds(i.box) for t in tables for i in others):
        return
    first, last = (joined([item for line in lines_of(each) for item in line]) for each in (above, below))
    parts = [Block(first.text, first.box), Block("", box, "table", rows=rows), Block(last.text, last.box)]
    at = page.blocks.index(touched[0])
    rest = [block for block in page.blocks[at:] if block not in touched]
    page.blocks[at:] = [*(part for part in parts if part.text or part.rows), *rest]


def _aligned(lines: _Rows) -> Iterator[_Rows]:
    """The runs of close lines whose pieces leave the same gaps clear, as rows."""
    start = 0
    while start < len(lines):
        end, columns = start + 1, _merge([], lines[start])
        while end < len(lines) and len(columns) > 1:
            line, height = lines[end], lines[end][0].box.bottom - lines[end][0].box.top
            merged = _merge(columns, line)
            if (
                len(merged) < max(len(columns), len(_merge([], line)))
                or line[0].box.top - lines[end - 1][0].box.bottom > 1.5 * height
            ):
                break
            end, columns = end + 1, merged
        while end > start + 1 and len(lines[end - 1]) < 2:
            end -= 1
        if end - start >= _LEAST_ROWS and _is_tabular(rows := _as_rows(lines[start:end], [*columns])):
            yield rows
        start = end


def _merge(columns: list[_Span], line: list[Text]) -> list[_Span]:
    """The spans that `columns` and `line` cover together. A gap under half a line's height is a space."""
    merged: list[_Span] = []
    space = (line[0].box.bottom - line[0].box.top) / 2
    for left, right in sorted([*columns, *((item.box.left, item.box.right) for item in line)]):
        if merged and left < merged[-1][1] + space:
            merged[-1] = merged[-1][0], max(right, merged[-1][1])
        else:
            merged.append((left, right))
    return merged


def _is_tabular(rows: _Rows) -> bool:
    """Not a list with its markers, columns of prose, or a table whose cells wrap."""
    columns = [[cell.text for cell in column if cell.text] for column in zip(*rows, strict=True)]
    columns = [cells for cells in columns if len(cells) > 1 and not all(map(_MARKER.fullmatch, cells))]
    long = sum(median(map(len, cells)) > _SHORT_CELL for cells in columns)
    full = sum(sum(bool(cell.text) for cell in row) > 1 for row in rows)
    return len(columns) > 1 and long < 2 and full >= max(_LEAST_ROWS, 0.8 * len(rows))


def _take_header(page: Page, at: int) -> None:
    """A table's header may have been taken for a paragraph or, if each page repeats it, a running header."""
    if not (table := page.blocks[at]).rows:
        return
    near = [line for line in page.running if -2 < table.box.top - joined(line).box.bottom < _NEARBY / 2]
    if near and (rows := _as_rows(near[-1:], _columns(table), 0.7)):
        table.rows.insert(0, rows[0])
    elif at and any(_NUMBER.fullmatch(cell.text) for cell in table.rows[0]):
        above = page.blocks[at - 1]
        if -2 < table.box.top - above.box.bottom < _NEARBY and (
            rows := _as_rows(_lines(above, page), _columns(table), 0.7)
        ):
            table.rows.insert(0, [Text(joined(list(names)).text) for names in zip(*rows, strict=True)])
            above.text, above.kind = "", "paragraph"


def _first_table(blocks: list[Block]) -> Block | None:
    for block in [block for block in blocks if block.text or block.rows][: _MAX_NOTES + 1]:
        if block.rows:
            return block
        if block.kind == "heading" or len(block.text) > _MAX_NOTE:
            break
    return None


def _continue(before: Block, page: Page) -> None:
    """If the page opens with more rows of `before`, put them under its header."""
    header, columns = [Text(cell.text) for cell in before.rows[0]], _columns(before)
    if not page.blocks or len(before.rows) < 2:
        return
    lines = lines_of(items := _body(page))[:_LEAST_ROWS]
    rows = list(takewhile(bool, (_as_rows([line], columns, 0.5) for line in lines)))
    if 0 < len(rows) < _LEAST_ROWS:  # too few to have looked like a table
        _put_table(page, items, [row for (row,) in rows])
    if (table := _first_table(page.blocks)) is None:
        return
    opening = [cell.text for cell in table.rows[0]]
    if opening == [cell.text for cell in header] or _starts_with_header(table):
        return
    is_first = table is page.blocks[0]
    places = [_column(span, columns) if span else None for span in _columns(table)]
    if len(places) == len(header) and all(place in (None, at) for at, place in enumerate(places)):
        places = list(range(len(header)))
    elif None in places or len(set(places)) < len(places) or not is_first:
        return
    if is_first or any(map(_NUMBER.fullmatch, opening)):
        cells = [dict(zip(places, row, strict=False)) for row in table.rows]
        table.rows = [header, *([row.get(at, Text("")) for at in range(len(header))] for row in cells)]


def _starts_with_header(table: Block) -> bool:
    """Whether the first row has no number, and a word in it stands above a column of numbers."""
    columns = [[cell.text for cell in column] for column in zip(*table.rows, strict=True)]
    return not any(_NUMBER.fullmatch(column[0]) for column in columns) and any(
        any(map(str.isalpha, name))
        and len(filled := [*filter(None, values)]) > 1
        and all(map(_NUMBER.fullmatch, filled))
        for name, *values in columns
    )


def _lines(block: Block, page: Page) -> _Rows:
    """A paragraph's lines, if they hold all its text."""
    items = [item for item in page.items if block.box.holds(item.box)] if block.text else []
    return lines_of(items) if len(gist(joined(items).text)) == len(gist(block.text)) else []


def _columns(table: Block) -> list[_Span | None]:
    """From where to where each column's text reaches. By its median cell, since some cells span several."""
    columns = (
        [cell.box for cell in cells if cell.text and cell.box.right]
        for cells in zip(*table.rows, strict=True)
    )
    return [
        (median(b.left for b in boxes), median(b.right for b in boxes)) if boxes else None
        for boxes in columns
    ]


def _as_rows(lines: _Rows, columns: list[_Span | None], filled: float = 0) -> _Rows:
    """The lines as rows, if their pieces stand in `columns` and fill that share of them."""
    rows, used = [], set[int]()
    for line in lines:
        cells: _Rows = [[] for _ in columns]
        for item in line:
            if (at := _column((item.box.left, item.box.right), columns)) is None:
                return []
            cells[at].append(item)
            used.add(at)
        rows.append(list(map(joined, cells)))
    return rows if len(used) >= max(2, filled * len(columns)) else []


def _column(span: _Span, columns: list[_Span | None]) -> int | None:
    """The one column that `span` overlaps, or else the nearest if it is close."""
    gaps = {at: max(span[0], each[0]) - min(span[1], each[1]) for at, each in enumerate(columns) if each}
    nearest = min(gaps, key=gaps.__getitem__, default=None)
    if nearest is None or gaps[nearest] > _NEARBY or sum(gap < 0 for gap in gaps.values()) > 1:
        return None
    return nearest
