"""Text from pictures, by RapidOCR. Its models come in its package, so nothing is downloaded."""

from collections.abc import Sequence
from functools import cache
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from psirag_ops.read.isolation import report_progress

if TYPE_CHECKING:
    from PIL.Image import Image

LONGEST_SIDE = 2000
"""In pixels. The engine shrinks a larger picture to this."""

_LEAST_SCORE = 0.7
_LEAST_READ = 0.5  # of the length of all lines
_LINE_POINTS = 12  # the usual line's height on the page that `to_pdf` writes
_SAMPLED_LINES = 8
_MOST_DEGREES = 6  # that a page may be askew
# A font with no glyphs, in which each code is its own character and half an em wide.
_FONT = (
    b"<</Type/Font/Subtype/Type0/BaseFont/OCR/Encoding/Identity-H/ToUnicode 3 0 R/DescendantFonts["
    b"<</Type/Font/Subtype/CIDFontType2/BaseFont/OCR/DW 500"
    b"/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>/FontDescriptor"
    b"<</Type/FontDescriptor/FontName/OCR/Flags 4/FontBBox[0 -200 500 800]/Ascent 800/Descent -200>>>>]>>"
)


class Line(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float


class Scan(NamedTuple):
    width: float
    height: float
    lines: Sequence[Line]


def recognize(image: "Image") -> Scan:
    """The picture's lines, after turning it upright and straight."""
    from rapidocr.utils.process_img import get_rotate_crop_image

    report_progress()
    image = image.convert("RGB")
    widths, heights = _sides(boxes := _detect(image))
    if heights[heights > 1.5 * widths].sum() > widths[widths > 1.5 * heights].sum():
        widths, heights = _sides(boxes := _detect(image := image.rotate(90, expand=True)))
    if not len(boxes):
        return Scan(*image.size, [])
    pixels = np.ascontiguousarray(np.asarray(image)[..., ::-1])
    crops = [get_rotate_crop_image(pixels, box.astype(np.float32)) for box in boxes]
    if _is_upside_down(crops):
        crops = [np.ascontiguousarray(crop[::-1, ::-1]) for crop in crops]
        boxes = (np.array(image.size) - boxes)[:, [2, 3, 0, 1]]
    angle = _skew(boxes, widths > 5 * heights, float(np.median(heights)))
    cosine, sine = np.cos(angle), np.sin(angle)
    middle = np.array(image.size) / 2
    boxes = (boxes - middle) @ np.array([[cosine, -sine], [sine, cosine]]) + middle
    lines = [
        Line(text.strip(), box[[0, 3], 0].mean(), box[:2, 1].mean(), box[1:3, 0].mean(), box[2:, 1].mean())
        for box, (text, score) in zip(boxes, map(_read_line, crops), strict=True)
        if score >= _LEAST_SCORE and text.strip()
    ]
    # What little it makes of another script, or of handwriting, would be gibberish.
    read = sum(line.right - line.left for line in lines)
    return Scan(*image.size, lines if read > _LEAST_READ * np.maximum(widths, heights).sum() else [])


def _detect(image: "Image") -> Any:
    """Each line's four corners, clockwise from the top left."""
    boxes = _engine()(image, use_det=True, use_cls=False, use_rec=False).boxes
    return np.zeros((0, 4, 2)) if boxes is None else boxes


def _sides(boxes: Any) -> list[Any]:
    """The widths and the heights."""
    return [np.linalg.norm(boxes[:, corner] - boxes[:, 0], axis=1) for corner in (1, 3)]


def _skew(boxes: Any, is_long: Any, height: float) -> float:
    """The angle at which the middles of the boxes, and the ends of the long ones, line up best."""
    long = boxes[is_long]
    x, y = np.concatenate([boxes.mean(axis=1), long[:, [0, 3]].mean(axis=1), long[:, 1:3].mean(axis=1)]).T
    angles = np.radians(np.linspace(-_MOST_DEGREES, _MOST_DEGREES, 10 * _MOST_DEGREES + 1))[:, None]
    gaps = np.diff(np.sort(y * np.cos(angles) - x * np.sin(angles)))
    scores = np.exp(-((4 * gaps / height) ** 2)).sum(axis=1) - np.abs(angles[:, 0])
    return float(angles[scores.argmax(), 0])


def _read_line(crop: Any) -> tuple[str, float]:
    """One line at a time, since a batch is padded to its longest."""
    report_progress()
    read = _engine().recognize_txt([crop])
    return read.txts[0], read.scores[0]


def _is_upside_down(crops: list[Any]) -> bool:
    """By reading the starts of the longest lines both ways. The engine's own classifier errs more often."""
    longest = sorted(crops, key=lambda crop: -crop.shape[1])[:_SAMPLED_LINES:2]
    starts = [crop[:, : 7 * crop.shape[0]] for crop in longest]
    upright = sum(_read_line(start.copy())[1] for start in starts)
    return upright < 0.97 * len(starts) and upright < sum(_read_line(s[::-1, ::-1].copy())[1] for s in starts)


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # Each worker has a core of its own.
    settings = {"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 1}
    return RapidOCR(params=settings)


def to_pdf(scans: Sequence[Scan]) -> bytes:
    """The lines as a PDF, so that one layout engine finds the paragraphs, columns and tables of both."""
    characters = sorted({character for scan in scans for line in scan.lines for character in line.text})
    codes = {character: f"{code:04x}" for code, character in enumerate(characters, 1)}
    mapping = "".join(
        f"1 beginbfchar <{code}> <{c.encode('utf-16-be').hex()}> endbfchar\n" for c, code in codes.items()
    )
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(scans)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(scans)}/Kids[{kids}]/Resources<</Font<</F 4 0 R>>>>>>".encode(),
        _stream(f"begincmap 1 begincodespacerange <0000> <ffff> endcodespacerange\n{mapping}endcmap"),
        _FONT,
    ]
    for scan in scans:
        usual = median([line.bottom - line.top for line in scan.lines] or [_LINE_POINTS])
        scale, drawn = _LINE_POINTS / usual, []
        for text, left, top, right, bottom in scan.lines:
            # A box's height varies with its letters, and must not make a heading of a line.
            size = scale * (bottom - top if bottom - top > 1.4 * usual else usual) * 0.85
            x, y = scale * left, scale * (scan.height - (top + bottom) / 2) - 0.3 * size
            stretch = 200 * scale * (right - left) / (len(text) * size)
            glyphs = "".join(map(codes.__getitem__, text))
            drawn.append(f"BT /F {size:.1f} Tf {stretch:.2f} Tz {x:.2f} {y:.2f} Td <{glyphs}> Tj ET")
        box = f"0 0 {scale * scan.width:.2f} {scale * scan.height:.2f}"
        page = f"<</Type/Page/Parent 2 0 R/MediaBox[{box}]/Contents {len(objects) + 2} 0 R>>"
        objects += [page.encode(), _stream("\n".join(drawn))]
    file, offsets = bytearray(b"%PDF-1.7\n"), []
    for number, body in enumerate(objects, 1):
        offsets.append(b"%010d 00000 n \n" % len(file))
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    count = len(objects) + 1
    table = b"xref\n0 %d\n0000000000 65535 f \n%s" % (count, b"".join(offsets))
    return bytes(
        file + table + b"trailer<</Root 1 0 R/Size %d>>\nstartxref\n%d\n%%%%EOF" % (count, len(file))
    )


def _stream(text: str) -> bytes:
    return f"<</Length {len(text)}>>\nstream\n{text}\nendstream".encode()
