"""What the layout misses and PDFium can tell: raised or lowered numbers, and text that cannot be seen."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from psirag_ops.read.formats import inline
from psirag_ops.read.formats.pdf_layout import Box, Page, Shifted, gist

_NUMBER = re.compile(r"(?<=\S)\s{0,3}+([-−–]?\d++)")
_CONTEXT = 12  # characters before a number, by which it is found in its block
_SMALLER = 0.9
_SHIFT = 0.1, 0.7  # the least and the most, in heights of the line
_MOST_PIXELS = 2000
_PAPER = 0xF0


def inspect(page: Page, source: pdfium.PdfPage) -> None:
    _drop_unseen(page, source)
    with closing(source.get_textpage()) as characters:
        text = characters.get_text_range()
        if len(text) != characters.count_chars():  # then its offsets are not those of the characters
            text = "".join(
                chr(raw.FPDFText_GetUnicode(characters, at)) for at in range(characters.count_chars())
            )
        page.drawn, page.shifted = gist(text), list(_find_shifted(source, characters, text))


def _find_shifted(source: pdfium.PdfPage, characters: pdfium.PdfTextPage, text: str) -> Iterator[Shifted]:
    """Digits that are smaller than the character before them and off its baseline, as in 10⁶ or H₂O."""
    handle = characters.raw
    x, y = ctypes.c_double(), ctypes.c_double()

    def baseline(at: int) -> float:
        raw.FPDFText_GetCharOrigin(handle, at, x, y)
        return y.value

    for found in _NUMBER.finditer(text):
        base, start, end = found.start() - 1, found.start(1), found.end()
        if (last := baseline(end - 1)) == baseline(base):
            continue
        # The raised part may begin inside the number, which may itself begin a line.
        while start < end - 1 and baseline(start) != last:
            base, start = start, start + 1
        _, low, edge, high = characters.get_charbox(base, loose=True)
        left, bottom, _, top = characters.get_charbox(start, loose=True)
        height, shift = high - low, last - baseline(base)
        is_off = _SHIFT[0] * height < abs(shift) < _SHIFT[1] * height
        if is_off and top - bottom < _SMALLER * height and abs(left - edge) < height / 4:
            before = re.split(r"[\s\ufffe]", text[max(0, base - _CONTEXT) : base + 1])[-1]
            mark = inline.raised if shift > 0 else inline.lowered
            yield Shifted(before, text[start:end], mark, _on_screen(source, edge - 1, (low + high) / 2))


def _on_screen(source: pdfium.PdfPage, x: float, y: float) -> Box:
    across, down = ctypes.c_int(), ctypes.c_int()
    raw.FPDF_PageToDevice(source, 0, 0, *map(round, source.get_size()), 0, x, y, across, down)
    return Box(across.value, down.value, across.value, down.value)


def write_shifted(page: Page) -> None:
    for before, number, mark, box in page.shifted:
        digits = re.sub(r"\D", "[-−–]", number)
        pattern = re.compile(rf"(?<!\d)({re.escape(before)}) ?{digits}(?!\d)")
        for place in page.at(box):
            if matches := list(pattern.finditer(place.text)):
                # If 106 stands beside 10⁶, take the one nearest to where the line is in the block.
                share = (box.top - place.box.top) / (place.box.bottom - place.box.top or 1)
                found = min(matches, key=lambda match: abs(match.start() / len(place.text) - share))
                place.text = place.text[: found.end(1)] + mark(number) + place.text[found.end() :]


def _drop_unseen(page: Page, source: pdfium.PdfPage) -> None:
    """Take out white text that leaves no trace on the drawn page."""
    if not page.white or abs(source.get_width() - page.width) > 2:  # or the layout has turned the page
        return
    scale = min(1.0, _MOST_PIXELS / max(source.get_size()))
    bitmap = source.render(scale, grayscale=True)
    pixels = bytes(bitmap.buffer)
    for item in page.white:
        left, top, right, bottom = (max(0, round(scale * edge)) for edge in item.box)
        rows = range(top * bitmap.stride, min(bottom, bitmap.height) * bitmap.stride, bitmap.stride)
        if (
            min(b"".join(pixels[at + left : at + min(right, bitmap.width)] for at in rows), default=0)
            >= _PAPER
        ):
            hidden = re.compile(r"(?<!\w)" + r"\s*".join(map(re.escape, item.text.split())) + r"(?!\w) ?")
            for place in page.at(item.box):
                place.text = hidden.sub("", place.text, 1).strip()
            page.items.remove(item)
