"""PDF: each page's text, with the document's bookmarks as headings."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from psirag_ops.read.content import Content
from psirag_ops.read.records import Found, Record, Skip, UnreadableError
from psirag_ops.text import markdown

_PDFIUM = threading.Lock()  # the library is not thread-safe
_BROKEN_WORD = re.compile("[\ufffe\x02]")  # what PDFium leaves of a hyphen at the end of a line
_NUMBERING = re.compile(
    r"^\W*(?:(?:chapter|section|appendix|part) )?(?:[A-Z]?[\d.]+|[A-Z]\b\.?)?", re.IGNORECASE
)
_NO_TITLE = re.compile(r"untitled|unknown|^microsoft \w+ - |^powerpoint pres|\.\w{3,4}$", re.IGNORECASE)
_WRAPPED_IDEOGRAPHS = re.compile(r"\n(?<=.{25}[ぁ-ヿ一-鿿]\n)(?=[ぁ-ヿ一-鿿])")
_MAX_HEADING_LINES = 3
_COVER_CHARACTERS = 1500
_MAX_PAGES_SHOWN = 10


def read(content: Content) -> Iterator[Found]:
    data = content.read()
    with _PDFIUM, closing(_open(data)) as pdf:
        title = pdf.get_metadata_value("Title").strip()
        bookmarks = _bookmarks(pdf)
        pages, scanned = [], []
        for number in range(len(pdf)):
            with closing(pdf[number]) as page:
                text = _BROKEN_WORD.sub("", page.get_textpage().get_text_range())
                if not text.strip() and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                    scanned.append(str(number + 1))
            pages.append(_with_headings(text, bookmarks[number]))
    if not any(page.strip() for page in pages):
        raise UnreadableError("has no text, so it may be a scan; run OCR on it first")
    text, starts = markdown.paged(pages)
    yield Record(text, _title(title, pages), pages=starts)
    if scanned:
        shown = ", ".join(scanned[:_MAX_PAGES_SHOWN]) + " and more" * (len(scanned) > _MAX_PAGES_SHOWN)
        yield Skip("has only images; the other pages were read", f"page {shown}")


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("is encrypted; save it again with no password") from None
        raise
    # PDFium would rebuild what it can of a cut-off file, and say nothing of the pages that it lost.
    if not raw.FPDF_DocumentHasValidCrossReferenceTable(pdf) and b"%%EOF" not in data.rstrip(b"\0")[-2048:]:
        pdf.close()
        raise UnreadableError("is cut off; copy it again")
    return pdf


def _bookmarks(pdf: pdfium.PdfDocument) -> dict[int | None, list[tuple[int, str]]]:
    """For each page, the level and the name of each heading on it."""
    by_page: dict[int | None, list[tuple[int, str]]] = defaultdict(list)
    for bookmark in pdf.get_toc():
        if destination := bookmark.get_dest():
            by_page[destination.get_index()].append((bookmark.level + 1, bookmark.get_title()))
    return by_page


def _with_headings(text: str, bookmarks: list[tuple[int, str]]) -> str:
    """A bookmark that no line spells out goes above the page, or its text would be cited under another."""
    lines = markdown.literal("\n".join(text.splitlines())).split("\n")
    # Of equal lines the last counts, because a running head repeats the heading below it.
    spans = {
        _gist(" ".join(lines[first : first + count])): (first, count)
        for count in range(_MAX_HEADING_LINES if bookmarks else 0, 0, -1)
        for first in range(len(lines) - count + 1)
    }
    above, found = [], set[int]()
    for level, name in bookmarks if text.strip() else ():
        first, count = spans.get(_gist(name), (0, 0))
        if count and found.isdisjoint(span := range(first, first + count)):
            found.update(span)
            written = " ".join(lines[first : span.stop])
            lines[first : span.stop] = [markdown.heading(level, written), *[""] * (count - 1)]
        elif not found:
            above.append(markdown.heading(level, name))
    return _WRAPPED_IDEOGRAPHS.sub("", "\n".join(above + lines))


def _title(declared: str, pages: list[str]) -> str:
    """Programs often declare a file name or a template's title. Then a cover page's first line is better."""
    if declared and not _NO_TITLE.search(declared):
        return declared
    has_cover = len(pages) > 2 and len(pages[0]) < _COVER_CHARACTERS
    return markdown.heading_text(pages[0].lstrip("# \n").partition("\n")[0]) if has_cover else ""


def _gist(line: str) -> str:
    """A bookmark and its heading may differ in numbering, spaces and case."""
    return "".join(filter(str.isalnum, _NUMBERING.sub("", line) or line)).casefold()
