"""An index that a release stored opens in every later one. Never remake an archive: add the next."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from psirag_ops import RefusedError
from tests.support.company import Company
from tests.support.corpus import Corpus, psirag
from tests.support.encoder import MINILM

pytestmark = pytest.mark.usefixtures("arrow_checks")


def unpack(name, folder):
    with tarfile.open(Path(__file__).parent / "data" / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def test_format_1_answers_and_refreshes(tmp_path):
    unpack("format-1", tmp_path)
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


@pytest.fixture
def configured(tmp_path):
    """Two versions of format 1, built with a readers pattern for `hr/`, and without `drafts/`."""
    unpack("format-1-configured", tmp_path)
    return Company(tmp_path, MINILM)


def test_format_1_migrates_with_no_model_and_can_be_rolled_back_to(configured, monkeypatch):
    monkeypatch.setenv("PSIRAG_REFRESH_KEEP_VERSIONS", "4")
    report = configured.refresh()
    assert [report[key] for key in ("version", "changed", "embedded")] == [3, 0, 0]
    assert [each["format"] for each in configured.run("status")["versions"]] == [1, 1, 2]
    assert not configured.run("index")["published"]
    assert configured.run("rollback")["version"] == 2
    configured.move("public/a.txt", "hr/a.txt")
    configured.run("index")
    for _ in range(2):
        configured.run("rollback")
    assert (configured.words(), configured.words("hr")) == ({"zqb"}, {"zqa", "zqb", "zqsalary"})


@pytest.mark.parametrize(
    ("variables", "sign"), [({}, "readers patterns"), ({"hr/**": ["hr"]}, "drafts/merger")]
)
def test_format_1_is_not_refreshed_without_the_settings_that_built_it(
    configured, monkeypatch, variables, sign
):
    monkeypatch.setenv("PSIRAG_READ_READERS", json.dumps(variables))
    with pytest.raises(RefusedError, match=f"{sign}.*--config"):
        configured.run("index", configured.docs)
    assert configured.words() == {"zqa", "zqc"}


def test_format_1_that_had_no_settings_file_needs_none(tmp_path):
    unpack("format-1", tmp_path)
    report = psirag("index", tmp_path / "source.jsonl", "--index", tmp_path / "index")
    assert (report["encoder"], report["embedded"]) == (MINILM, 0)


def test_format_1_keeps_the_abstracts_that_a_model_wrote(tmp_path, scripted):
    unpack("format-1-model", tmp_path)
    server = scripted()
    corpus = Corpus(tmp_path, {"embed": {"model": MINILM}, "llm": server.llm})
    before = {node.id: node.text for node in corpus.nodes()}
    report = corpus.refresh()
    assert (report.version, report.embedded, report.abstracted, server.calls) == (2, 0, 0, [])
    assert {node.id: node.text for node in corpus.nodes()} == before


def test_format_1_with_a_cut_pointer_and_a_flipped_chunk_is_repaired(configured):
    for path in configured.index.glob("live/*"):
        path.write_bytes(path.read_bytes()[:40])
    for path in configured.index.glob("cache/chunks-*/*"):
        path.write_bytes(path.read_bytes().replace(b"pump", b"dump"))
    assert len(configured.refresh()["repaired"]) == 2
    assert configured.versions() == [1, 2, 3]
    assert "pump" in configured.run("search", "zqa", "--mode", "bm25")["hits"][0]["text"]


def test_format_1_that_lost_its_runs_keeps_its_readers(configured):
    shutil.rmtree(configured.index / "runs")
    configured.configure({}, 'read.exclude = ["drafts"]')
    configured.refresh()
    assert (configured.words(), configured.words("hr")) == ({"zqa", "zqc"}, {"zqa", "zqc", "zqsalary"})
