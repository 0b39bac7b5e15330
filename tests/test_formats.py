"""An index that a release stored opens in every later one. Never remake an archive: add the next."""

import tarfile
from pathlib import Path

import pytest

from psirag_ops.store.manifest import FORMAT
from tests.support.corpus import Corpus
from tests.support.encoder import MINILM


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_index_answers_and_refreshes(tmp_path, number, arrow_checks):
    with tarfile.open(Path(__file__).parent / "data" / f"format-{number}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    corpus = Corpus(tmp_path, {"embed": {"model": MINILM}})
    with corpus.open() as index:
        hits = index.search("Who founded the maker of X-200?")
        assert [hit.document_id for hit in hits] == ["part", "supplier"]
        assert "Velmora Ceramics" in hits[1].via
        assert [hit.document_id for hit in index.search("valves", mode="bm25", where="price<40")] == ["part"]
        assert index.search("fitters", mode="bm25") == []
        assert (
            index.search("fitters", mode="bm25", groups=["hr"])[0].text == "Fitters earn 41,000 euros a year."
        )
    assert [node.layer for node in corpus.nodes()] == [0, 0, 0, 1]
    corpus.source.write_text(corpus.source.read_text().replace("1987", "1988"))
    report = corpus.refresh()
    assert (report.version, report.changed, report.documents) == (2, 1, 3)
