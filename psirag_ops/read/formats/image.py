"""Pictures of text. Each frame of a TIFF is a page."""

import io
from collections.abc import Iterator

from psirag_ops.read.content import Content
from psirag_ops.read.formats import NO_OCR, NOT_RECOGNIZED, has_ocr
from psirag_ops.read.records import Found, Record, Skip, UnreadableError
from psirag_ops.text import markdown

_LEAST_SIDE = 24  # pixels
_LEAST_LETTERS = 8  # fewer are a logo, or shapes that were taken for letters


def read(content: Content) -> Iterator[Found]:
    if not has_ocr():
        raise UnreadableError(f"is an image; {NO_OCR}")
    from PIL import Image, ImageOps, ImageSequence

    from psirag_ops.read.formats import ocr, pdf_layout, pdf_text

    scans = []
    with Image.open(io.BytesIO(content.read()), formats=["PNG", "JPEG", "TIFF", "BMP", "WEBP"]) as file:
        for frame in ImageSequence.Iterator(file) if file.format == "TIFF" else [file]:
            if min(frame.size) < _LEAST_SIDE:
                scans.append(ocr.Scan(*frame.size, []))
                continue
            upright = ImageOps.exif_transpose(frame)
            if upright.mode.startswith("I"):  # 16 bits of grey, which converting would cut off at 255
                upright = upright.convert("I").point(lambda grey: grey / 256)
            picture = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
            scans.append(ocr.recognize(picture))
    if sum(len(line.text) for scan in scans for line in scan.lines) < _LEAST_LETTERS:
        yield Skip(f"is an image; {NOT_RECOGNIZED}")
        return
    text, starts = markdown.paged(pdf_text.write(pdf_layout.lay_out(ocr.to_pdf(scans)), {}))
    yield Record(text, pages=starts if len(starts) > 1 else None)
