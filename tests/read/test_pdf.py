"""PDF and scans read as their reader sees them."""

import io
import textwrap

import pypdf
import pytest
from PIL import Image, ImageDraw, ImageFont
from pypdf.generic import NameObject, TextStringObject
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from psirag_ops.read import tasks
from psirag_ops.read.formats import image, pdf
from psirag_ops.read.records import Skip, UnreadableError
from tests.read.reading import found_in, text_of

RULES = [("GRID", (0, 0), (-1, -1), 0.5, "black")]


def drawn(*pages):
    """Each page is a list of `(x, y, text)`, or of functions that draw on the canvas."""
    canvas = Canvas(None)
    for page in pages:
        for item in page:
            item(canvas) if callable(item) else canvas.drawString(*item)
        canvas.showPage()
    return canvas.getpdfdata()


def lines(*texts, x=60, y=700):
    return [(x, y - 15 * number, text) for number, text in enumerate(texts)]


def flowed(*parts):
    SimpleDocTemplate(file := io.BytesIO()).build(list(parts))
    return file.getvalue()


def prose(markup):
    return Paragraph(markup, getSampleStyleSheet()["Normal"])


def pages_of(data):
    record = found_in("a.pdf", data)[0]
    return [record.text[a:b].strip() for a, b in zip(record.pages, [*record.pages[1:], None], strict=True)]


def cells(page):
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in page.splitlines() if "---" not in row]


@pytest.mark.parametrize("count", [3, 38, 39, 90])
@pytest.mark.parametrize(("style", "repeated"), [(RULES, 0), (RULES, 1), ([], 0), ([], 1)])
def test_a_table_keeps_its_columns_and_has_its_header_on_every_page(count, style, repeated):
    header = ["Part", "Stock", "Price", "Note"]
    rows = [[f"P{n}", str(100 + n) * (n % 5 != 1), f"{n}.50", "ok" * (n % 3 != 2)] for n in range(count)]
    tables = [
        cells(page) for page in pages_of(flowed(Table([header, *rows], style=style, repeatRows=repeated)))
    ]
    assert [table[0] for table in tables] == [header] * len(tables)
    assert [row for table in tables for row in table[1:]] == rows


@pytest.mark.parametrize("width", [2, 3])
def test_a_table_of_words_with_no_rules_is_read_by_row(width):
    people = [[f"{a}{b}son", "Fitter", "Leeds" * (b != "e")] for a in "ABCDE" for b in "aeiou"]
    rows = [row[:width] for row in (["Name", "Role", "City"], *people)]
    assert cells(text_of("a.pdf", flowed(Table(rows)))) == rows


def test_only_a_typesetters_hyphens_go():
    page = lines(
        "Boilers need an inspec-", "tion by a well-", "known firm with licence AB-", "17 every 3-", "5 years."
    )
    expected = "Boilers need an inspection by a well-known firm with licence AB-17 every 3-5 years."
    assert text_of("a.pdf", drawn(page)) == expected


def test_running_lines_go_and_a_sentence_is_whole_on_the_page_where_it_begins():
    bodies = [
        "When the alarm sounds, everyone in the hall must",
        "walk to the gate. Stay there.",
        "Sign out.",
    ]
    pages = [
        [(60, 800, "Site rules"), (60, 700, body), (60, 30, f"Page {n} of 3")]
        for n, body in enumerate(bodies, 1)
    ]
    assert pages_of(drawn(*pages)) == [f"{bodies[0]} walk to the gate.", "Stay there.", "Sign out."]


def test_values_that_stand_where_a_running_line_would_are_kept():
    pages = [
        [
            (60, 800, f"Invoice {410 + 7 * n}"),
            (60, 700, f"{name} ordered pumps."),
            (60, 40, f"Total: {90 * n}"),
        ]
        for n, name in enumerate(["Ann", "Bo", "Cy", "Di"])
    ]
    assert pages_of(drawn(*pages))[2] == "Invoice 424\n\nCy ordered pumps.\n\nTotal: 180"


@pytest.mark.parametrize("by_row", [False, True])
def test_columns_are_read_one_after_the_other(by_row):
    left = (
        "The north pier was closed in April because its timbers were found to be rotten below the water line."
    )
    right = (
        "New lockers will be fitted in the changing room as soon as the floor has been laid and has dried."
    )
    page = lines(*textwrap.wrap(left, 32)) + lines(*textwrap.wrap(right, 32), x=320)
    assert (
        text_of("a.pdf", drawn(sorted(page, key=lambda at: -at[1]) if by_row else page))
        == f"{left}\n\n{right}"
    )


def test_no_number_changes_its_value():
    sentence = prose("It lasts 10<super>6</super> turns, costs $40<super>2</super> and holds H<sub>2</sub>O.")
    assert text_of("a.pdf", flowed(sentence)) == "It lasts 10⁶ turns, costs $40² and holds H₂O."
    rows = [["Item", "Life", "Cost"], ["Seal", prose("10<super>-3</super>"), "4"], ["Ring", "103", "5"]]
    assert cells(text_of("a.pdf", flowed(Table(rows, style=RULES))))[1:] == [["Seal", "10⁻³", "4"], rows[2]]


def test_text_is_read_only_where_it_shows():
    page = [
        lambda canvas: canvas.rect(50, 590, 200, 30, fill=True),
        (60, 700, "In black, and the rest of a line that is longer than what is hidden."),
        (-400, 680, "Off the page."),
        lambda canvas: canvas.drawString(60, 670, "Unpainted", mode=3),
        lambda canvas: canvas.setFillGray(1),
        (60, 650, "On white."),
        (60, 600, "On black."),
    ]
    assert text_of("a.pdf", drawn(page)).replace("\n\n", " ") == f"{page[1][2]} On black."


@pytest.mark.parametrize("stale_drawing", [False, True])
def test_a_forms_values_and_ticks_stand_by_their_labels(stale_drawing):
    def fields(canvas):
        canvas.acroForm.textfield(name="name", x=110, y=695, width=200, height=18)
        for x, ticked in ((60, False), (160, True)):
            canvas.acroForm.checkbox(name=f"box{x}", x=x, y=648, size=12, checked=ticked)

    form = pypdf.PdfWriter(
        clone_from=io.BytesIO(drawn([(60, 700, "Name:"), (76, 650, "Gas"), (176, 650, "Oil"), fields]))
    )
    field = form.pages[0]["/Annots"][0].get_object()
    field[NameObject("/V")] = TextStringObject("Ada Brindle")
    if not stale_drawing:
        del field["/AP"]
    form.write(file := io.BytesIO())
    assert text_of("a.pdf", file.getvalue()) == "Name: Ada Brindle\n\n☐ Gas ☒ Oil"


def picture(*rows, angle=0):
    page = Image.new("L", (760, 300), "white")
    for number, row in enumerate(rows):
        for column, text in enumerate(row):
            at = 30 + 260 * column, 30 + 50 * number
            ImageDraw.Draw(page).text(at, text, font=ImageFont.load_default(28), fill="black")
    page.rotate(angle, expand=True, fillcolor="white").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


SCAN = [
    lambda canvas: canvas.setPageSize((380, 150)),
    lambda canvas: canvas.drawImage(
        ImageReader(io.BytesIO(picture(["The lease ends in May."]))), 0, 0, 380, 150
    ),
    (200, 10, "Scanned by Acme"),
]


def test_ocr_reads_a_scan_that_carries_a_stamp():
    assert pages_of(drawn(lines("Typed."), SCAN)) == ["Typed.", "The lease ends in May.\n\nScanned by Acme"]


@pytest.mark.parametrize("angle", [92, 180])
def test_ocr_reads_a_table_in_a_turned_picture(angle):
    rows = [["Depot", "Days", "Nights"], ["Quay", "30", "45"], ["Yard", "", "60"], ["Shed", "25", "70"]]
    assert cells(text_of("a.png", picture(*rows, angle=angle))) == rows


def test_without_ocr_every_scan_is_reported(monkeypatch):
    for module in (pdf, image):
        monkeypatch.setattr(module, "has_ocr", lambda: False)
    _, skip = found_in("a.pdf", drawn(lines("Typed."), SCAN, SCAN))
    assert (type(skip), skip.place, "`ocr` extra" in skip.reason) == (Skip, "page 2-3", True)
    for name, data in (("a.pdf", drawn(SCAN)), ("a.png", picture(["Words"]))):
        with pytest.raises(UnreadableError, match="`ocr` extra"):
            found_in(name, data)


def test_installing_ocr_reads_again_only_the_files_that_it_can_change(files, monkeypatch):
    files.write("a.pdf", drawn(lines("Typed.")))
    files.write("b.txt", "Plain.")
    parsed, parse = [], tasks._parse
    monkeypatch.setattr(tasks, "_parse", lambda jobs, *rest: (parsed.extend(jobs), parse(jobs, *rest)))
    for installed, expected in ((False, {"PDF", "text"}), (False, set()), (True, {"PDF"}), (True, set())):
        monkeypatch.setattr(tasks, "has_ocr", lambda installed=installed: installed)
        parsed.clear()
        files.scan()
        assert {job.format.name for job in parsed} == expected
