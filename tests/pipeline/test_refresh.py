"""A refresh pays for what changed, and for nothing else."""

import os
import random
import shutil

import pytest

from psirag_ops.embed import describe
from psirag_ops.pipeline.refresh import plan
from psirag_ops.work import vectors
from tests.support.corpus import sample_documents

pytestmark = pytest.mark.usefixtures("arrow_checks")


def found(corpus, query, **options):
    with corpus.open() as index:
        hits = index.search(query, mode="bm25", **options)
    return [place.document_id for hit in hits for place in (hit, *hit.places)]


@pytest.fixture
def folder_corpus(build):
    corpus = build()
    corpus.defaults["source"] = str(folder := corpus.root / "docs")
    folder.mkdir()
    for record in sample_documents(12):
        (folder / f"{record['id']}.txt").write_text(record["text"])
    corpus.refresh()
    return corpus, folder


@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_tiny_corpora_give_a_valid_index(build, count):
    corpus = build(sample_documents(count))
    assert (corpus.report.chunks, corpus.report.abstracts) == (count, int(count > 1))
    with corpus.open() as index:
        for mode in ("auto", "dense", "tree", "hybrid"):
            assert len(index.search("pump valve", mode=mode)) == count
        assert len(index.search("pump valve", mode="collapsed")) == count + int(count > 1)
        assert len(index.search("code0x", mode="bm25")) == min(count, 1)


def test_two_thousand_identical_documents_are_one_leaf_and_stay_documents(build):
    corpus = build({f"copy{number}": "The same words." for number in range(2000)})
    assert (corpus.report.documents, corpus.report.chunks, corpus.report.embedded) == (2000, 2000, 1)
    assert len(set(found(corpus, "words", k=50))) == 21


def test_input_order_changes_nothing(build):
    documents = sample_documents(40)
    corpus = build(documents)
    nodes = corpus.nodes()
    random.Random(1).shuffle(documents)
    assert not corpus.refresh(documents).published
    assert build(documents).nodes() == nodes


def test_an_unchanged_run_loads_no_model_and_counts_as_a_good_refresh(build, monkeypatch):
    corpus = build(sample_documents(10))
    monkeypatch.delattr(vectors, "document_encoder")
    monkeypatch.delattr(describe, "load_model")
    with corpus.open() as index:
        before = index.status()
        report = corpus.refresh()
        after = index.status()
    assert (report.published, report.version, report.embedded, report.abstracted) == (False, 1, 0, 0)
    assert after.versions == before.versions
    assert after.refreshed > before.refreshed


def test_adding_editing_and_deleting(build):
    documents = sample_documents(200)
    corpus = build(documents)
    documents[3]["text"] = "The pump valve now has newword in it."
    documents[7] = {"id": "extra", "text": "An orchard with apple trees and otherword."}
    corpus.write(documents)
    planned = plan(corpus.settings())
    assert found(corpus, "newword") == []
    report = corpus.refresh()
    assert (report.added, report.changed, report.deleted) == (planned.added, planned.changed, planned.deleted)
    assert (report.added, report.changed, report.deleted) == (1, 1, 1)
    assert 0 < report.abstracted == planned.abstracts_to_write < report.abstracts / 2
    assert report.reused == pytest.approx(1 - report.abstracted / report.abstracts)
    assert [found(corpus, word) for word in ("newword", "otherword", "code7x")] == [["d3"], ["extra"], []]
    assert not any("code7x" in repr(node) or "code3x" in repr(node) for node in corpus.nodes())


def test_a_rename_or_a_copy_costs_nothing(folder_corpus):
    corpus, folder = folder_corpus
    (folder / "moved").mkdir()
    for path in list(folder.glob("*.txt")):
        path.rename(folder / "moved" / path.name)
    shutil.copy(folder / "moved" / "d1.txt", folder / "copy.txt")
    report = corpus.refresh()
    assert (report.documents, report.embedded, report.abstracted) == (13, 0, 0)
    assert found(corpus, "code1x") == ["copy.txt", "moved/d1.txt"]


def test_an_edit_that_keeps_size_and_time_is_seen(folder_corpus):
    corpus, folder = folder_corpus
    path = folder / "d2.txt"
    before = path.stat()
    path.write_text(path.read_text().replace("code2x", "cafe2x"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert corpus.refresh().changed == 1
    assert found(corpus, "cafe2x") == ["d2.txt"]


def test_metadata_and_readers_change_without_a_model(build):
    documents = sample_documents(10)
    corpus = build(documents)
    documents[1] |= {"team": "ops"}
    documents[2] |= {"readers": ["hr"]}
    report = corpus.refresh(documents)
    assert (report.changed, report.embedded, report.abstracted) == (2, 0, 0)
    assert found(corpus, "code1x code3x", where="team=ops") == ["d1"]
    assert (found(corpus, "code2x"), found(corpus, "code2x", groups=["hr"])) == ([], ["d2"])
    documents[2]["readers"] = []
    assert corpus.refresh(documents).changed == 1
    assert found(corpus, "code2x", groups=["hr"]) == []


def test_a_changed_setting_redoes_what_depends_on_it(build, scripted, tiny_encoder):
    server = scripted()
    long = {"id": "long", "text": " ".join(record["text"] for record in sample_documents(6, seed=5))}
    corpus = build([*sample_documents(30), long], llm=server.llm)
    first = corpus.report

    prompted = corpus.refresh(llm=server.llm | {"instructions": "Keep part numbers."})
    assert prompted.abstracted == first.abstracts
    assert prompted.embedded <= first.abstracts

    queried = corpus.refresh(embed={"model": tiny_encoder, "query_prompt": "find: "})
    assert (queried.published, queried.embedded, queried.abstracted) == (True, 0, 0)

    smaller = corpus.refresh(chunk={"max_tokens": 48})
    assert smaller.chunks > first.chunks
    assert smaller.embedded <= smaller.chunks - 30 + smaller.abstracted

    other = corpus.refresh(embed={"model": tiny_encoder, "document_prompt": "passage: "})
    assert other.embedded >= other.chunks


def test_the_report_gives_the_tokens_that_the_server_counted(build, scripted):
    server = scripted()
    report = build(sample_documents(30), llm=server.llm).report
    assert (report.writer, report.abstracted) == ("scripted", len(server.calls))
    assert (report.prompt_tokens, report.completion_tokens) == (
        server.prompt_tokens,
        server.completion_tokens,
    )


def test_a_plan_calls_no_model_and_publishes_nothing(build, scripted):
    server = scripted()
    corpus = build(llm=server.llm)
    corpus.write(sample_documents(30))
    planned = plan(corpus.settings())
    assert server.calls == []
    assert not (corpus.folder / "live").exists()
    assert planned.abstracts_to_write == corpus.refresh().abstracted
    assert plan(corpus.settings()).abstracts_to_write == 0


def test_partitions_get_trees_of_their_own(build):
    documents = [record | {"Team": "ab"[number % 2]} for number, record in enumerate(sample_documents(20))]
    corpus = build(documents, partition_by="team")
    with corpus.open() as index:
        for team in "ab":
            with index.view(where={"team": team}) as view:
                assert max(node.size for node in view.scan()) == 10
    assert max(node.size for node in corpus.nodes()) == 10
