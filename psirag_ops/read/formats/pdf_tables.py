"""Mends the tables of a PDF's layout: finds those without rules, and gives each its header."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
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
        _find_unruled(page)
        for at in range(len(page.blocks) - 1, -1, -1):
            _take_header(page, at)
        if open_table:
            _continue(open_table, page)
        open_table = _first_table(page.blocks[::-1])


def _find_unruled(page: Page) -> None:
    """Short cells that line up are a table, though the layout read them as paragraphs or by column."""
    for rows in _aligned(lines_of(page.items)):
        _put_table(page, rows)


def _put_table(page: Page, rows: _Rows) -> None:
    """In place of the blocks that hold its text, unless they reach out sideways or are a sound table."""
    items = page.items
    box = joined([cell for row in rows for cell in row if cell.text]).box
    inside = [item for item in items if box.holds(item.box)]
    touched = [block for block in page.blocks if any(block.box.holds(item.box) for item in inside)]
    tables = [block for block in touched if block.rows]
    if not touched or any(block.kind == "code" for block in touched):
        return
    if touched == tables or len(tables) > 1:
        drawn = page.drawn or gist(joined([item for line in lines_of(items) for item in line]).text)
        theirs = [row for table in tables for row in table.rows]
        is_whole = touched == tables or sum(len(t.rows[0]) for t in tables) > len(rows[0])
        if (is_whole and _are_drawn(theirs, drawn)) or not _are_drawn(rows, drawn):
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


def _are_drawn(rows: _Rows, drawn: str) -> bool:
    """Whether the file draws each row in one go, as it does those of a real table."""
    return all(gist("".join(cell.text for cell in row)) in drawn for row in rows)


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
                or line[0].box.top - lines[end - 1][0].box.bottom > 2 * height
            ):
                break
            end, columns = end + 1, merged
        while end > start + 1 and len(lines[end - 1]) < 2:
            end -= 1
        if end - start >= _LEAST_ROWS and _is_tabular(
            rows := _unwrap(_as_rows(lines[start:end], [*columns]))
        ):
            yield rows
        start = end


def _unwrap(lines: _Rows) -> _Rows:
    """A line of words with no first cell belongs to the row above, unless it stands as far off as a row."""
    if not lines:
        return []
    boxes = [joined([cell for cell in line if cell.text]).box for line in lines]
    steps = [below.top - above.top for above, below in pairwise(boxes)]
    full = [step for step, line in zip(steps, lines[1:], strict=True) if line[0].text]
    rows = lines[:1]
    for step, line in zip(steps, lines[1:], strict=True):
        is_sparse = not line[0].text and 2 * sum(bool(cell.text) for cell in line) <= len(line)
        if (
            not line[0].text
            and step < (1.02 if is_sparse else 0.9) * median(full or [0])
            and not any(_NUMBER.fullmatch(cell.text) for cell in line)
        ):
            rows[-1] = [
                joined([cell for cell in pair if cell.text]) for pair in zip(rows[-1], line, strict=True)
            ]
        else:
            rows.append(line)
    return rows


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
    """A table's header may have been taken for a paragraph."""
    if at and (table := page.blocks[at]).rows and any(_NUMBER.fullmatch(cell.text) for cell in table.rows[0]):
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
    lines = lines_of(page.items)[:_LEAST_ROWS]
    rows = list(takewhile(bool, (_as_rows([line], columns, 0.5) for line in lines)))
    if 0 < len(rows) < _LEAST_ROWS:  # too few to have looked like a table
        _put_table(page, [row for (row,) in rows])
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
