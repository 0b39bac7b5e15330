"""Decides which lines at the top and bottom of a PDF's pages are running headers and footers.

LiteParse drops every line there that repeats but for its digits, such as each invoice's number and total.
It keeps those that only one chapter repeats. Here both are put right.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator

from psirag_ops.read.formats.pdf_layout import Block, Page, Text, gist, joined, lines_of

_MARGIN = 0.15  # of the page's height
_LEAST_PAGES = 3
_DIGITS = re.compile(r"\d{1,9}")
_PAGE_WORD = r"\b(?:page|p[aá]gina|seite|side|sida|strona|pg?|s|стр|sheet|slide)\b\.?"
_PAGE_NUMBER = re.compile(
    rf"\W*(?:{_PAGE_WORD})?\s*(?:\d{{1,4}}|[ivxl]{{1,6}})(?:\s*(?:of|von|de|sur|/)\s*\d+)?\W*", re.I
)
_NAMES_PAGE = re.compile(
    rf"{_PAGE_WORD}\s*\d|\d\s*(?:of|/)\s*\d|[|–—•·-]\s+\d+$|^\d+\s+[|–—•·-]|[页頁]", re.I
)


def settle_margins(pages: list[Page]) -> None:
    outer = [
        [(line, set(_keys(line, page, n))) for line in _outer_lines(page)] for n, page in enumerate(pages)
    ]
    counts = Counter(key for lines in outer for key in set().union(*(keys for _, keys in lines)))
    least = max(2, min(_LEAST_PAGES, len(pages)))
    for page, lines in zip(pages, outer, strict=True):
        for line, keys in lines:
            whole, repeats = joined(line), max(counts[key] for key in keys)
            is_kept = any(gist(item.text) in gist(place.text) for item in line for place in page.at(item.box))
            if is_kept and repeats >= least:
                _take_out(page, whole)
            elif is_kept:
                continue
            elif repeats > 1 or _PAGE_NUMBER.fullmatch(whole.text):
                page.running.append(line)
            elif gist(whole.text) not in gist(" ".join(_texts(page))):
                below = (at for at, block in enumerate(page.blocks) if block.box.top > whole.box.top)
                at = next(below, 0) if whole.box.top < page.height / 2 else len(page.blocks)
                page.blocks.insert(at, Block(whole.text, whole.box))


def _outer_lines(page: Page) -> list[list[Text]]:
    top, bottom = _MARGIN * page.height, (1 - _MARGIN) * page.height
    above = lines_of([item for item in page.items if item.box.top < top])
    return above + lines_of([item for item in page.items if item.box.bottom > bottom and item.box.top >= top])


def _keys(line: list[Text], page: Page, number: int) -> Iterator[Hashable]:
    """What running lines share from page to page: their place, and their text but for the page's number."""
    whole = joined(line)
    is_top = whole.box.top < page.height / 2
    place = round((whole.box.top if is_top else whole.box.bottom - page.height) / 4)
    yield place, whole.text
    # At the top, "Step 2" on page 2 is a heading. A page's number stands apart, or says what it is.
    apart = _PAGE_NUMBER.fullmatch(line[0].text) or _PAGE_NUMBER.fullmatch(line[-1].text)
    if apart or _NAMES_PAGE.search(whole.text) or not is_top:
        for digits in _DIGITS.finditer(whole.text):
            yield place, whole.text[: digits.start()], int(digits[0]) - number, whole.text[digits.end() :]


def _take_out(page: Page, line: Text) -> None:
    """Only from the page's very edge. A table's header and a heading over its own page stay."""
    is_top = line.box.top < page.height / 2
    for block in page.blocks:
        if not block.box.holds(line.box) or block.kind in ("table", "code"):
            continue
        if gist(block.text) == gist(line.text) and (block.kind != "heading" or _DIGITS.search(line.text)):
            block.text = ""
        elif is_top and block.text.startswith(line.text + " ") and _DIGITS.search(line.text):
            block.text = block.text[len(line.text) :].strip()
        elif not is_top and block.text.endswith(" " + line.text) and _DIGITS.search(line.text):
            block.text = block.text[: -len(line.text)].strip()
        else:
            continue
        page.running.append([item for item in page.items if line.box.holds(item.box)])
    page.blocks = [block for block in page.blocks if block.text or block.rows]


def _texts(page: Page) -> Iterator[str]:
    return (cell.text for block in page.blocks for row in block.rows or [[block]] for cell in row)
