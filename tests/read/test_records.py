"""Formats in which a file holds many documents."""

import csv
import gzip
import io
import json
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

HEADER = ["id", "title", "text", "readers", "due"]
ROWS = [
    [12, "Café", 'He said "não"; twice, then\nleft.', "hr; legal", date(2024, 3, 1)],
    [13, "Pumps", "<think> and <|endoftext|>", None, date(2024, 3, 2)],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
LINES = "".join(json.dumps(record, default=str, ensure_ascii=False) + "\n" for record in RECORDS)
UNTIDY = [["Description"], [], [" ID ", "TITLE", "Text", "Readers", "due"], ROWS[0], [None] * 5, ROWS[1]]


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(rows, edit=lambda workbook: None):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate(rows, 1):
            sheet.write_row(number, 1, row)
        edit(workbook)
    return file.getvalue()


def as_parquet(records):
    pq.write_table(pa.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "plain.jsonl": LINES,
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "windows.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "western.ndjson": LINES.encode("cp1252"),
    "beir.jsonl": LINES.replace('"id"', '"_id"'),
    "lines.json": LINES,
    "array.json": json.dumps(RECORDS, default=str, indent=2),
    "array.jsonl": json.dumps(RECORDS, default=str),
    "wrapped.json": json.dumps({"count": 2, "data": RECORDS}, default=str),
    "plain.csv": as_csv([HEADER, *ROWS]),
    "excel.csv": ("sep=;\r\n" + as_csv([HEADER, *ROWS], delimiter=";")).encode("cp1252"),
    "untidy.csv": as_csv(UNTIDY, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "joined.csv": as_csv([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "unicode.tsv": as_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "plain.xlsx": as_xlsx([HEADER, *ROWS]),
    "untidy.xlsx": as_xlsx(UNTIDY, lambda workbook: workbook.add_worksheet()),
    "plain.parquet": as_parquet(RECORDS),
    "pandas.parquet": as_parquet([r | {"id": float(r["id"]), "__index_level_0__": 7} for r in RECORDS]),
}


@pytest.mark.parametrize("name", SAVED)
def test_the_same_records_however_they_were_saved(files, name):
    found = files.read(name, SAVED[name])
    assert len(found.skipped) == name.startswith("untidy")  # its title has no readers, and is reported
    for document in found.documents.values():
        document.metadata.pop("_shown", None)
    assert [(d.id, d.title, d.text, d.readers, d.metadata) for d in found.documents.values()] == [
        ("12", "Café", ROWS[0][2], ["hr", "legal"], {"due": "2024-03-01"}),
        ("13", "Pumps", ROWS[1][2], None, {"due": "2024-03-02"}),
    ]


def test_values_that_a_store_would_refuse(files):
    line = (
        r'{"id": 123456789012345678901234, "text": "a\u0000b\ud800", "n": NaN, "k\u0000": [1e400, "\udc00"]}'
    )
    (document,) = files.read("a.jsonl", line).documents.values()
    assert (document.id, document.text) == ("123456789012345678901234", "a b\ufffd")
    assert document.metadata == {"k ": [None, "\ufffd"]}


def test_a_bad_line_costs_only_itself(files):
    lines = [
        b'{"id": "a", "text": "\xc3\xa9"}',
        b"\xff\x81{",
        b"7",
        b"[" * 5000,
        b'{"id": "b"}',
        b'{"text": ""}',
    ]
    lines += [b'{"id": [1], "text": "x"}', b'{"id": "c", "text": {}}', b'{"id": "z", "text": "\xc3\xa9"}']
    found = files.read("a.jsonl", b"\n".join(lines))
    assert found.column("text") == {"a": "é", "z": "é"}
    assert list(found.skipped) == [f"a.jsonl, line {number}" for number in range(2, 9)]


def test_a_bad_row_costs_only_itself(files):
    found = files.read("a.csv", 'id,text,readers\n1,"open,hr\n2,two,hr\n3,a,b,c\n4,short\n5,"five",\n')
    assert found.column("readers") == {"2": ["hr"], "5": None}
    assert list(found.skipped) == ["a.csv, line 2", "a.csv, line 4", "a.csv, line 5"]


def test_quotes_that_never_close_are_not_read_again_for_every_line(files):
    found = files.read("a.csv", "id,text\n1,fine\n" + 'x",y,"z\n' * 5000)
    assert list(found.documents) == ["1"]
    assert len(found.skipped) < 30


def test_unquoted_tsv_and_very_long_cells(files):
    found = files.read("a.tsv", f'id\ttitle\ttext\n1\t\t"Go" he said\n2\t\t{"x" * 200_000}\n')
    assert found.column("text") == {"1": '"Go" he said', "2": "x" * 200_000}


def test_columns_can_be_named(files):
    table = "SKU,Label,Problem,Fix\n7,Pump,Leaks,Seal it\n"
    assert (
        "SKU, Label, Problem, Fix" in files.read("a.csv", table, text_fields="body").skipped["a.csv, line 2"]
    )
    found = files.read("a.csv", table, id_field="sku", title_field="label", text_fields=["problem", "fix"])
    document = found.documents["7"]
    assert (document.title, document.text) == ("Pump", "Leaks\n\nSeal it")
    assert document.metadata == {"SKU": "7", "Label": "Pump"}


@pytest.mark.parametrize(
    ("fields", "readers"),
    [
        ({"readers": []}, []),
        ({"readers": ""}, []),
        ({"readers": None}, None),
        ({"Readers": "hr"}, ["hr"]),
        ({"readers": "['hr', 'it']"}, ["hr", "it"]),
        ({"readers": ["CN=HR,DC=x", 7]}, ["7", "CN=HR,DC=x"]),
        ({"readers": None, "READERS": ["hr"]}, ["hr"]),
        ({"metadata": {"readers": ["hr"]}}, ["hr"]),
    ],
)
def test_readers(files, fields, readers):
    assert files.read("a.jsonl", [{"id": "a", "text": "x"} | fields]).column("readers") == {"a": readers}


@pytest.mark.parametrize("readers", [{"hr": True}, False, [None], [["hr"]], '["hr"'])
def test_malformed_readers_are_not_guessed(files, readers):
    found = files.read("a.jsonl", [{"id": "a", "text": "x", "readers": readers}])
    assert not found.documents
    assert "readers" in found.skipped["a.jsonl, line 1"]


def test_two_readers_columns_are_refused(files):
    assert "two columns" in files.read("a.csv", "text,readers,readers\nx,hr,\n").skipped["a.csv, line 2"]


def test_hidden_sheets_are_reported_and_notes_are_read(files):
    def edit(workbook):
        workbook.add_worksheet("Notes").write(0, 0, "Exported by Ana")
        (hidden := workbook.add_worksheet("Pay")).write_column(0, 0, ["text", "secret"])
        hidden.hide()

    found = files.read("a.xlsx", as_xlsx([HEADER, *ROWS], edit))
    assert list(found.column("text").values()) == [ROWS[0][2], ROWS[1][2], "Exported by Ana"]
    assert list(found.skipped) == ["a.xlsx, Pay"]


def test_a_cell_in_the_far_corner_is_refused_before_it_takes_all_memory(files):
    data = as_xlsx([HEADER, *ROWS], lambda workbook: workbook.worksheets()[0].write("XFD1048576", "x"))
    assert "stray cells" in files.read("a.xlsx", data).skipped["a.xlsx"]


def test_merged_and_failed_readers_cells_are_not_blank(files):
    def edit(workbook):
        sheet = workbook.worksheets()[0]
        sheet.merge_range("D3:D4", "hr")
        sheet.write_formula("D5", "=NA()", None, "#N/A")

    rows = [["id", "text", "readers"], [1, "a"], [2, "b"], [3, "c"], [4, "d"]]
    found = files.read("a.xlsx", as_xlsx(rows, edit))
    assert found.column("readers") == {"1": ["hr"], "2": ["hr"], "4": None}
    assert list(found.skipped) == ["a.xlsx, Sheet1 row 5"]


def test_local_dates_are_converted_only_when_their_format_is_named(files):
    table = "id;text;due\n1;x;01/02/2024\n"
    assert files.read("a.csv", table).column("metadata") == {"1": {"due": "01/02/2024"}}
    assert files.read("a.csv", table, date_format="%d/%m/%Y").column("metadata") == {
        "1": {"due": "2024-02-01"}
    }


@pytest.mark.parametrize(
    ("more", "text"),
    [
        ({"team": "ops", "by": "Ana Lee, Bo Chan, Cy Dunn and Di Fox", "due": "2024-03-01"}, ""),
        ({"metadata": {"about": "A sentence that only describes it."}}, ""),
        ({"html": "<p>The gate is shut, and the page says so too.</p>" * 1000}, ""),
        ({"teaser": "The gate is shut."}, ""),
        ({"fix": "Oil the hinge every week."}, "\n\nfix: Oil the hinge every week."),
        ({"replies": [{"by": "Bo", "body": "It opens at six."}]}, "\n\nreplies body: It opens at six."),
    ],
)
def test_a_text_record_gains_only_other_prose(files, more, text):
    found = files.read("a.jsonl", [{"_id": "a", "title": "Gate", "text": "The gate is shut."} | more])
    assert (found.documents["a"].text, found.documents["a"].metadata) == (f"The gate is shut.{text}", more)


TICKET = {
    "key": "OPS-9",
    "self": "https://example.com/api/9",
    "fields": {
        "summary": "Light flickers",
        "description": {"type": "doc", "content": [{"content": [{"text": "Dock "}, {"text": "two."}]}]},
        "labels": ["dock", "light"],
        "comments": [{"author": {"name": "Bo"}, "body": "<p>New <b>ballast</b></p>"}],
    },
    "vector": [0.5] * 100,
    "photo": "QUJD" * 200,
}


def test_nested_fields_are_read_without_what_only_programs_read(files):
    document = files.read("a.json", json.dumps({"total": 1, "expand": "names", "issues": [TICKET]})).documents
    assert [(d.id, d.title, d.text) for d in document.values()] == [
        (
            "OPS-9",
            "Light flickers",
            "key: OPS-9\nsummary: Light flickers\ndescription: Dock two.\nlabels: dock, light\n\n"
            "comments author name: Bo\ncomments body: New ballast",
        )
    ]


def test_html_that_repeats_another_field_is_read_once(files):
    found = files.read("a.jsonl", [{"id": "a", "body": "Shut the gate.", "html": "<p>Shut the gate.</p>"}])
    assert found.column("text") == {"a": "id: a\nbody: Shut the gate."}


def test_text_fields_narrow_also_nested_ones_and_never_give_readers(files):
    record = TICKET | {"readers": ["hr"]}
    found = files.read("a.jsonl", [record], text_fields=["fields.summary", "readers"])
    assert found.column("text") == {"OPS-9": "fields.summary: Light flickers"}


@pytest.mark.parametrize(
    "saved",
    [
        '{"hits": {"hits": [{"Part": "Seals"}, {"Part": "Hoses"}]}, "next": "abc"}',
        '{"Part": {"0": "Seals", "1": "Hoses"}}',
        '{"columns": ["Part"], "index": [0, 1], "data": [["Seals"], ["Hoses"]]}',
        '{"range": "A1:A3", "values": [["Part"], ["Seals"], ["Hoses"]]}',
        '{"Seals": {"Part": "Seals"}, "Hoses": {"Part": "Hoses"}}',
        '{\n "Part": "Seals"\n}\n{\n "Part": "Hoses"\n}',
    ],
)
def test_shapes_of_json(files, saved):
    assert sorted(files.read("a.json", saved).column("text").values()) == ["Part: Hoses", "Part: Seals"]
