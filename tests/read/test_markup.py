"""HTML, Markdown, EPUB, XML and subtitles read as their reader sees them."""

import pytest

from psirag_ops.read.records import Damage, UnreadableError
from tests.read.reading import blocks_of, found_in, text_of, zipped

MENU = '<a href="/">Home</a> <a href="/jobs">Jobs</a>'


@pytest.mark.parametrize(
    "page",
    [
        f"<header>{MENU}</header><main><p>Own</p></main><footer>Legal</footer>",
        f'<div class="top-menu">{MENU}</div><p>Own</p><div id="footer">Legal</div>',
        '<div class="cookie-bar">We use cookies <button>OK</button></div><p>Own</p><dialog>Join</dialog>',
        '<p hidden>No</p><p style="DISPLAY: none">No</p><p>Own<span style="font-size:0">No</span></p>',
        "<style>.a, #b {display:none} @media print {p {display:none}}</style><p class=a>No<p id=b>No<p>Own",
        "<style>.tab {display:none} .tab.open {display:block}</style><p class=tab>Own",
        '<div role="tabpanel" hidden>Own</div>',
        '<body style="display:none"><article><footer>Own</footer></article>',
        '<section id="cookies">Own</section>',
        "<header><main>Own</main>",
    ],
)
def test_a_page_gives_its_own_content(page):
    assert text_of("a.html", page) == "Own"


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("10<sup>-<b>6</b></sup> CO<sub>2</sub> 4<sup>th</sup> 7<sup>[2]</sup>", "10⁻⁶ CO₂ 4th 7[2]"),
        ('$40<span style="vertical-align: super">a</span>', "$40^a"),
        ("<del>$90</del><ins>$70</ins>", "~~$90~~ $70"),
        ("<ruby>東<rp>(</rp><rt>とう</rt><rp>)</rp></ruby>京 main&shy;tain", "東京 maintain"),
        ("<math><mn>3</mn><mfrac><mn>1</mn><msup><mn>2</mn><mn>4</mn></msup></mfrac></math>", "3 1/2⁴"),
        ("<input type=checkbox checked>Gas <input value=12> <input type=password value=x>", "☒ Gas 12"),
        ("<ol start=4 type=i><li>a<li value=9>b<li>c</ol>", "iv. a\n\nix. b\n\nx. c"),
    ],
)
def test_html_formatting_that_changes_meaning(page, shown):
    assert text_of("a.html", page) == shown


def test_merged_cells_keep_each_value_under_its_header():
    page = """<table><tr><th rowspan=2>Site<th colspan=2>2025<tr><th>Plan<th>Actual
    <tr><td>Quay<td rowspan=2>30<td>45<tr><td>Yard<td>60<tr><td>Shed<td colspan=2>12</table>"""
    assert text_of("a.html", page).splitlines() == [
        "| Site | 2025 Plan | 2025 Actual |",
        "| --- | --- | --- |",
        "| Quay | 30 | 45 |",
        "| Yard | 30 | 60 |",
        "| Shed | 12 | 12 |",
    ]


def test_a_wiki_page_exported_as_a_word_file():
    archive = (
        "Subject: Exported\r\nMIME-Version: 1.0\r\n"
        'Content-Type: multipart/related; boundary="b"\r\n\r\n--b\r\n'
        "Content-Type: text/html; charset=UTF-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n"
        "<h1>Caf=C3=A9</h1>\r\n--b--"
    )
    assert text_of("a.doc", archive) == text_of("a.mhtml", archive) == "# Café"


def test_markdown_loses_pictures_in_base64_and_nothing_else():
    picture, example = "data:image/png;base64," + "iVBO" * 500, "Write `data:text/plain;base64,SGk=`."
    text = f"![Plan]({picture}) and ![][b]. {example}\n\n[b]: <{picture}>\n"
    assert text_of("a.md", text) == f"![Plan]() and ![][b]. {example}\n\n\n"


@pytest.mark.parametrize(
    ("matter", "rest"),
    [
        ("readers: [payroll]", ""),
        ("a: 1\nReaders:\n  - payroll  # and payroll\n  - hr\nb: 2", "---\na: 1\nb: 2\n---\n"),
        ("a: 1\nreaders: [hr,\n  payroll]", "---\na: 1\n---\n"),
        ("readers: >\n  payroll\nb: é", "---\nb: é\n---\n"),
        ("metadata:\n  a: 1\n  readers: payroll", "---\nmetadata:\n  a: 1\n---\n"),
    ],
)
def test_readers_are_never_text_and_the_body_keeps_its_offsets(matter, rest):
    written = f"---\n{matter}\n---\nBody"
    (record,) = found_in("a.md", written)
    assert "payroll" in record.readers
    assert record.text.strip() == f"{rest}Body"
    assert record.text.index("Body") == written.index("Body")


def test_epub_chapters_come_in_reading_order():
    book = {
        "META-INF/container.xml": '<container><rootfile full-path="o/book.opf"/></container>',
        "o/book.opf": """<package><metadata><title>Tides</title></metadata><manifest>
            <item id="a" href="a%201.xhtml"/><item id="b" href="b.xhtml"/></manifest>
            <spine><itemref idref="b"/><itemref idref="a"/></spine></package>""",
        "o/a 1.xhtml": '<head><title/></head><p>10<sup>3</sup> <a href="b.xhtml">up</a></p>',
        "o/b.xhtml": "<h1>One</h1>",
    }
    (record,) = found_in("a.epub", zipped(book))
    assert (record.title, record.text) == ("Tides", "# One\n\n10³ up")
    with pytest.raises(UnreadableError, match="encrypted"):
        found_in("a.epub", zipped(book | {"META-INF/encryption.xml": '<e URI="o/b.xhtml"/>'}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_xml_keeps_values_under_their_names(encoding):
    xml = f"""<?xml version="1.0" encoding="{encoding}"?><!DOCTYPE list SYSTEM "absent.dtd"><list>
    <title>Parts</title><part id="X-2"><name>Düse</name><price unit="EUR">5</price>
    <note><![CDATA[<p>Fits <b>all</b></p>]]></note></part><p>Lasts 10<sup>6</sup>&nbsp;turns.</p></list>"""
    assert blocks_of("a.xml", xml.encode(encoding)) == [
        "# Parts",
        "part: id X-2\nname: Düse\nprice: 5 (unit EUR)\nnote: Fits all",
        "Lasts 10⁶ turns.",
    ]


def test_xml_reads_no_other_file_and_publishes_nothing_that_names_readers(tmp_path):
    (secret := tmp_path / "secret").write_text("classified")
    xml = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><a><p>Open &e;</p></a>'
    assert "classified" not in text_of("a.xml", xml)
    for named in ("<b><readers>hr</readers></b>", '<b Readers="hr"/>'):
        assert list(map(type, found_in("a.xml", f"<a>{named}<p>Pay</p></a>"))) == [Damage]


def test_subtitles_become_turns_of_whole_sentences():
    vtt = """WEBVTT\n\nNOTE unseen\n\nid-1\n00:01.000 --> 00:02.000 align:left
<v Ann>We ship</v>\n
id-2\n00:02.000 --> 00:03.000\n<v Ann>in <i>May</i> &amp; June.</v>\n
01:00:04.000 --> 01:00:05.000\nBo Li: 42"""
    assert blocks_of("a.vtt", vtt) == ["[0:00:01] Ann: We ship in May & June.", "[1:00:04] Bo Li: 42"]
    srt = "1\r\n00:00:01,000 --> 00:00:02,000\r\n{\\an8}Count to\r\n\r\n"
    srt += "2\r\n00:00:02,000 --> 00:00:03,000\r\n3\r\n"
    assert text_of("a.srt", srt.encode("utf-16")) == "[0:00:01] Count to 3"
