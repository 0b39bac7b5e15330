"""Parsing speed for each format, beside the libraries that document loaders usually call.

`--documents` is a folder of real files, such as Debian's documentation packages unpacked with `dpkg -x`.
Formats that it lacks are written from wiki-100k.
"""

import csv
import gzip
import io
import json
import shutil
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import docx
import openpyxl
import pptx
import pyarrow as pa
import pyarrow.parquet as pq
import pypdf
import xlsxwriter
from bs4 import BeautifulSoup, XMLParsedAsHTMLWarning

from benchmarks.common import parser, print_table, records, source, timed, write_records
from psirag_ops.engine.local import LocalEngine
from psirag_ops.folder import Folder
from psirag_ops.pipeline.run import Run
from psirag_ops.pipeline.scan import scan
from psirag_ops.progress import Progress
from psirag_ops.read.formats import format_of, is_gzipped
from psirag_ops.settings.load import Settings

RECORDS = 50_000
OFFICE_FILES = 100
MAX_PDF_BYTES = 1_000_000  # so that the baseline ends within minutes

BASELINES: dict[str, tuple[str, Callable[[Any], object]]] = {
    "PDF": ("pypdf", lambda file: [page.extract_text() for page in pypdf.PdfReader(file).pages]),
    "HTML": ("Beautiful Soup on lxml", lambda file: BeautifulSoup(file, "lxml").get_text()),
    "DOCX": ("python-docx", lambda file: [paragraph.text for paragraph in docx.Document(file).paragraphs]),
    "XLSX": ("openpyxl", lambda file: list(openpyxl.load_workbook(file, read_only=True).active.values)),
}


def scanned(folder: Path, work: Path) -> tuple[float, int]:
    """Seconds for the whole stage (list, hash, parse, write the caches), and the documents found."""
    run = Run("run", Folder.at(work), Settings(source=str(folder)), LocalEngine(), Progress(quiet=True), None)
    seconds, _ = timed(lambda: scan(run))
    return seconds, len(run.folder.read_table("documents.parquet", ["id"]))


def sort_real_files(documents: Path, root: Path) -> None:
    counts: dict[str, int] = defaultdict(int)
    for path in sorted(documents.rglob("*")):
        kind = format_of(path.name)
        if not kind or kind.name not in ("text", "HTML", "PDF") or path.is_symlink() or not path.is_file():
            continue
        if kind.name != "PDF" or path.stat().st_size <= MAX_PDF_BYTES:
            counts[kind.name] += 1
            (root / kind.name).mkdir(exist_ok=True)
            shutil.copy(path, root / kind.name / f"{counts[kind.name]}-{path.name}")


def write_made_files(rows: list[dict[str, Any]], root: Path) -> None:
    for name in ("DOCX", "PPTX", "JSON", "CSV", "XLSX", "Parquet"):
        (root / name).mkdir()
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    write_records(root / "JSON Lines" / "a.jsonl", rows)
    (root / "JSON" / "a.json").write_text(json.dumps(rows))
    pq.write_table(pa.Table.from_pylist(rows), root / "Parquet" / "a.parquet")
    with (root / "CSV" / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(cells)
    with xlsxwriter.Workbook(root / "XLSX" / "a.xlsx", {"strings_to_urls": False}) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate(cells):
            sheet.write_row(number, 0, row)
    for number in range(OFFICE_FILES):
        word, deck = docx.Document(), pptx.Presentation()
        for record in rows[20 * number : 20 * number + 20]:
            word.add_heading(record["title"])
            word.add_paragraph(record["text"])
            slide = deck.slides.add_slide(deck.slide_layouts[1])
            slide.shapes.title.text, slide.placeholders[1].text = record["title"], record["text"]
        word.save(str(root / "DOCX" / f"{number}.docx"))
        deck.save(str(root / "PPTX" / f"{number}.pptx"))


def format_row(folder: Path, work: Path) -> list[object]:
    contents = [
        gzip.decompress(p.read_bytes()) if is_gzipped(p.name) else p.read_bytes() for p in folder.iterdir()
    ]
    size = sum(map(len, contents)) / 1e6
    seconds, documents = scanned(folder, work)
    row = [
        folder.name,
        len(contents),
        f"{documents:,}",
        f"{size:.0f}",
        f"{seconds:.1f}",
        f"{size / seconds:.1f}",
    ]
    if folder.name not in BASELINES:
        return [*row, "", ""]
    name, parse = BASELINES[folder.name]
    theirs, _ = timed(lambda: [bool(parse(io.BytesIO(content))) for content in contents])
    return [*row, f"{name}: {theirs:.1f}", f"{theirs / seconds:.1f}"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--documents", type=Path, required=True)
    args = arguments.parse_args()
    warnings.simplefilter("ignore", XMLParsedAsHTMLWarning)
    corpus = source(args.data, "wiki-100k")
    rows = records(corpus)
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch, "formats")).mkdir()
        sort_real_files(args.documents, root)
        write_made_files(rows[:RECORDS], root)
        scanned(root, Path(scratch, "warm"))  # so that no one format pays for starting the workers
        headers = [
            "format",
            "files",
            "documents",
            "MB",
            "seconds",
            "MB/s",
            "baseline, seconds",
            "times as fast",
        ]
        print_table(headers, (format_row(f, Path(scratch, "work", f.name)) for f in sorted(root.iterdir())))

        for number, row in enumerate(rows):
            (folder := Path(scratch, "small", str(number // 1000))).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.txt").write_text(row["text"], encoding="utf-8")
        sources = {"100,000 records in 10 files": corpus, "100,000 small files": Path(scratch, "small")}
        times = {
            name: [scanned(at, Path(scratch, name))[0] for _ in range(2)] for name, at in sources.items()
        }
        print_table(
            ["source", "first scan, seconds", "unchanged, seconds"],
            ([name, *(f"{s:.2f}" for s in seconds)] for name, seconds in times.items()),
        )


if __name__ == "__main__":
    main()
