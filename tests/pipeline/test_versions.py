"""Rollback, retention and gc, in the folder alone and with the servers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from urllib.parse import urlsplit

import pyarrow.parquet as pq
import pytest

from psirag_ops import ConflictError, Index, InputError, PsiragError, RefusedError
from psirag_ops.pipeline.maintain import collect_garbage, drop
from psirag_ops.pipeline.refresh import plan
from psirag_ops.pipeline.rollback import roll_back
from tests.support.corpus import psirag, sample_documents
from tests.support.scripted import Error

pytestmark = pytest.mark.usefixtures("arrow_checks")


@pytest.fixture(params=["folder", pytest.param("servers", marks=pytest.mark.services)])
def corpus(request, build):
    if request.param == "folder":
        return build(sample_documents(20))
    return build(
        sample_documents(20),
        **request.getfixturevalue("servers").settings(request.getfixturevalue("corpus_name")),
    )


def found(corpus, query, groups=()):
    """The version and the documents found, in whichever store the work folder says."""
    with Index.open(
        corpus.folder, **{key: corpus.defaults.get(key) for key in ("postgres", "opensearch")}
    ) as index:
        hits = index.search(query, mode="bm25", groups=groups)
    return hits.version, sorted(hit.document_id for hit in hits)


def files_with(folder, word):
    def text(path):
        return (
            repr(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()
        )

    return [path for path in folder.rglob("*") if path.is_file() and word.encode() in text(path)]


def test_rollback_restores_the_previous_version_and_holds_back_the_bad_one(corpus):
    corpus.refresh(sample_documents(20)[2:])
    assert found(corpus, "code1x") == (2, [])
    assert roll_back(corpus.settings()).version == 1
    assert found(corpus, "code1x") == (1, ["d1"])
    with pytest.raises(RefusedError, match="rolled back"):
        corpus.refresh()
    assert corpus.refresh(confirmed=True).version == 3
    assert found(corpus, "code1x") == (3, [])
    assert roll_back(corpus.settings()).version == 1
    assert corpus.refresh(sample_documents(21)).version == 4
    assert found(corpus, "code1x code20x") == (4, ["d1", "d20"])


def test_the_first_version_cannot_be_rolled_back(corpus):
    with pytest.raises(PsiragError, match="none to roll back to"):
        roll_back(corpus.settings())


def test_rollback_does_not_restore_revoked_access_even_of_a_deleted_document(corpus):
    documents = sample_documents(20)
    documents[1]["readers"] = ["hr"]
    corpus.refresh(documents[:-1])
    corpus.refresh(documents[2:-1])
    assert roll_back(corpus.settings()).version == 2
    done = roll_back(corpus.settings())
    assert (done.restored, done.version) == (1, 4)
    assert found(corpus, "code1x code19x") == (4, ["d19"])
    assert found(corpus, "code1x code19x", ["hr"]) == (4, ["d1", "d19"])
    with corpus.open() as index, index.view() as view:
        assert all("code1x" not in repr(node) and node.size < 20 for node in view.scan())
    collect_garbage(corpus.settings())
    assert corpus.refresh(documents).abstracted == 0


def test_after_gc_deleted_text_is_nowhere_and_nothing_live_is_lost(corpus):
    documents = sample_documents(20)
    secret = {"id": "secret", "title": "zanzibar", "text": "The pump valve is zanzibar.", "note": "zanzibar"}
    corpus.refresh([*documents, secret])
    corpus.refresh(documents)
    assert files_with(corpus.folder, "zanzibar")
    assert collect_garbage(corpus.settings()).removed_versions == [1, 2]
    assert files_with(corpus.folder, "zanzibar") == []
    with corpus.open() as index:
        assert [each.version for each in index.status().versions] == [3]
    documents[0]["team"] = "ops"
    report = corpus.refresh(documents)
    assert (report.published, report.embedded, report.abstracted) == (True, 0, 0)


def test_gc_keeps_an_unfinished_runs_work(build):
    corpus = build(sample_documents(20))
    corpus.write(sample_documents(40))
    plan(corpus.settings())
    collect_garbage(corpus.settings())
    report = corpus.refresh()
    assert report.embedded <= report.abstracted


def test_old_versions_and_their_cache_entries_expire(build):
    corpus, sizes = build(), []
    for seed in range(8):
        corpus.refresh(sample_documents(20, seed))
        sizes.append(sum(path.stat().st_size for path in corpus.folder.rglob("*") if path.is_file()))
    with corpus.open() as index:
        assert [each.version for each in index.status().versions] == [6, 7, 8]
    assert sizes[-1] < 1.1 * sizes[3]


def test_an_open_index_follows_and_an_open_view_survives(corpus, monkeypatch):
    monkeypatch.setattr("psirag_ops.store.server.publisher.ERASURE_WAIT", 0.1)
    on_servers = "postgres" in corpus.defaults
    with corpus.open() as index, index.view() as view:
        before = list(view.scan())
        corpus.refresh(sample_documents(20, seed=1))
        with pytest.raises(ConflictError, match="not erased yet") if on_servers else nullcontext():
            collect_garbage(corpus.settings())
        assert index.search("pump", mode="bm25").version == 2
        assert list(view.scan()) == before


def test_readers_never_fail_while_versions_come_and_go(build):
    corpus = build([record | {"round": 1} for record in sample_documents(20)])
    seen, done = [], threading.Event()

    def read():
        while not done.is_set():
            with corpus.open() as index:
                hits = index.search("followed", k=12, mode="bm25")
            assert [hit.metadata["round"] for hit in hits] == [hits.version] * 12
            seen.append(hits.version)
            done.wait(0.002)

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        try:
            for number in range(2, 6):
                corpus.refresh([record | {"round": number} for record in sample_documents(20)])
                collect_garbage(corpus.settings())
        finally:
            done.set()
        reading.result()
    assert seen == sorted(seen)
    assert len(set(seen)) > 2


@pytest.mark.services
def test_a_folder_moves_to_the_servers_without_new_work_and_keeps_no_copy(build, servers, corpus_name):
    corpus = build(sample_documents(20))
    corpus.defaults |= servers.settings(corpus_name)
    report = corpus.refresh()
    assert (report.published, report.embedded, report.abstracted) == (True, 0, 0)
    assert not (corpus.folder / "versions").exists()
    assert not corpus.refresh().published
    assert found(corpus, "code1x") == (2, ["d1"])


@pytest.mark.services
def test_a_run_without_the_servers_flags_reaches_them_or_is_refused(build, servers, corpus_name, monkeypatch):
    corpus = build(documents := sample_documents(20), **servers.settings(corpus_name))
    password = urlsplit(servers.postgres).password
    assert files_with(corpus.folder, password) == []
    documents[1]["readers"] = ["hr"]
    corpus.write(documents)
    with pytest.raises(PsiragError, match="PSIRAG_POSTGRES"):
        psirag("index", "--index", corpus.folder)
    monkeypatch.setenv("PSIRAG_POSTGRES", servers.postgres)
    assert psirag("index", "--index", corpus.folder)["version"] == 2
    monkeypatch.delenv("PSIRAG_POSTGRES")
    monkeypatch.setenv("PGPASSWORD", password)
    assert psirag("search", "code1x", "--mode", "bm25", "--index", corpus.folder)["hits"] == []
    assert found(corpus, "code1x", ["hr"]) == (2, ["d1"])
    with servers.corpus() as other, pytest.raises(RefusedError, match="psirag drop"):
        corpus.refresh(name=other)


@pytest.mark.services
def test_a_second_folder_takes_a_corpus_over_only_when_confirmed(build, servers, corpus_name):
    first = build(sample_documents(20), **servers.settings(corpus_name))
    second = build(**servers.settings(corpus_name))
    with pytest.raises(RefusedError, match="take it over and delete 20 of its 20"):
        second.refresh({f"other{number}": f"The harvest of {number}." for number in range(30)})
    with pytest.raises(InputError, match="--name"):
        collect_garbage(second.settings())
    assert found(first, "code1x") == (1, ["d1"])
    assert second.refresh(confirmed=True).deleted == 20
    with pytest.raises(PsiragError, match="none to roll back to"):
        roll_back(second.settings())
    with pytest.raises(RefusedError, match="another work folder"):
        first.refresh()


def test_drop_removes_a_corpus_once_confirmed(corpus):
    with pytest.raises(RefusedError, match="20 documents"):
        drop(corpus.settings())
    assert found(corpus, "code1x") == (1, ["d1"])
    drop(corpus.settings(), confirmed=True)
    assert list(corpus.folder.iterdir()) == []
    with pytest.raises(PsiragError, match=r"no (index|version)"):
        corpus.open()
    assert corpus.refresh().version == 1


def test_a_node_that_always_falls_back_makes_no_new_version(build, scripted, short_waits):
    server = scripted(lambda call: Error(400) if "code3x" in str(call.body) else None)
    corpus = build(sample_documents(30), llm=server.llm)
    assert corpus.report.fallbacks
    calls = len(server.calls)
    report = corpus.refresh()
    assert (report.version, report.published, bool(report.fallbacks)) == (1, False, True)
    assert len(server.calls) > calls
