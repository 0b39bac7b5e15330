import pytest
from hypothesis import given
from hypothesis import strategies as st

from psirag_ops.text.links import (
    beginning_key,
    document_keys,
    document_names,
    document_terms,
    subject_key,
    text_keys,
)
from psirag_ops.text.names import Form, mentions, openings, phrases, plain


def found(text, form):
    return {text[name.start : name.end] for name in mentions(text).values() if name.form == form}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("We met Ana Silva's team in São Paulo.", {"Ana Silva", "São Paulo"}),
        ("The Bank of England said no.", {"Bank of England", "Bank", "England"}),
        ("by J. R. R. Tolkien. Then Declan O'Brien", {"J. R. R. Tolkien", "Declan O'Brien"}),
        ("встретил Ивана Петрова вчера", {"Ивана Петрова"}),
        ("他读了《红楼梦》，在Google工作", {"红楼梦", "Google"}),
        ("It was here. When? I forget.", set()),
    ],
)
def test_names_are_found_by_their_shape(text, names):
    assert found(text, Form.NAME) == names


@pytest.mark.parametrize(
    "code",
    ["OPS-1423", "x200", "#4521", "4471-223-09", "8823140", "run_book", "relatório.md", "a@b.org", "@priya"],
)
def test_codes(code):
    assert found(f"see ({code}), or {code}.", Form.CODE) == {code}


@pytest.mark.parametrize(
    "word", ["1999", "2024-03-01", "3.14", "10km", "16-bit", "21st", "mid-1990s", "e.g."]
)
def test_numbers_and_dates_are_not_codes(word):
    assert not found(f"in {word} we", Form.CODE)


def test_spellings_of_one_name_are_one_name():
    assert plain("X-200") == plain("x 200") == plain("Ｘ200")
    assert plain("God'S Gift , Café") == plain("god’s gift, cafe")


def test_a_long_name_meets_its_short_forms():
    assert "anasilva" in mentions("ask Director Ana Silva").keys() & mentions("Ana M. Silva wrote").keys()


def test_a_markdown_link_names_the_file_and_its_folder():
    text = "see [this](../ops/run%20book.md#start)"
    linked = mentions(text).keys() | phrases(text, cased=True).keys()
    assert linked & document_names("ops/run book.md", "", "ops/run book.md").keys() == {
        "runbook",
        "runbookmd",
        "opsrunbookmd",
    }


def test_a_record_is_not_named_after_the_file_that_holds_it():
    assert set(document_names("T-1", "Brand (play)", "all.jsonl")) == {"t1", "brand", "brandplay"}


@pytest.mark.parametrize("separator", ["\n", ". ", ": ", " - ", " "])
def test_a_title_in_the_text_is_an_opening(separator):
    assert "andysummers" in openings(f"Andy Summers{separator}Andrew James Summers is a guitarist.")


def test_headings_and_paragraphs_open_but_later_sentences_do_not():
    text = "Manual > Cold start\nTurn it on.\n\nAna Silva checks it. Omar Lund signs.\n\nHowever, wait."
    assert {"manual", "coldstart", "anasilva"} <= openings(text).keys()
    assert not {"omarlund", "however"} & openings(text).keys()


def test_phrases_cover_titles_that_are_not_runs_of_capitals():
    assert "interviewwithahitman" in phrases("He made Interview with a Hitman in 2012.", cased=True)
    assert "theheartofdoreon" in phrases("who made the heart of doreon", cased=False)
    assert "北京大学" in phrases("他在北京大学读书", cased=True)


def test_only_a_first_chunk_holds_the_beginning():
    first, later = (set(document_keys("d1", "Pumps", "all.jsonl", flag)) for flag in (True, False))
    assert subject_key("pumps") in later
    assert first - later == {beginning_key("pumps"), beginning_key("d1")}


@given(st.text() | st.text("Aa1 .-_/@#'\n《》ßİ北%"))
def test_any_text_gives_keys_that_fit_and_spans_inside_it(text):
    assert all(0 <= key < 2**63 for key in text_keys(text) + document_keys(text, text, text))
    for name in [*mentions(text).values(), *phrases(text, cased=True).values()]:
        assert 0 <= name.start < name.end <= len(text)


@pytest.mark.parametrize(
    "link", ["[x](../people/leave)", "https://wiki.example/people/leave/?a=1.", "[x](/leave/index.html#top)"]
)
@pytest.mark.parametrize("file", ["people/leave.md", "leave/README.md"])
def test_a_hyperlink_reaches_a_page_however_the_site_serves_it(link, file):
    assert "leave" in mentions(f"see {link}").keys() & document_names(file, "", file).keys()


def test_a_file_is_found_by_the_words_of_its_path_and_a_record_is_not():
    file = "Suppliers/2025_QuillonFoods_agreement.txt"
    assert {"supplier", "2025", "quillon", "agreement"} <= set(document_terms(file, file))
    assert "txt" not in document_terms(file, file)
    assert document_terms("T-1", "all.jsonl") == []
