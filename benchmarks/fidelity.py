"""How faithfully and how fast documents are read, beside markitdown and docling's model-free parsers.

`--documents` is a folder of sample files. The reference for each is what an independent program shows:
LibreOffice for Word files and slides, Chromium for HTML, and Poppler for PDF. Poppler knows no tables, so
the Word files are also printed to PDF and compared with the reference of their source.

Needs `soffice`, `pdftotext` and `chromium`, and markitdown and docling-slim in the environment.
"""

import argparse
import html
import io
import json
import logging
import re
import shutil
import subprocess
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from psirag_ops.read.content import Content
from psirag_ops.read.formats import format_of, pdf
from psirag_ops.read.records import Record
from psirag_ops.settings.read import ReadSettings

Table = list[list[str]]
LEAST_WORDS = 10  # a PDF with fewer is a scan, which only OCR could read
# The visible text of the page's main element, and its tables with merged cells in their first position.
SHOWN = """() => {
  const root = document.querySelector('main, [role=main]') ?? document.body;
  const tables = [...root.querySelectorAll('table')].filter(t => !t.querySelector('table')).map(table => {
    const grid = [...table.rows].map(() => []);
    [...table.rows].forEach((row, r) => [...row.cells].forEach(cell => {
      let c = 0;
      while (grid[r][c] !== undefined) c++;
      for (let i = 0; i < cell.rowSpan && r + i < grid.length; i++)
        for (let j = 0; j < cell.colSpan; j++) grid[r + i][c + j] = i || j ? '' : cell.innerText;
    }));
    return table.checkVisibility() ? grid.map(row => Array.from(row, text => text ?? '')) : [];
  });
  return [[root.innerText], tables];
}"""


class Sample(NamedTuple):
    kind: str
    path: Path
    texts: list[str]
    """A reader is scored against the one that suits it better."""
    tables: list[Table]


def ours(path: Path) -> str:
    data, kind = path.read_bytes(), format_of(path.name)
    found = kind.read(Content(io.BytesIO(data), len(data), False, ReadSettings()))
    return "\n\n".join(record.text for record in found if isinstance(record, Record))


@cache
def converter(name: str) -> Any:
    if name == "markitdown":
        from markitdown import MarkItDown

        return MarkItDown()
    from docling.datamodel.base_models import InputFormat
    from docling.document_converter import DocumentConverter, NativePdfFormatOption

    return DocumentConverter(format_options={InputFormat.PDF: NativePdfFormatOption()})


READERS: dict[str, Callable[[Path], str]] = {
    "psirag": ours,
    "markitdown": lambda path: converter("markitdown").convert_local(path).markdown,
    "docling": lambda path: converter("docling").convert(path).document.export_to_markdown(),
}


def office(paths: list[Path], target: str, folder: Path) -> list[Path]:
    command = ["soffice", "--headless", "--convert-to", target, "--outdir", folder, *paths]
    subprocess.run(command, check=True, capture_output=True)
    return [folder / f"{path.stem}.{target}" for path in paths]


def poppler(path: Path) -> list[str]:
    """In drawing order, which reverses Arabic, and in Poppler's own, which reads tables by column."""
    commands = (["pdftotext", *order, path, "-"] for order in (["-raw"], []))
    return [subprocess.run(command, capture_output=True, text=True).stdout for command in commands]


def make_samples(documents: Path, work: Path) -> Iterator[Sample]:
    import pptx
    from playwright.sync_api import sync_playwright

    files = defaultdict(list)
    (work / "files").mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(sorted(documents.rglob("*.*"))):
        if path.suffix in (".docx", ".pptx", ".html", ".pdf"):
            files[path.suffix].append(Path(shutil.copyfile(path, work / "files" / f"{number}-{path.name}")))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(java_script_enabled=False, offline=True)
        page.route("**", lambda route: route.abort())

        def shown(path: Path) -> list[Any]:
            page.set_content(path.read_text(errors="replace"))
            return page.evaluate(SHOWN)

        yield from (Sample("HTML", path, *shown(path)) for path in files[".html"])
        exported, printed = (office(files[".docx"], target, work / target) for target in ("html", "pdf"))
        for path, as_html, as_pdf in zip(files[".docx"], exported, printed, strict=True):
            if as_html.exists():
                yield Sample("DOCX", path, poppler(as_pdf), (reference := shown(as_html))[1])
                yield Sample("PDF, printed", as_pdf, poppler(as_pdf), reference[1])
    for path, as_pdf in zip(files[".pptx"], office(files[".pptx"], "pdf", work / "pdf"), strict=True):
        shapes = [shape for slide in pptx.Presentation(path).slides for shape in slide.shapes]
        tables = [shape.table for shape in shapes if getattr(shape, "has_table", False)]
        cells = [[[cell.text for cell in row.cells] for row in table.rows] for table in tables]
        yield Sample("PPTX", path, poppler(as_pdf), cells)
    yield from (Sample("PDF", path, poppler(path), []) for path in files[".pdf"])


def words(text: str) -> list[str]:
    """Without Markdown's link targets, pictures, comments and tags, so that no reader pays for its markup."""
    text = re.sub(r"!\[[^\]]*\]\([^)]*\)|<!--.*?-->|</?\w+>", "", text)
    text = re.sub(r"\]\((?:[^()]|\([^()]*\))*\)|\*+|~~", "", html.unescape(text))
    return re.findall(r"[^\W\d_]+|\d+", unicodedata.normalize("NFKC", text).lower())


def tables_in(text: str) -> list[Table]:
    blocks = re.findall(r"(?:^[ \t]*\|.*\n?)+", text, re.MULTILINE)
    rows = ([line for line in block.splitlines() if line.strip("|-: ")] for block in blocks)
    return [[re.split(r"(?<!\\)\|", line.strip())[1:-1] for line in lines] for lines in rows]


def placed_cells(tables: list[Table]) -> Iterator[tuple[str, str, str]]:
    """Each value with the first cell of its row, and all that stands above it."""
    for table in tables:
        above: dict[int, str] = defaultdict(str)
        for row in table:
            cells = [" ".join(words(cell)) for cell in row]
            for column, cell in enumerate(cells):
                yield cells[0], cell, above[column]
                above[column] += f" {cell} "


def table_score(reference: list[Table], found: list[Table]) -> float | None:
    """The share of values that stand in their row and under their column's first cell."""
    places = defaultdict(list)
    for label, cell, above in placed_cells(found):
        places[cell].append((label, above))
    wanted = [place for place in placed_cells(reference) if place[1] and place[2].strip()]
    right = (
        any(label in row and above.strip().split("  ")[0] in column for row, column in places[cell])
        for label, cell, above in wanted
    )
    return mean(right) if wanted else None


def scores(sample: Sample, text: str) -> tuple[float, float, float | None]:
    """F1 of the words, the share of the reference's runs of three words that survive, and the tables'."""
    found = words(text)
    best = max((text_scores(words(reference), found) for reference in sample.texts), key=sum)
    return *best, table_score(sample.tables, tables_in(text))


def text_scores(reference: list[str], found: list[str]) -> tuple[float, float]:
    shared = (Counter(reference) & Counter(found)).total()
    wanted, got = (Counter(zip(each, each[1:], each[2:], strict=False)) for each in (reference, found))
    return 2 * shared / (len(reference) + len(found)), (wanted & got).total() / wanted.total()


def read_all(read: Callable[[Path], str], samples: list[Sample]) -> tuple[list[str], float]:
    """Each file's text, or none if the reader fails, and the processor time of them all."""
    texts, began = [], time.process_time()
    for sample in samples:
        try:
            texts.append(read(sample.path))
        except Exception:
            texts.append("")
    return texts, time.process_time() - began


def load_samples(documents: Path, work: Path) -> list[Sample]:
    if not (saved := work / "references.json").exists():
        saved_rows = json.dumps(list(make_samples(documents, work)), default=str)
        saved.write_text(saved_rows)
    samples = [Sample(kind, Path(path), *rest) for kind, path, *rest in json.loads(saved.read_text())]
    return [sample for sample in samples if len(words(sample.texts[0])) >= LEAST_WORDS]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--documents", type=Path, required=True)
    arguments.add_argument("--work", type=Path, default=Path("benchmarks/work/fidelity"))
    arguments.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    args = arguments.parse_args()
    logging.disable(logging.CRITICAL)
    pdf.has_ocr = lambda: False  # the others have none here
    samples = load_samples(args.documents, args.work)
    print("| files | reader | text | order | tables | MB/s |\n|---|---|---|---|---|---|")
    for kind in sorted({sample.kind for sample in samples}):
        chosen = [sample for sample in samples if sample.kind == kind]
        size = sum(sample.path.stat().st_size for sample in chosen) / 1e6
        for name in args.readers:
            read_all(READERS[name], chosen)  # imports and first-use costs are not timed
            texts, seconds = read_all(READERS[name], chosen)
            columns = (
                [s for s in each if s is not None] for each in zip(*map(scores, chosen, texts), strict=True)
            )
            figures = " | ".join(f"{100 * mean(column):.1f}" if column else "" for column in columns)
            print(f"| {len(chosen)} {kind} | {name} | {figures} | {size / seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
