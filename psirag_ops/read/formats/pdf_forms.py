"""Writes a form's ticks into its pages, so that the layout puts each beside its label."""

import ctypes
import io
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from psirag_ops.read.isolation import report_progress

TICKS = re.compile(r"\{[xo]\}")
"""What stands for a box, ticked (x) or not, since the standard fonts have no such characters."""

_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_DRAWS_TEXT = re.compile(r"[^(<][)>]\s*(?:Tj|'|\")|TJ|Do")
_POINTS = 9


def with_form_values(pdf: pdfium.PdfDocument, data: bytes) -> bytes | None:
    """A copy of the file in which every value is drawn, or None if it is no form.

    Loading a form's page makes PDFium draw the values that the program that filled it in did not.
    """
    if pdf.get_formtype() == raw.FORMTYPE_NONE:
        return None
    with closing(pdfium.PdfDocument(data)) as copy:
        for page in copy:
            with closing(page):
                _forget_drawn_values(page)
        copy.init_forms()
        for page in copy:
            report_progress()
            with closing(page):
                if ticks := list(_take_boxes(copy, page)):
                    for ticked, box in ticks:
                        _draw(copy, page, "{x}" if ticked else "{o}", box)
                    page.gen_content()
        copy.save(saved := io.BytesIO())
    return saved.getvalue()


def _forget_drawn_values(page: pdfium.PdfPage) -> None:
    """A program may set a text field's value and leave the drawing of the empty field in place."""
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        widget, kind = raw.FPDFPage_GetAnnot(page, number), (ctypes.c_ushort * 4)()
        raw.FPDFAnnot_GetStringValue(widget, b"FT", kind, ctypes.sizeof(kind))
        if (
            bytes(kind).startswith("Tx".encode("utf-16-le"))
            and raw.FPDFAnnot_GetStringValue(widget, b"V", None, 0) > 2
        ):
            normal = raw.FPDF_ANNOT_APPEARANCEMODE_NORMAL
            drawing = (ctypes.c_ushort * (raw.FPDFAnnot_GetAP(widget, normal, None, 0) // 2))()
            raw.FPDFAnnot_GetAP(widget, normal, drawing, ctypes.sizeof(drawing))
            if not _DRAWS_TEXT.search(bytes(drawing).decode("utf-16-le", "replace")):
                raw.FPDFAnnot_SetAP(widget, normal, None)
        raw.FPDFPage_CloseAnnot(widget)


def _take_boxes(pdf: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[tuple[bool, Any]]:
    """Each visible box, whose own drawing is hidden, since it would be read as a stray letter."""
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        widget, box = raw.FPDFPage_GetAnnot(page, number), raw.FS_RECTF()
        visible = not raw.FPDFAnnot_GetFlags(widget) & (
            raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
        )
        if visible and raw.FPDFAnnot_GetFormFieldType(pdf.formenv, widget) in _BOXES:
            raw.FPDFAnnot_GetRect(widget, box)
            yield bool(raw.FPDFAnnot_IsChecked(pdf.formenv, widget)), box
            raw.FPDFAnnot_SetFlags(widget, raw.FPDF_ANNOT_FLAG_HIDDEN)
        raw.FPDFPage_CloseAnnot(widget)


def _draw(pdf: pdfium.PdfDocument, page: pdfium.PdfPage, text: str, box: Any) -> None:
    drawn = raw.FPDFPageObj_NewTextObj(pdf, b"Helvetica", _POINTS)
    raw.FPDFText_SetText(drawn, (ctypes.c_ushort * (len(text) + 1))(*map(ord, text)))
    narrowed = min(1.0, abs(box.right - box.left) / (1.6 * _POINTS))
    x, y = min(box.left, box.right) + 1, (box.top + box.bottom) / 2 - _POINTS / 3
    raw.FPDFPageObj_Transform(drawn, narrowed, 0, 0, 1, x, y)
    raw.FPDFPage_InsertObject(page, drawn)
