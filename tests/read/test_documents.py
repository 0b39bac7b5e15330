"""Formats in which a file is one document."""

import gzip
import io
import textwrap
import zipfile

import docx
import pptx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

TEXT = "Café “São João” costs €5.\n\nSecond paragraph.\n"


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def make_pdf(*pages, password=None):
    """Each page is `(heading, text)`, or None for a picture."""
    pdf = Canvas(None, encrypt=password)
    pdf.setTitle("Pump manual")
    for page in pages:
        if page is None:
            pdf.drawInlineImage(Image.new("L", (20, 20)), 0, 0)
        else:
            pdf.bookmarkPage(page[0])
            pdf.addOutlineEntry(page[0], page[0])
            lines = pdf.beginText(50, 700)
            lines.textLines([*textwrap.wrap(page[0], 80), page[1]])
            pdf.drawText(lines)
        pdf.showPage()
    return pdf.getpdfdata()


@pytest.mark.parametrize(
    "data",
    [
        *(TEXT.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("Second ", "Second\0").encode(),
    ],
)
def test_text_is_the_same_however_it_was_saved(files, data):
    assert files.read("a.txt", data).column("text") == {"a.txt": TEXT}
    assert files.read("a.MD.gz", gzip.compress(data)).column("text") == {"a.MD.gz": TEXT}


@pytest.mark.parametrize("encoding", ["cp932", "gb18030"])
def test_another_encoding_is_refused_until_it_is_named(files, encoding):
    text = "東京の本社では毎週月曜日に会議があります。"
    assert "read.encoding" in files.read("a.txt", text.encode(encoding)).skipped["a.txt"]
    assert files.read("a.txt", text.encode(encoding), encoding=encoding).column("text") == {"a.txt": text}


def test_front_matter_gives_title_readers_and_metadata(files):
    text = "---\ntitle: Pay\nreaders: [hr]\ndate: 2024-03-01\n---\n# Other\nBody"
    page = files.read("a.md", text).documents["a.md"]
    assert (page.title, page.readers, page.metadata) == ("Pay", ["hr"], {"date": "2024-03-01"})
    assert files.read("b.md", "# The **real** title\nBody").column("title") == {"b.md": "The real title"}
    assert files.read("c.md", "---\nA rule: then [prose\n---\nBody").column("title") == {"c.md": ""}


@pytest.mark.parametrize(
    "opening",
    [
        "---\nreaders: [hr\n---\n",
        "---\nreaders: {a: b}\n---\n",
        "---\nreaders: [hr]\n",
        "\n---\nreaders: [hr]\n---\n",
    ],
)
def test_broken_front_matter_never_makes_a_document_public(files, opening):
    found = files.read("a.md", opening + "Secret")
    assert not found.documents
    assert "readers" in found.skipped["a.md"]


def test_html(files):
    page = """<html><head><meta charset="shift_jis"><title>手引き</title><style>p {}</style></head><body>
    <nav>Home</nav><h2>Pumps &amp;<br>valves</h2><p>Check
    the <b>se</b>al, <a href="seals.html#a">here</a> and <a href="seals.html">there</a>.</p>
    <script>x()</script><ul><li><p>One</p><li># Two</ul><pre># code\n  indented</pre><!-- comment -->
    <table><tr><td><h3>Layout</h3>
      <table><tr><th colspan=2>Part<th>Price<tr><td>X-200<td>a|b<td><p>5</table></table>"""
    document = files.read("a.html", page.encode("shift_jis")).documents["a.html"]
    assert document.title == "手引き"
    assert document.text.split("\n\n") == [
        "## Pumps & valves",
        "Check the seal, [here](seals.html) and there.",
        "- One",
        "- # Two",
        "```\n# code\n  indented\n```",
        "### Layout",
        "| Part |  | Price |\n| --- | --- | --- |\n| X-200 | a\\|b | 5 |",
    ]


def test_deeply_nested_html(files):
    assert files.read("a.html", "<div>" * 3000 + "deep").column("text") == {"a.html": "deep"}


def test_pdf_keeps_pages_and_headings_and_reports_scanned_pages(files):
    found = files.read("a.pdf", make_pdf(("Pumps", "# not a heading"), None, ("Valves", "Open them.")))
    document = found.documents["a.pdf"]
    assert document.title == "Pump manual"
    assert document.text[: document.pages[1]].strip() == "# Pumps\n\n    # not a heading"
    assert document.text[document.pages[2] :] == "# Valves\n\nOpen them."
    assert list(found.skipped) == ["a.pdf, page 2"]


def test_a_pdf_heading_may_wrap(files):
    heading = "1.7 " + "A very long heading " * 7 + "ends"
    text = files.read("a.pdf", make_pdf((heading, "Body."))).documents["a.pdf"].text
    assert text == f"# {heading}\n\nBody."


def test_docx(files):
    word = docx.Document()
    word.add_heading("Handbook", 0)
    word.add_heading("Leave", 2)
    paragraph = word.add_paragraph("You get ")
    for change in (
        "<w:del {}><w:r><w:delText>20</w:delText></w:r></w:del>",
        "<w:ins {}><w:r><w:t>25</w:t></w:r></w:ins>",
        "<w:r {}><w:footnoteReference w:id='7'/></w:r>",
    ):
        paragraph._p.append(parse_xml(change.format(nsdecls("w"))))
    table = word.add_table(2, 2)
    for cell, text in zip(table._cells, ["Grade", "Days", "A", "30"], strict=True):
        cell.text = text
    form = "<w:sdt {}><w:sdtContent><w:p><w:r><w:t>In a form</w:t></w:r></w:p></w:sdtContent></w:sdt>"
    word.element.body.append(parse_xml(form.format(nsdecls("w"))))
    note = f"<w:footnotes {nsdecls('w')}><w:footnote w:id='7'>"
    note += "<w:p><w:r><w:t>A note</w:t></w:r></w:p></w:footnote>"
    part = Part(PackURI("/word/footnotes.xml"), "application/xml", f"{note}</w:footnotes>".encode())
    word.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    document = files.read("a.docx", saved(word)).documents["a.docx"]
    assert document.title == "Handbook"
    assert document.text.split("\n\n") == [
        "# Handbook",
        "## Leave",
        "You get 25[^1]",
        "| Grade | Days |\n| --- | --- |\n| A | 30 |",
        "In a form",
        "[^1]: A note",
    ]


def test_pptx(files):
    deck = pptx.Presentation()
    first = deck.slides.add_slide(deck.slide_layouts[1])
    first.shapes.title.text, first.placeholders[1].text = "Plan", "Grow"
    first.notes_slide.notes_text_frame.text = "Say slowly"
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "Cell"
    document = files.read("a.pptx", saved(deck)).documents["a.pptx"]
    assert document.title == "Plan"
    assert document.text[: document.pages[1]] == "# Plan\n\nGrow\n\nSay slowly\n\n"
    assert document.text[document.pages[1] :] == "# Slide\n\nGrouped\n\n| Cell |\n| --- |"


def zip_of(size):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", b" " * size)
    return file.getvalue()


BAD_FILES = {
    "scan.pdf": (make_pdf(None), "OCR"),
    "locked.pdf": (make_pdf(("A", "B"), password="secret"), "encrypted"),
    "half.pdf": (make_pdf(("A", "B"), ("C", "D"))[:-150], "cut off"),
    "empty.pdf": (b"", "cut off"),
    "locked.docx": (b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
    "half.docx": (saved(docx.Document())[:5000], "cut off"),
    "other.pptx": (saved(docx.Document()), "not really PPTX"),
    "other.docx": (saved(pptx.Presentation()), "not a Word document"),
    "half.xlsx": (b"PK", "cut off"),
    "half.parquet": (b"PAR1", "cut off"),
    "half.txt.gz": (gzip.compress(b"some text" * 99)[:-12], "cut off"),
    "binary.txt": (bytes(range(256)), "binary"),
    "unmarked.txt": (TEXT.encode("utf-16-le"), "encoding"),
    "blank.md": (b" \n", "has no text"),
    "blank.jsonl": (b"", "has no records"),
    "film.mov": (b"moov", "unknown type"),
    "large.txt": (b"a" * 1_100_000, "read.max_file_mb"),
    "line.jsonl": (b"a" * 1_100_000, "read.max_file_mb"),
    "bomb.txt.gz": (gzip.compress(b"a\n" * 2_000_000), "read.max_unpacked_mb"),
    "bomb.pdf.gz": (gzip.compress(bytes(4_000_000)), "read.max_unpacked_mb"),
    "bomb.docx": (zip_of(4_000_000), "read.max_unpacked_mb"),
}


def test_each_bad_file_is_reported_and_spoils_no_other(files):
    for name, (data, _) in BAD_FILES.items():
        files.write(name, data)
    files.write("good.txt", "Fine.")
    found = files.scan(max_file_mb=1, max_unpacked_mb=2)
    assert list(found.documents) == ["good.txt"]
    assert found.skipped.keys() == BAD_FILES.keys()
    for name, (_, reason) in BAD_FILES.items():
        assert reason in found.skipped[name], name
