"""What the layout misses and PDFium can tell: raised or lowered numbers, and which text can be seen."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from psirag_ops.read.formats import inline
from psirag_ops.read.formats.pdf_layout import Block, Box, Page, Shifted, gist, joined

_NUMBER = re.compile(r"(?<=\S)\s{0,3}+([-−–]?\d++)")
_CONTEXT = 12  # characters before a number, by which it is found in its block
_SMALLER = 0.9
_SHIFT = 0.1, 0.7  # the least and the most, in heights of the line
_MOST_PIXELS = 2000
_NEARLY_ALL = 0.9
_PAPER = 0xF0


class _Picture:
    def __init__(self, source: pdfium.PdfPage) -> None:
        self._scale = min(1.0, _MOST_PIXELS / max(source.get_size()))
        self._bitmap = source.render(self._scale, grayscale=True)
        self._pixels = bytes(self._bitmap.buffer)

    def greys(self, box: Box) -> bytes:
        left, top, right, bottom = (max(0, round(self._scale * edge)) for edge in box)
        width, height, stride = self._bitmap.width, self._bitmap.height, self._bitmap.stride
        rows = range(top * stride, min(bottom, height) * stride, stride)
        return b"".join(self._pixels[at + left : at + min(right, width)] for at in rows)


def inspect(page: Page, source: pdfium.PdfPage) -> None:
    with closing(source.get_textpage()) as characters:
        text = characters.get_text_range()
        if len(text) != characters.count_chars():  # then its offsets are not those of the characters
            text = "".join(
                chr(raw.FPDFText_GetUnicode(characters, at)) for at in range(characters.count_chars())
            )
        page.drawn, page.shifted = gist(text), list(_find_shifted(source, characters, text))
        laid_out = gist(joined(page.items).text)
        lacks_text = len(laid_out) < _NEARLY_ALL * len(page.drawn)
        # The boxes of a page that the layout has turned do not fit its picture.
        if (page.white or lacks_text) and abs(source.get_width() - page.width) < 2:
            picture = _Picture(source)
            _drop_unseen(page, picture)
            if lacks_text and (lost := " ".join(_lost_lines(source, characters, text, laid_out, picture))):
                page.blocks.append(Block(lost))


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


def _drop_unseen(page: Page, picture: _Picture) -> None:
    """Take out white text that leaves no trace on the drawn page."""
    for item in page.white:
        if min(picture.greys(item.box), default=0) >= _PAPER:
            hidden = re.compile(r"(?<!\w)" + r"\s*".join(map(re.escape, item.text.split())) + r"(?!\w) ?")
            for place in page.at(item.box):
                place.text = hidden.sub("", place.text, 1).strip()
            page.items.remove(item)


def _lost_lines(
    source: pdfium.PdfPage, characters: pdfium.PdfTextPage, text: str, laid_out: str, picture: _Picture
) -> Iterator[str]:
    """Those that show on the page though the layout dropped them, as it does some labels of diagrams."""
    for line in re.finditer(r"\w[^\r\n]*", text):
        mode = raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(characters, line.start()))
        if mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or any(
            gist(w) in laid_out for w in line[0].split() if len(w) > 4
        ):
            continue
        left, bottom, right, top = characters.get_charbox(line.start(), loose=True)
        first = Box(*_on_screen(source, left, top)[:2], *_on_screen(source, right, bottom)[:2])
        if gist(line[0]) not in laid_out and len(set(picture.greys(first))) > 1:
            yield re.sub("[\ufffe\0-\x1f]", "", line[0])
