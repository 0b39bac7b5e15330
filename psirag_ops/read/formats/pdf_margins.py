"""Takes running headers and footers out of a PDF's pages.

LiteParse's own rule is not used. It drops whatever repeats near the edge but for its digits, such as each
invoice's total, or the cells in the first row of each page of a table.
"""

import re
from collections import Counter
from collections.abc import Hashable

from psirag_ops.read.formats.pdf_layout import Page, Text, gist, joined, lines_of

_MARGIN = 0.15  # of the page's height
_LEAST_PAGES = 3
_DIGITS = re.compile(r"\d{1,9}")
_PAGE_WORD = r"\b(?:page|p[aá]gina|seite|side|sida|strona|pg?|s|стр|sheet|slide)\b\.?"
_OF = r"\s*(?:of|von|de|sur|/)\s*\d+"
_PAGE_NUMBER = re.compile(rf"\W*(?:{_PAGE_WORD})?\s*\d{{1,4}}(?:{_OF})?\W*", re.IGNORECASE)
_PAGE_LABEL = re.compile(rf"{_PAGE_WORD}\s*\d+(?:{_OF})?|[ivx]{{1,5}}")
_NAMES_PAGE = re.compile(rf"{_PAGE_WORD}\s*\d|\d{_OF}|[|–—•·-]\s+\d+$|^\d+\s+[|–—•·-]|[页頁]", re.IGNORECASE)


def drop_running_lines(pages: list[Page]) -> None:
    """Those that stand at one height on several pages, and differ at most in the page's number."""
    margins = [
        [[(line, _keys(line, page, number)) for line in margin] for margin in _margins(page)]
        for number, page in enumerate(pages)
    ]
    counts = Counter(
        key for both in margins for key in {k for side in both for _, keys in side for k in keys}
    )
    least = max(2, min(_LEAST_PAGES, len(pages)))
    for page, both in zip(pages, margins, strict=True):
        for side in both:
            for line, (same, *numbered) in side:  # from the edge inwards, up to the first line of the body
                is_numbered = any(counts[key] > 1 for key in numbered)
                is_numbered = is_numbered or bool(_PAGE_LABEL.fullmatch(joined(line).text.lower()))
                if not is_numbered and counts[same] < least:
                    break
                if not _take_out(page, line, is_numbered, 2 * counts[same] > len(pages)):
                    break
                left_out = set(line)
                page.items = [item for item in page.items if item not in left_out]
        page.blocks = [block for block in page.blocks if block.text or block.rows]


def _margins(page: Page) -> tuple[list[list[Text]], list[list[Text]]]:
    """The lines at the top and at the bottom, each from the edge inwards."""
    top, bottom = _MARGIN * page.height, (1 - _MARGIN) * page.height
    above = [item for item in page.items if item.box.bottom < top]
    return lines_of(above), lines_of([item for item in page.items if item.box.top > bottom])[::-1]


def _keys(line: list[Text], page: Page, number: int) -> list[Hashable]:
    """The line's height and text, and the same with each of its numbers taken for the page's."""
    whole = joined(line)
    is_top = whole.box.top < page.height / 2
    place = round((whole.box.top if is_top else whole.box.bottom - page.height) / 4)
    keys: list[Hashable] = [(place, whole.text)]
    # "Step 2" on page 2 is a heading. A page's number stands apart, says what it is, or is in the footer.
    apart = _PAGE_NUMBER.fullmatch(line[0].text) or _PAGE_NUMBER.fullmatch(line[-1].text)
    if apart or _NAMES_PAGE.search(whole.text) or not is_top:
        for digits in _DIGITS.finditer(whole.text):
            keys.append(
                (place, whole.text[: digits.start()], int(digits[0]) - number, whole.text[digits.end() :])
            )
    return keys


def _take_out(page: Page, line: list[Text], is_numbered: bool, is_on_most: bool) -> bool:
    """A table's repeated header stays, and so does a heading that only a few pages share."""
    whole = joined(line)
    blocks = [block for block in page.blocks if any(block.box.holds(item.box) for item in line)]
    is_top = whole.box.top < page.height / 2
    if not is_numbered and (_heads_columns(line, page) or (not is_on_most and any(b.level for b in blocks))):
        return False
    for block in blocks:
        own = joined([item for item in line if block.box.holds(item.box)]).text
        if block.rows:
            at = 0 if is_top else -1
            if gist(joined(block.rows[at]).text) != gist(own):
                return False
            del block.rows[at]
        elif gist(block.text) == gist(own):
            block.text = ""
        else:  # it was joined to a paragraph
            spelt = r"\W*".join(map(re.escape, gist(own)))
            pattern = rf"^\W*{spelt}\S*\s*" if is_top else rf"\s[^\w\s]*{spelt}\W*$"
            block.text = re.sub(pattern, "", block.text)
    return True


def _heads_columns(line: list[Text], page: Page) -> bool:
    """Whether each piece of the line stands close above others, as a table's header does."""
    whole = joined(line).box
    reach = whole.bottom + 1.2 * (whole.bottom - whole.top)
    below = [item.box for item in page.items if whole.bottom - 2 < item.box.top < reach]
    above_one = sum(any(box.left < i.box.right and i.box.left < box.right for box in below) for i in line)
    return len(line) > 1 and len(below) > 1 and above_one > 1 and whole.top < page.height / 2
