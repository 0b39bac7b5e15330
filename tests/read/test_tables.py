"""Tables with no text column, laid out as people lay them out, and the readers of their rows."""

import io
import random
import re
import zipfile
from datetime import date

import openpyxl
import pytest
import xlwt

from psirag_ops.read.content import Content
from psirag_ops.read.formats import format_of
from psirag_ops.read.records import Record
from psirag_ops.settings.read import ReadSettings


def parse(name, data):
    """The records, and what was reported."""
    data = data.encode() if isinstance(data, str) else data
    found = list(format_of(name).read(Content(io.BytesIO(data), len(data), False, ReadSettings())))
    return [f for f in found if isinstance(f, Record)], [f for f in found if not isinstance(f, Record)]


def texts(name, data):
    return [record.text.replace("\n", "; ") for record in parse(name, data)[0]]


def workbook(rows, merges=(), formats=None, edit=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    for cell, code in (formats or {}).items():
        book.active[cell].number_format = code
    edit(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def rewritten(data, change):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if "sheet1.xml" in name else old.read(name))
    return file.getvalue()


def open_document(*rows):
    names = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    cells = [
        [c if c.startswith("<") else f"<table:table-cell><text:p>{c}</text:p></table:table-cell>" for c in r]
        for r in rows
    ]
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in cells)
    blank = '<table:table-row table:number-rows-repeated="1048000"><table:table-cell/></table:table-row>'
    sheet = (
        f'<office:spreadsheet><table:table table:name="S">{body}{blank}</table:table></office:spreadsheet>'
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml", f"<office:document {names}><office:body>{sheet}</office:body></office:document>"
        )
    return file.getvalue()


LAYOUTS = {
    "repeated column": ("Key,Comment,Comment\nA-1,One,Two", ["Key: A-1; Comment: One, Two"]),
    "a value that is a usual name": (
        "Ref,Kind\nR1,Photo\nR2,Document\nR3,Summary",
        ["Ref: R1; Kind: Photo", "Ref: R2; Kind: Document", "Ref: R3; Kind: Summary"],
    ),
    "title and facts": (
        "Stock\nExported by,Ana\n\nDepot,Region,Manager\nHarwick,North,Bo",
        ["Stock; Exported by | Ana", "Depot: Harwick; Region: North; Manager: Bo"],
    ),
    "facts with no gap": (
        "Printed,2026-03-01\nDepot,Bays,Doors\nHarwick,1,2",
        ["Printed | 2026-03-01", "Depot: Harwick; Bays: 1; Doors: 2"],
    ),
    "footer": (
        "Item,Count,Cost\nSeals,4,9\n\nSummary,Under budget,\nApproved,by Ana,",
        ["Item: Seals; Count: 4; Cost: 9", "Summary | Under budget; Approved | by Ana"],
    ),
    "blank rows": (
        "Depot,Region\n\nHarwick,North\n\nLowmere,South",
        ["Depot: Harwick; Region: North", "Depot: Lowmere; Region: South"],
    ),
    "no header": ("Seals,4\nHoses,7", ["Seals | 4", "Hoses | 7"]),
    "years as names": ("Site,2025,2026\nMill,3,4", ["Site: Mill; 2025: 3; 2026: 4"]),
    "unnamed first column": (",Depot,Region\n0,Harwick,North", ["0; Depot: Harwick; Region: North"]),
    "two header rows": (
        "Job,2025,,2026,\n,Plan,Actual,Plan,Actual\nRoof,1,2,3,4",
        ["Job: Roof; 2025 Plan: 1; 2025 Actual: 2; 2026 Plan: 3; 2026 Actual: 4"],
    ),
    "two levels from pandas": (
        "Min,Min,Max,Max\nDay,Night,Day,Night\n1,2,3,4",
        ["Min Day: 1; Min Night: 2; Max Day: 3; Max Night: 4"],
    ),
    "one table under another": (
        "North\nPart,Stock\nSeals,4\n\nSouth\nPart,Stock\nSeals,7\n\nDriver,Trips\nAna,2",
        [
            "North",
            "Table: North; Part: Seals; Stock: 4",
            "South",
            "Table: South; Part: Seals; Stock: 7",
            "Driver: Ana; Trips: 2",
        ],
    ),
    "side by side": (
        "Part,Stock,,,\nSeals,4,,Driver,Trips\nHoses,7,,Ana,2",
        ["Part: Seals; Stock: 4", "Part: Hoses; Stock: 7", "Driver: Ana; Trips: 2"],
    ),
    "a spacer column": ("Part,Stock,,Bin,Aisle\nSeals,4,,B,2", ["Part: Seals; Stock: 4; Bin: B; Aisle: 2"]),
    "joined in another order": (
        "Part,Bin\nSeals,B\nBin,Part\nC,Hoses",
        ["Part: Seals; Bin: B", "Bin: C; Part: Hoses"],
    ),
    "trimmed rows": ("Part,Bin,Notes\nSeals,B", ["Part: Seals; Bin: B"]),
    "one column with commas": (
        "text\nOpen it, then wait.\nClose it, then go.",
        ["Open it, then wait.", "Close it, then go."],
    ),
    "decimal commas": (
        "Teil;Preis\nRohr, lang;1,5\nRohr, kurz;2,5",
        ["Teil: Rohr, lang; Preis: 1,5", "Teil: Rohr, kurz; Preis: 2,5"],
    ),
    "a value that is Readers": (
        "Name,Category,Price\nPage,Readers,9\nSlate,Tablets,20",
        ["Name: Page; Category: Readers; Price: 9", "Name: Slate; Category: Tablets; Price: 20"],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(name):
    table, expected = LAYOUTS[name]
    assert texts("a.csv", table) == expected
    if ";" not in table and not table.startswith("text"):
        rows = [
            [int(c) if c.isdecimal() else c or None for c in line.split(",")] for line in table.split("\n")
        ]
        assert texts("a.xlsx", workbook(rows)) == expected


def test_merged_cells():
    rows = [["Budget"], ["Job", "Cost", None], [None, "Plan", "Actual"], ["Roof", 1, 2], [None, 3, 4]]
    assert texts("a.xlsx", workbook(rows, ["A1:C1", "A2:A3", "B2:C2", "A4:A5"])) == [
        "Budget",
        "Job: Roof; Cost Plan: 1; Cost Actual: 2",
        "Job: Roof; Cost Plan: 3; Cost Actual: 4",
    ]


def test_a_row_with_too_many_cells_is_kept_without_names_and_reported():
    records, reported = parse("a.csv", "Part,Bin\nSeals,B\nHoses, long,C\nTaps,D")
    assert (records[1].text, [each.place for each in reported]) == ("Hoses | long | C", ["line 3"])


def test_sheets_names_and_comments():
    def edit(book):
        book.active.title = "2025"
        book.active["B2"].comment = openpyxl.comments.Comment("Counted twice", "Ana")
        book.copy_worksheet(book.active).title = "Mill"

    found = texts("a.xlsx", workbook([["Part", "Stock"], ["Seals", 4]], edit=edit))
    assert found[:2] == ["Sheet: 2025; Part: Seals; Stock: 4", "Seals | 4 | Comment: Counted twice"]
    assert found[2] == "Sheet: Mill; Part: Seals; Stock: 4"


NAMES, VALUES = ["ID", "Off", "Price", "Due"], [42, 0.125, 1830.5, date(2026, 4, 9)]
CODES, SHOWN = ["00000", "0.0%", '"£"#,##0.00', "dd/mm/yyyy"], ["00042", "12.5%", "£1,830.50", "09/04/2026"]


def formatted(kind):
    if kind == "xls":
        sheet = (book := xlwt.Workbook()).add_sheet("S")
        for column, (name, value, code) in enumerate(zip(NAMES, VALUES, CODES, strict=True)):
            sheet.write(0, column, name)
            sheet.write(1, column, value, xlwt.easyxf(num_format_str=code))
        book.save(file := io.BytesIO())
        return file.getvalue()
    if kind == "ods":
        kinds = ["float", "percentage", "currency", "date"]
        cell = '<table:table-cell office:value-type="{0}" office:value="{1}" office:date-value="{1}">'
        cell += "<text:p>{2}</text:p></table:table-cell>"
        return open_document(NAMES, list(map(cell.format, kinds, VALUES, SHOWN)))
    data = workbook([NAMES, VALUES], formats=dict(zip(["A2", "B2", "C2", "D2"], CODES, strict=True)))
    if kind == "unaddressed.xlsx":
        return rewritten(data, lambda xml: re.sub(r' r="\w+"', "", xml))
    if kind == "prefixed.xlsx":
        return rewritten(
            data, lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x=")
        )
    return data


@pytest.mark.parametrize("kind", ["xlsx", "unaddressed.xlsx", "prefixed.xlsx", "misnamed.xls", "xls", "ods"])
def test_values_read_as_shown_and_are_stored_typed(files, kind):
    document = files.read(f"a.{kind}", formatted(kind)).documents["42"]
    assert document.text == "ID: 00042\nOff: 12.5%\nPrice: £1,830.50\nDue: 09/04/2026"
    shown = dict(zip(NAMES, SHOWN, strict=True))
    assert document.metadata == {
        "ID": 42,
        "Off": 0.125,
        "Price": 1830.5,
        "Due": "2026-04-09",
        "_shown": shown,
    }


def test_a_column_explains_its_dates_and_numbers(files):
    found = files.read("a.csv", "id;due;sent;sum\n1;01/02/2026;01/02/2026;1.250\n2;25/02/2026;03/02/2026;3,5")
    stored = found.documents["1"].metadata
    assert (stored["due"], stored["sent"], stored["sum"]) == ("2026-02-01", "01/02/2026", 1250)


def test_rows_with_one_id_are_all_kept(files):
    files.write("a.csv", "ID,Part\n1,Seals\n")
    files.write("b.csv", "ID,Driver\n1,Ana\n1,Bo\n")
    files.write("c.jsonl", [{"id": 1, "text": "Plain."}])
    found = files.scan()
    assert (list(found.documents), found.skipped) == (["1", "a.csv#1", "b.csv#1", "b.csv#1~2"], {})
    assert found.documents["1"].text == "Plain."


def test_a_made_up_id_outlasts_a_change_in_another_column(files):
    # The first release gave this row this id, from its title and description.
    for status in ("Open", "Done"):
        found = files.read("a.csv", f"Name,Description,Status\nRoof,Reslate it,{status}\n")
        assert list(found.documents) == ["a.csv#da2762d13e01"]
    assert len({next(iter(files.read("a.csv", f"SKU,Stock\nA-1,{n}\n").documents)) for n in (1, 2)}) == 1


SECRET = [["id", "text", "readers"], [1, "secret"]]
UNCLEAR = {
    "unsaved.xlsx": workbook([SECRET[0], [1, "secret", '=IF(A2>0,"hr","staff")']]),
    "zero.xlsx": rewritten(
        workbook([SECRET[0], [1, "secret", "=A1"]]), lambda xml: re.sub("<v ?/>|<v></v>", "<v>0</v>", xml)
    ),
    "error.xlsx": workbook([SECRET[0], [1, "secret", "#N/A"]]),
    "covered.xlsx": workbook(SECRET, ["B2:C2"]),
    "array.xlsx": workbook(
        [SECRET[0], [0, "other", openpyxl.worksheet.formula.ArrayFormula("C2:C3", "=A2:A3")], SECRET[1]]
    ),
    "two under one.xlsx": workbook(
        [["Ref", "Readers", None], [None, "Team", "Site"], ["secret", None, "hr"]], ["B1:C1"]
    ),
    "unsaved.ods": open_document(SECRET[0], ["1", "secret", '<table:table-cell table:formula="of:=[.A1]"/>']),
    "error.csv": "id,text,readers\n1,secret,#REF!",
    "formula.csv": "id,text,readers\n1,secret,=A1",
    "short.csv": "Ref,Notes,Readers\nR1,secret",
    "shifted left.csv": "Ref,Notes,Readers,Site,Bin\nsecret,hr,,B",
    "shifted right.csv": "Ref,Notes,Tag,Readers,Bin\nR1,secret, too,,hr,",
    "in a note.csv": "Readers: hr\n\nRef,Notes,Bin\nR1,secret,B",
    "in a pair.csv": "Readers,hr\nRef,Notes,Bin\nR1,secret,B",
    "second table.csv": "Ref,Count,Readers\nR1,1,hr\n\nName,Notes,Amount\nsecret,x,5",
    "title.csv": "secret plans\nRef,Readers\nR1,hr",
    "serialised.csv": 'id,text,metadata\n1,secret,"{""readers"": [""hr"""',
    "nested.jsonl": '{"text": "secret", "acl": {"readers": {"group": "hr"}}}',
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_unclear_readers_close_the_row_and_are_reported(name):
    records, reported = parse(name, UNCLEAR[name])
    assert not [record for record in records if "secret" in record.text]
    assert reported


FOUND = {
    "upper row.xlsx": workbook(
        [["Ref", "Cost", None, "Readers"], [None, "Plan", "Actual"], ["secret", 1, 2, "hr"]], ["B1:C1"]
    ),
    "lower row.csv": "Row,,Access\nRef,Notes,Readers\nR1,secret,hr",
    "far down.csv": "Exported\n" * 40 + "Ref,Readers\nsecret,hr",
    "reordered.csv": "Ref,Readers\nR1,\nReaders,Ref\nhr,secret",
    "after a spacer.csv": "Ref,Notes,,Readers,Site\n,,,,\nR1,secret,,hr,Mill",
    "dotted.csv": "Ref,fields.readers\nsecret,hr",
    "numbered.csv": "Ref,readers.0,readers.1\nsecret,hr,",
    "serialised.csv": "Ref,metadata\nsecret,{'readers': ['hr']}",
    "twice.jsonl": '{"text": "secret", "readers": ["hr"], "readers": null}',
    "nested.json": '[{"key": "A", "fields": {"summary": "secret", "readers": ["hr"]}}]',
    "in a part.json": '[{"body": "x", "comments": [{"body": "secret", "readers": ["hr"]}]}]',
    "wrapper.json": '{"meta": {"readers": ["hr"]}, "data": [{"text": "secret"}]}',
    "columns.json": '{"Notes": {"0": "secret"}, "readers": {"0": ["hr"]}}',
    "split.json": '{"columns": ["Notes", "readers"], "data": [["secret", ["hr"]]]}',
}


@pytest.mark.parametrize("name", FOUND)
def test_readers_are_found_wherever_they_stand_and_are_never_text(name):
    (record,) = [record for record in parse(name, FOUND[name])[0] if "secret" in record.text]
    assert record.readers == ["hr"]
    assert "hr" not in record.text


def test_a_row_that_was_public_closes_when_its_readers_fail(files):
    for header in ("id", "Ref"):
        assert len(files.read("a.csv", f"{header},text,readers\n1,secret,\n").documents) == 1
        files.write("a.csv", f"{header},text,readers\n1,secret,#N/A\n")
        assert list(files.scan(files.folder / "a.csv").column("readers").values()) == [[]]


def test_nested_readers_only_narrow_those_of_the_path(files):
    record = {"id": "a", "text": "x", "notes": [{"readers": ["staff", "hr"]}]}
    assert files.read("a.jsonl", [record], readers={"*": ["hr", "board"]}).column("readers") == {"a": ["hr"]}


@pytest.mark.parametrize("seed", range(4))
def test_no_cell_of_any_layout_is_lost_unreported(seed):
    draw = random.Random(seed)
    for _ in range(150):
        width, lines = draw.randint(2, 6), []
        for row in range(draw.randint(1, 12)):
            kinds = draw.choice(["w", "wn", "wn_", "w___", "_"])
            forms = [
                {"w": f"w{row}x{n}y", "n": f"7{row:02}{n}7", "_": ""}[draw.choice(kinds)]
                for n in range(width)
            ]
            lines.append(",".join(forms))
        records, reported = parse("a.csv", table := "\n".join(lines))
        said = " ".join(record.text for record in records)
        assert not reported, table
        assert [cell for cell in re.findall(r"\w+", table) if cell not in said] == [], table
