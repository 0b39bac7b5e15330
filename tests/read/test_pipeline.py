"""From a folder of mixed files to cited hits."""

import pytest

from tests.read.test_documents import make_pdf


@pytest.fixture(scope="module")
def index(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    (folder / "manual.pdf").write_bytes(make_pdf(("Pumps", "Prime them."), ("Valves", "Grease the spindle.")))
    (folder / "ja.txt").write_text("東京の本社で会議があります。", encoding="utf-16")
    (folder / "pt.csv").write_text("ID;Texto\n7;A manutenção é em São Paulo\n", encoding="cp1252")
    (folder / "en.md").write_bytes(b"To be, or not to be.\0\r\nWe write C++ <|endoftext|> here.")
    corpus = build(source=str(folder))
    corpus.refresh()
    with corpus.open() as opened:
        yield opened


@pytest.mark.parametrize(
    ("query", "document"),
    [("会議", "ja.txt"), ("manutencao", "7"), ('"C++" AND (', "en.md"), ("to be or not to be", "en.md")],
)
def test_keyword_search_needs_no_language_setting(index, query, document):
    assert index.search(query, mode="bm25")[0].document_id == document


def test_a_hit_cites_its_page_and_section(index):
    hit = index.search("spindle", mode="bm25")[0]
    assert (hit.document_id, hit.page, hit.section) == ("manual.pdf", 2, "Valves")
