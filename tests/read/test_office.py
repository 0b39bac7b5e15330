"""Word files and slides, in each of their formats, read as their reader sees them."""

import gzip
from pathlib import Path

import docx
import pptx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from psirag_ops.read.records import Skip, UnreadableError
from tests.read.reading import blocks_of, found_in, text_of
from tests.read.test_documents import saved


def converted(name):
    """`agreement()` or `deck()`, as LibreOffice 7.4 saves it in another format."""
    return gzip.decompress((Path(__file__).parent / "converted" / f"{name}.gz").read_bytes())


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def add(word, *paragraphs):
    for inner in paragraphs:
        word.element.body.insert(-1, parse_xml(f"<w:p {nsdecls('w', 'm', 'r')}>{inner}</w:p>"))
    return word


def listed(text, level=0, number=90):
    return (
        f'<w:pPr><w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr></w:pPr>{run(text)}'
    )


def numbered():
    """List 90 counts 4, 4.1 and (a). List 91 goes on with it, and 92 starts again."""
    word = docx.Document()
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="{start}"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for n, (start, kind, text) in enumerate(
            [(4, "decimal", "%1."), (1, "decimal", "%1.%2"), (1, "lowerLetter", "(%3)")]
        )
    )
    root = word.part.numbering_part.element
    root.insert(0, parse_xml(f'<w:abstractNum {nsdecls("w")} w:abstractNumId="90">{levels}</w:abstractNum>'))
    again = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    for number, override in ((90, ""), (91, ""), (92, again)):
        root.append(
            parse_xml(
                f'<w:num {nsdecls("w")} w:numId="{number}"><w:abstractNumId w:val="90"/>{override}</w:num>'
            )
        )
    return word


def agreement():
    word, raised = numbered(), '<w:vertAlign w:val="superscript"/>'
    word.add_heading("Supply terms", 1)
    add(word, listed("Price"), listed("It is fixed.", 1), listed("It is due monthly.", 1))
    add(
        word,
        run("Seals last 10")
        + run("1", raised)
        + run("2", raised)
        + run(" turns.")
        + run(" Secret.", "<w:vanish/>"),
        run("Use 5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g in Zürich."),
    )
    table = word.add_table(3, 3)
    for cell, text in zip(
        table._cells, ["Site", "Day", "Night", "Quay", "30", "45", "Yard", "", "60"], strict=True
    ):
        cell.text = text
    table.cell(1, 1).merge(table.cell(2, 1))
    return saved(word)


def deck():
    slides = pptx.Presentation()
    for title, body in (
        ("Dosing", "Never exceed 5 ppm."),
        ("Draft", "The depot may close."),
        ("End", "Thanks."),
    ):
        slide = slides.slides.add_slide(slides.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, body
    slides.slides[1].element.set("show", "0")
    return saved(slides)


@pytest.mark.parametrize("ending", ["docx", "doc", "odt", "rtf"])
def test_a_document_reads_the_same_in_every_format(ending):
    data = agreement() if ending == "docx" else converted(f"agreement.{ending}")
    expected = [
        "# Supply terms",
        "4. Price",
        "4.1 It is fixed.",
        "4.2 It is due monthly.",
        "Seals last 10¹² turns.",
        "Use 5 µg in Zürich.",
        "| Site | Day | Night |\n| --- | --- | --- |\n| Quay | 30 | 45 |\n| Yard | 30 | 60 |",
    ]
    assert blocks_of(f"a.{ending}", data) == expected
    if ending != "odt":  # programs save all of these under the ending .doc
        assert blocks_of("a.doc", data) == expected


@pytest.mark.parametrize("ending", ["pptx", "ppt", "odp"])
def test_a_hidden_slide_is_reported_and_the_others_keep_their_numbers(ending):
    record, skip = found_in(f"a.{ending}", deck() if ending == "pptx" else converted(f"deck.{ending}"))
    assert record.text.replace("- ", "").split() == "# Dosing Never exceed 5 ppm. # End Thanks.".split()  # noqa: SIM905
    assert record.text[record.pages[2] :].startswith("# End")
    assert (type(skip), skip.place) == (Skip, "slide 2")


def test_lists_count_as_word_counts():
    items = [(0, 90), (1, 90), (2, 90), (2, 90), (1, 90), (2, 90), (0, 91), (1, 91), (0, 92), (0, 92)]
    word = add(numbered(), *(listed("x", *item) for item in items))
    word.add_paragraph("x", "List Number")
    word.add_paragraph("x", "List Bullet")
    labels = [block.split()[0] for block in blocks_of("a.docx", saved(word))]
    assert labels == ["4.", "4.1", "(a)", "(b)", "4.2", "(a)", "5.", "5.1", "1.", "2.", "1.", "-"]


def field(inside="", instruction="", result=""):
    boundaries = [
        f'<w:r><w:fldChar w:fldCharType="{kind}">{{}}</w:fldChar></w:r>'
        for kind in ("begin", "separate", "end")
    ]
    code = f"<w:r><w:instrText>{instruction}</w:instrText></w:r>"
    return boundaries[0].format(inside) + code + boundaries[1].format("") + result + boundaries[2].format("")


@pytest.mark.parametrize(
    ("inner", "shown"),
    [
        (run("$90", "<w:strike/>") + run("$70"), "~~$90~~$70"),
        (run("1") + run("st", '<w:vertAlign w:val="superscript"/>'), "1st"),
        (run("10") + run("1.5", '<w:vertAlign w:val="superscript"/>'), "10^(1.5)"),
        (run("5 ") + run("W", '<w:rFonts w:ascii="Symbol"/>'), "5 Ω"),
        (run("a", '<w:vanish w:val="0"/>') + run("b", '<w:rStyle w:val="Unseen"/>'), "a"),
        (f"<w:r><w:ruby><w:rt>{run('とう')}</w:rt><w:rubyBase>{run('東')}</w:rubyBase></w:ruby></w:r>", "東"),
        (
            field("<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>", "FORMCHECKBOX") + run(" Gas"),
            "☒ Gas",
        ),
        (
            field("", 'HYPERLINK "Fire plan.docx"', run("the plan")) + run("."),
            "[the plan](Fire%20plan.docx).",
        ),
        (
            "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>",
            "1/2",
        ),
    ],
)
def test_words_formatting_that_changes_meaning(inner, shown):
    word = docx.Document()
    word.styles.add_style("Unseen", 2).font.hidden = True
    assert text_of("a.docx", saved(add(word, inner))) == shown


def test_only_links_to_documents_keep_a_target():
    word = docx.Document()
    for address in ("https://example.com/sites/hr/Leave.pdf?web=1", "Leave.pdf", "https://example.com/"):
        link = word.part.relate_to(address, RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
        add(word, f'<w:hyperlink r:id="{link}">{run("this")}</w:hyperlink>')
    assert blocks_of("a.docx", saved(word)) == ["[this](Leave.pdf)", "this", "this"]


def test_a_slide_is_read_in_order_with_its_chart():
    slides = pptx.Presentation()
    shapes = slides.slides.add_slide(slides.slide_layouts[6]).shapes
    data = CategoryChartData(number_format="0%")
    data.categories = ["North", "South"]
    data.add_series("Share", [0.125, 0.875])
    chart = shapes.add_chart(XL_CHART_TYPE.PIE, 0, 900, 900, 100, data).chart
    chart.chart_title.text_frame.text = "Sales"
    for box in ((500, 100, 400, 700, "Dear"), (0, 100, 400, 700, "Quick"), (0, 0, 900, 50, "Compare")):
        shapes.add_textbox(*box[:4]).text = box[4]
    (hidden := shapes.add_textbox(0, 0, 9, 9)).text = "Unseen"
    hidden.element.xpath(".//p:cNvPr")[0].set("hidden", "1")
    table = "|  | Share |\n| --- | --- |\n| North | 12.5% |\n| South | 87.5% |"
    assert blocks_of("a.pptx", saved(slides)) == ["Compare", "Quick", "Dear", "Sales", table]


def test_rtf_in_other_encodings_with_notes_and_pictures():
    rtf = (
        r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}{\f1\fcharset204 Arial;}{\f2\fcharset128 Mincho;}}"
        r"{\header Page}{\*\generator X}caf\'e9 {\f1\'e4\'e0} {\f2\'93\'8c} \u-10179?\u-8704?{\pict\bin2 }{}"
        r"{\super\chftn}{\footnote A \{note\}}{\deleted old}\par}"
    )
    assert blocks_of("a.rtf", rtf) == ["café да 東 😀[^1]", "[^1]: A {note}"]
    with pytest.raises(UnreadableError, match="cut off"):
        found_in("a.rtf", rtf[:-1])
