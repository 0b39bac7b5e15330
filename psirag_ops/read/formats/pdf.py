"""PDF: each page as its reader sees it, with filled-in forms, and with OCR for scans if it is installed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from psirag_ops.read.content import Content
from psirag_ops.read.formats import NO_OCR, NOT_RECOGNIZED, has_ocr, pdf_marks, pdf_text
from psirag_ops.read.formats.pdf_forms import TICKS, with_form_values
from psirag_ops.read.formats.pdf_layout import Page, lay_out
from psirag_ops.read.isolation import report_progress
from psirag_ops.read.records import Found, Record, Skip, UnreadableError, name_pages
from psirag_ops.text import markdown

_NO_TITLE = re.compile(r"untitled|unknown|anonymous|^microsoft \w+ - |^powerpoint pres|\.\w{3,4}$", re.I)
_NO_HEADING = re.compile(r"(?:page|slide) ?\d+|.*\.pdf", re.I)  # bookmarks that a scanner or a merge made
_COVER_CHARACTERS = 1500
_STAMP_CHARACTERS = 300  # a picture that fills a page with less text than this may be a scan
_SCANNED_SHARE = 0.5
_OCR_DPI = 200


def read(content: Content) -> Iterator[Found]:
    data = content.read()
    with closing(_open(data)) as pdf:
        title, bookmarks = pdf.get_metadata_value("Title").strip(), _bookmarks(pdf)
        filled = with_form_values(pdf, data)
        pages = lay_out(filled or data)
        for number, page in enumerate(pages):
            report_progress()
            with closing(pdf[number]) as source:
                pdf_marks.inspect(page, source)
                if not page.items and any(source.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                    page.pictured = 1.0
        scanned = [number for number, page in enumerate(pages) if _may_be_scan(page)]
        if scanned and has_ocr():
            scanned = _recognize(pdf, pages, scanned)
    for number in scanned:
        if pages[number].is_garbled():
            pages[number].blocks, pages[number].items = [], []
    written = pdf_text.write(pages, bookmarks)
    advice = NOT_RECOGNIZED if has_ocr() else NO_OCR
    if scanned and _is_only_stamps(written, scanned):
        raise UnreadableError(f"is a scan; {advice}")
    if filled:
        written = [TICKS.sub(lambda found: "☒" if "x" in found[0] else "☐", page) for page in written]
    text, starts = markdown.paged(written)
    yield Record(text, _title(title, written), pages=starts)
    if scanned:
        place = name_pages([number + 1 for number in scanned])
        yield Skip(f"is a scan or a picture; {advice}. The rest was read", place)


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


def _bookmarks(pdf: pdfium.PdfDocument) -> pdf_text.Bookmarks:
    by_page: dict[int | None, list[tuple[int, str]]] = defaultdict(list)
    for bookmark in pdf.get_toc():
        if destination := bookmark.get_dest():
            by_page[destination.get_index()].append((bookmark.level + 1, bookmark.get_title()))
    names = [name for marks in by_page.values() for _, name in marks]
    return {} if all(map(_NO_HEADING.fullmatch, names)) else by_page


def _may_be_scan(page: Page) -> bool:
    length = sum(len(item.text.strip()) for item in page.items)
    if length < _STAMP_CHARACTERS and page.pictured > _SCANNED_SHARE:
        return True
    return (page.outlined and not page.blocks) or page.is_garbled()


def _is_only_stamps(written: list[str], scanned: list[int]) -> bool:
    """Whether all the text is a few words on scanned pages, such as the scanner's name."""
    others = set(range(len(written))) - set(scanned)
    words = {word for page in written for word in re.findall(r"[^\W\d]+", page)}
    return (
        not any(written[number].strip() for number in others) and sum(map(len, words)) < _STAMP_CHARACTERS / 2
    )


def _recognize(pdf: pdfium.PdfDocument, pages: list[Page], scanned: list[int]) -> list[int]:
    """Replace these pages by what OCR reads, unless their own text says as much. Returns the unread ones."""
    from psirag_ops.read.formats import ocr

    scans, unread = {}, []
    for number in scanned:
        with closing(pdf[number]) as source:
            scale = min(_OCR_DPI / 72, ocr.LONGEST_SIDE / max(source.get_size()))
            scan = ocr.recognize(source.render(scale).to_pil())
        own = "" if pages[number].is_garbled() else "".join(item.text for item in pages[number].items)
        if _letters("".join(line.text for line in scan.lines)) > 1.1 * _letters(own):
            scans[number] = scan
        elif not scan.lines:
            unread.append(number)
    for number, page in zip(scans, lay_out(ocr.to_pdf(list(scans.values()))) if scans else (), strict=True):
        pages[number] = page
    return unread


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _title(declared: str, pages: list[str]) -> str:
    """Programs often declare a file name or a template's title. Then a cover page's first line is better."""
    if declared and not _NO_TITLE.search(declared):
        return declared
    first = pages[0].lstrip().partition("\n")[0] if pages else ""
    has_cover = len(pages) > 2 and len(pages[0]) < _COVER_CHARACTERS and not first.startswith(("|", "`"))
    is_title = first.startswith("# ") or (has_cover and len(first) < 120 and not first.endswith("."))
    return markdown.heading_text(first.lstrip("# ")) if is_title else ""
