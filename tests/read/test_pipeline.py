"""Reading, as the rest of the pipeline sees it."""

import pytest

from psirag_ops.pipeline.rollback import roll_back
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


def test_a_line_that_breaks_after_a_rollback_does_not_restore_revoked_access(build, arrow_checks):
    other, pay = {"id": "other", "text": "Lunch is at noon."}, {"id": "pay", "text": "Salaries are rising."}
    corpus = build([pay, other])
    corpus.refresh([pay | {"readers": ["hr"]}, other])
    roll_back(corpus.settings())
    corpus.source.write_text('garbage\n{"id": "other", "text": "Lunch is at one."}\n')
    corpus.refresh()
    with corpus.open() as index:
        assert not index.search("salaries", mode="bm25")
        assert index.search("salaries", mode="bm25", groups=["hr"])[0].document_id == "pay"


@pytest.mark.parametrize("paragraphs", [1, 80])
def test_a_change_of_front_matter_readers_embeds_nothing(build, tmp_path, arrow_checks, paragraphs):
    (folder := tmp_path / "pages").mkdir()
    body = "\n\n".join(f"Grade {number} earns more this year." for number in range(paragraphs))
    corpus = build(source=str(folder))
    for readers, is_first in (("[payroll, board]", True), ("[payroll]", False)):
        (folder / "pay.md").write_text(written := f"---\nyear: 2025\nreaders: {readers}\n---\n{body}")
        assert bool(corpus.refresh().embedded) == is_first
    with corpus.open() as index:
        assert not index.search("payroll", mode="bm25", groups=["payroll"])
        assert not index.search("grade", mode="bm25", groups=["board"])
        hit = index.search(f"grade {paragraphs - 1}", mode="bm25", groups=["payroll"])[0]
        assert written[: hit.end].endswith(hit.text[-20:])
