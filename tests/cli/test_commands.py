"""The commands, as a user types them."""

import json
import os
import subprocess
import sys

import pytest

from psirag_ops.cas import CasValue
from psirag_ops.cli import main
from psirag_ops.folder import Folder
from tests.support.corpus import EXAMPLE_CORPUS, sample_documents


@pytest.fixture
def psirag(monkeypatch, capsys, arrow_checks):
    def run(*words, fails=False):
        monkeypatch.setattr(sys, "argv", ["psirag", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        captured = capsys.readouterr()
        assert bool(ended.value.code) == fails, captured.err
        if fails:
            return captured.err
        return json.loads(captured.out) if "--json" in words else captured.out

    return run


def test_the_life_of_an_index(psirag, build, tiny_encoder):
    corpus = build()
    corpus.write([*sample_documents(12), {"id": "blank", "text": " "}])
    at = ("--index", corpus.folder)
    source = (corpus.source, *at, "--embed-model", tiny_encoder)

    planned = psirag("plan", *source, "--json")
    assert (planned["added"], planned["changed"], planned["deleted"]) == (12, 0, 0)
    report = psirag("index", *source, "--json")
    assert (report["version"], report["documents"], report["chunks"]) == (1, 12, 12)
    assert report["abstracts"] == report["abstracted"] == planned["abstracts_to_write"]
    assert [set(each) for each in report["skipped"]] == [{"source", "reason"}]

    result = psirag("search", "code7x", *at, "--mode", "bm25", "--json")
    assert (result["version"], result["hits"][0]["document_id"], result["hits"][0]["layer"]) == (1, "d7", 0)
    assert "d7" in psirag("search", "code7x", *at)

    lines = [json.loads(line) for line in psirag("export", *at).splitlines()]
    assert {line["document_id"]: line["text"] for line in lines if line["layer"] == 0} == {
        record["id"]: record["text"] for record in sample_documents(12)
    }
    assert sorted(child for line in lines for child in line["children"]) == sorted(
        line["id"] for line in lines[:-1]
    )

    assert "Nothing changed" in psirag("index", *source)
    corpus.write(sample_documents(3))
    assert "would refuse" in psirag("plan", *source)
    assert "--yes" in psirag("index", *source, fails=True)
    assert "9 deleted" in psirag("index", *source, "--yes")
    assert "+0 ~0 -9" in psirag("status", *at)
    assert "Version 1 is live again" in psirag("rollback", *at)
    assert "Removed: 2" in psirag("gc", *at)
    assert psirag("status", *at, "--json")["documents"] == 12


def test_the_example_question_finds_both_documents(psirag, example_index):
    hits = psirag(
        "search", "Who founded the supplier of part X-200?", "--index", example_index, "-k", 3, "--json"
    )
    assert {"part/X-200", "suppliers/velmora-ceramics.md"} <= {hit["document_id"] for hit in hits["hits"]}
    for hit in hits["hits"]:
        if (path := EXAMPLE_CORPUS / hit["document_id"]).exists():
            assert path.read_text(encoding="utf-8")[hit["start"] : hit["end"]] == hit["text"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["search", "pump"], "--index"),
        (["search", "pump", "--index", "nowhere"], "there is no index in"),
        (["status", "--index", "file.txt"], "there is no index in"),
        (["gc", "--index", "nowhere"], "there is no index in"),
        (["index", "--index", "idx"], "SOURCE"),
        (["index", "nowhere", "--index", "idx"], "does not exist"),
        (["index", "file.txt", "--index", "file.txt"], "is a file"),
        (["index", "file.txt", "--index", "idx", "--builder", "oak"], "builder"),
        (["index", "file.txt", "--index", "idx", "--config", "no.toml"], "no.toml"),
    ],
)
def test_a_mistake_gets_its_cause(psirag, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file.txt").write_text("Some text.")
    assert message in psirag(*words, fails=True)


def test_an_index_from_a_later_release_is_refused(psirag, build):
    corpus = build(sample_documents(2))
    pointer = CasValue(Folder.at(corpus.folder / "live"))
    number, stored = pointer.read()
    pointer.swap(number, stored.replace(b'"format":2', b'"format":99'))
    assert "upgrade psirag-ops" in psirag("status", "--index", corpus.folder, fails=True)


def test_a_document_cannot_drive_the_terminal(psirag, build):
    corpus = build({"evil\x1b]0;x\x07": "pump \x1b[2J [bold red]markup[/] \x9b1m :smile:"})
    printed = psirag("search", "pump", "--index", corpus.folder, "--mode", "bm25")
    assert "[bold red]markup[/]" in printed
    assert ":smile:" in printed
    assert not set(printed) & set("\x1b\x07\x9b")


def test_keyword_search_loads_nothing_heavy(example_index):
    command = [sys.executable, "-X", "importtime", "-m", "psirag_ops", "search", "valve", "--mode", "bm25"]
    done = subprocess.run([*command, "--index", example_index], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "pandas", "scipy", "numba", "openai", "psirag_ops.pipeline"}


def test_the_version_and_the_manual_need_no_index(psirag):
    assert "psirag-ops 0." in psirag("--version")
    assert "# Settings" in psirag("docs", "settings")


def test_a_run_that_never_started_leaves_no_folder(psirag, tmp_path):
    psirag("index", tmp_path / "missing", "--index", tmp_path / "idx", fails=True)
    assert not (tmp_path / "idx").exists()


def test_a_terminal_that_is_not_utf8_gets_every_hit_and_each_title_once(build):
    corpus = build([{"id": "a", "title": "Zürich 東京", "text": "# Zürich 東京\n\nThe pump → the valve."}])
    command = [
        sys.executable,
        "-m",
        "psirag_ops",
        "search",
        "pump",
        "--mode",
        "bm25",
        "--index",
        corpus.folder,
    ]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}).decode("ascii")
    assert printed.count("Z?rich") == 1
    assert "The pump ? the valve." in printed
