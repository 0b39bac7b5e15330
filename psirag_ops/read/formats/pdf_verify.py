"""Checks a page's layout against the order in which the file draws its text, and undoes wrong guesses."""

from psirag_ops.read.formats.pdf_layout import Block, Page, Text, gist, joined, lines_of

_TELLING = 12  # letters; a shorter text may occur anywhere on the page
_MOST_TORN = 0.15  # of a table's text, in pieces of lines that its cells divide
_LEAST_PROSE_CELLS = 3
_PROSE = 20  # letters in a line


def verify(page: Page) -> None:
    blocks, is_split = [], False
    for block in page.blocks:
        if block.rows and len(sides := _sides(block, page)) > 1:
            blocks += sides
            is_split = True
        elif block.rows:
            blocks += _as_table(block, page)
        else:
            blocks.append(block)
    page.blocks = _in_drawn_order(blocks, page) if is_split else blocks
    # LiteParse writes lines with a formula as LaTeX, in which their words lose the spaces between them.
    for text in (cell for block in page.blocks for row in block.rows or [[block]] for cell in row):
        if text.text.count("$") > 1 and (own := _read(_inside(text, page))) and "$" not in own:
            text.text = own


def _as_table(table: Block, page: Page) -> list[Block]:
    """Code and prose are sometimes cut into cells. A cell may also hold two rows' values."""
    if len(table.rows[0]) == 1:
        return [Block(cell.text, cell.box) for (cell,) in table.rows]
    items = _inside(table, page)
    cells = "|".join(gist(cell.text) for row in table.rows for cell in row)
    pieces = [gist(item.text) for item in items if not any(map(str.isdigit, item.text))]
    torn = sum(len(piece) for piece in pieces if piece not in cells and len(piece) > 2 * _TELLING)
    if torn > _MOST_TORN * len(cells):
        return [Block("\n".join(joined(line).text for line in lines_of(items)), table.box)]
    table.rows = [part for row in table.rows for part in _rows_in(row, items, page)]
    return [table]


def _rows_in(row: list[Text], items: list[Text], page: Page) -> list[list[Text]]:
    """A wrapped cell is drawn in one go. Values of two rows have the rest of the first row between them."""
    if not page.drawn or all(" " not in cell.text or gist(cell.text) in page.drawn for cell in row):
        return [row]
    held = [[item for item in items if cell.box.holds(item.box)] for cell in row]
    lines = lines_of([item for cell in held for item in cell])
    is_whole = all(gist(_read(own)) == gist(cell.text) for own, cell in zip(held, row, strict=True))
    # Some programs draw a row line by line. Its later lines then go on in small letters.
    if not is_whole or any(item.text[:1].islower() for line in lines[1:] for item in line):
        return [row]
    return [[joined([item for item in line if item in own]) for own in held] for line in lines]


def _sides(table: Block, page: Page) -> list[Block]:
    """A column of prose is sometimes taken for a column of the table, or the prose, beside it."""
    width = len(table.rows[0])
    if table.box.right - table.box.left < page.width / 2 or not page.drawn:
        return [table]
    for prose, rest in ((0, slice(1, width)), (width - 1, slice(0, width - 1))):
        column = [row[prose] for row in table.rows if row[prose].text]
        long = [cell for cell in column if len(gist(cell.text)) >= _PROSE]
        if width < 2 or len(long) < max(_LEAST_PROSE_CELLS, len(column) / 2):
            continue
        if gist("".join(cell.text for cell in column)) in page.drawn:  # nothing is drawn between its cells
            rows = [row[rest] for row in table.rows if any(cell.text for cell in row[rest])]
            cells = [cell for row in rows for cell in row if cell.text]
            is_prose = gist(joined(cells).text) in page.drawn and width == 2
            if is_prose and 2 * sum(len(cell.text) >= _PROSE for cell in cells) < len(cells):
                break  # a table of terms and their meanings, drawn by column
            other = (
                Block(joined(cells).text, table.box) if is_prose else Block("", table.box, "table", rows=rows)
            )
            return [Block(joined(column).text, table.box), other] if rows else [table]
    return [table]


def _in_drawn_order(blocks: list[Block], page: Page) -> list[Block]:
    """A block that cannot be found stays behind the one before it."""
    places, place = {}, 0
    for block in blocks:
        texts = (gist(cell.text)[: 2 * _TELLING] for row in block.rows or [[block]] for cell in row)
        found = (page.drawn.find(text) for text in texts if page.drawn.count(text) == 1)
        places[block] = place = next(found, place)
    return sorted(blocks, key=places.__getitem__)


def _inside(text: Text, page: Page) -> list[Text]:
    return [item for item in page.items if text.box.holds(item.box)]


def _read(items: list[Text]) -> str:
    return joined([item for line in lines_of(items) for item in line]).text
