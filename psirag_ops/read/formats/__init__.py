"""The file types that can be read. A reader's libraries are imported when its first file comes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from psirag_ops.read.records import Found

if TYPE_CHECKING:
    from psirag_ops.read.content import Content

NO_OCR = "it needs OCR, so install the `ocr` extra"
NOT_RECOGNIZED = "OCR finds no text that it can read"
VERSION = "2"  # raise it when the same bytes would give other records


@dataclass(frozen=True)
class Format:
    name: str
    module: str
    """In this package. It has `read(content) -> Iterator[Found]`."""
    suffixes: str
    speed: float
    """Roughly, in megabytes a second, to share out the work."""
    records: bool = False
    streamed: bool = False
    ocr: bool = False
    """Whether its files read differently with OCR, and so are read again once it is installed."""

    @property
    def read(self) -> Callable[["Content"], Iterator[Found]]:
        reader: Callable[[Content], Iterator[Found]] = import_module(f"{__name__}.{self.module}").read
        return reader


FORMATS = (
    Format("text", "text", "txt text rst adoc asciidoc log", 50),
    Format("Markdown", "markdown", "md markdown mdx", 50),
    Format("HTML", "html", "html htm xhtml mht mhtml", 10),
    Format("PDF", "pdf", "pdf", 1, ocr=True),
    Format("an image", "image", "png jpg jpeg tif tiff bmp webp", 0.05, ocr=True),
    Format("DOCX", "docx", "docx docm dotx", 2),
    Format("PPTX", "pptx", "pptx pptm ppsx potx", 5),
    Format("DOC", "doc", "doc", 5),
    Format("PPT", "ppt", "ppt pps", 10),
    Format("OpenDocument", "odf", "odt odp", 2),
    Format("RTF", "rtf", "rtf", 3),
    Format("EPUB", "epub", "epub", 3),
    Format("XML", "xml", "xml", 5),
    Format("subtitles", "subtitles", "vtt srt", 10),
    Format("JSON Lines", "json_lines", "jsonl ndjson", 30, records=True, streamed=True),
    Format("JSON", "json", "json", 30, records=True),
    Format("CSV", "csv", "csv tsv tab", 20, records=True, streamed=True),
    Format("XLSX", "xlsx", "xlsx xlsm xltx xltm", 2, records=True),
    Format("XLS", "xls", "xls xlt", 3, records=True),
    Format("ODS", "ods", "ods ots", 0.3, records=True),
    Format("mail", "eml", "eml", 5, records=True, ocr=True),
    Format("mbox", "mbox", "mbox mbx", 5, records=True, streamed=True, ocr=True),
    Format("Outlook mail", "msg", "msg", 5, records=True, ocr=True),
    Format("Parquet", "parquet", "parquet", 15, records=True, streamed=True),
)
_BY_SUFFIX = {suffix: kind for kind in FORMATS for suffix in kind.suffixes.split()}


@cache
def has_ocr() -> bool:
    """Whether the `ocr` extra is installed."""
    return all(map(find_spec, ("rapidocr", "onnxruntime")))


def is_gzipped(path: str) -> bool:
    return path[-3:].lower() == ".gz"


def format_of(path: str) -> Format | None:
    """By the name's ending, before any `.gz`. A name with none, like README, is text."""
    _, dot, suffix = path.rpartition("/")[2].lower().removesuffix(".gz").rpartition(".")
    return _BY_SUFFIX.get(suffix if dot else "txt")
