"""What a publish writes, and what `retain` leaves."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from psirag_ops.errors import ConflictError, PsiragError
from psirag_ops.store.scope import OPERATOR, Scope
from psirag_ops.store.server import ServerPublisher, ServerStore, migrate
from psirag_ops.store.server.codes import Codes, Quantiser
from tests.store.sample import Sample, assert_shows, chunks, ids, unit

pytestmark = pytest.mark.services


def tables(database):
    return [
        name
        for (name,) in database.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
    ]


def row_versions(database):
    """Postgres gives a row a new xmin whenever it is written."""
    return {
        name: set(database.execute(f"SELECT ctid::text, xmin::text FROM {name}")) for name in tables(database)
    }


def documents_indexed(search_index):
    return search_index("GET", "/_stats/indexing")["_all"]["primaries"]["indexing"]["index_total"]


def test_only_changed_nodes_are_written(publisher, database, search_index):
    first = Sample(chunks(range(400))).publish(publisher, 1)
    rows, indexed = row_versions(database), documents_indexed(search_index)
    second = Sample([*chunks(range(399)), *chunks([399], "edited")]).publish(publisher, 2)
    written = {name: len(now - rows[name]) for name, now in row_versions(database).items()}
    assert len(second.rows.keys() - first.rows.keys()) == 4
    expected = {"nodes": 4 + 4, "bodies": 4, "links": 3, "vectors_1": 4, "documents": 1 + 1}
    assert {name: written[name] for name in expected} == expected
    assert documents_indexed(search_index) - indexed == 4 + 4 + 1


def test_new_readers_and_a_return_to_old_text_write_no_vectors(publisher, database):
    first = Sample(chunks(range(40))).publish(publisher, 1)
    Sample(chunks(range(40), "edited")).publish(publisher, 2)
    rows = row_versions(database)
    first.publish(publisher, 3)
    assert row_versions(database)["bodies"] == rows["bodies"]
    Sample([replace(chunk, readers=["board"]) for chunk in chunks(range(40))]).publish(publisher, 4)
    assert row_versions(database)["vectors_1"] == rows["vectors_1"]


@pytest.mark.parametrize("dimensions", [16, 24])
def test_removed_text_is_in_no_row_or_document(publisher, store, database, search_index, dimensions, caplog):
    def everything():
        rows = [database.execute(f"SELECT t::text FROM {name} t").fetchall() for name in tables(database)]
        return str(rows), str(search_index("GET", "/_search?size=1000"))

    erased = [replace(chunk, metadata={"note": "secret"}) for chunk in chunks(range(20, 24), "secret")]
    Sample([*chunks(range(20)), *erased]).publish(publisher, 1)
    abandoned = Sample(chunks(range(8), "secret"))
    abandoned.stage(publisher, 2)
    with store.view(OPERATOR):
        kept = Sample(chunks(range(20)), dimensions).publish(publisher, 2)
        if dimensions == 16:
            publisher.retain([])
            assert "version 1 is still being read" in caplog.text
        assert all("secret" in text for text in everything())
    publisher.retain([])
    assert not any("secret" in text for text in everything())
    (vectors,) = [name for name in tables(database) if name.startswith("vectors_")]
    counts = [
        database.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in (vectors, "nodes", "links")
    ]
    assert counts == [len(kept.rows), len(kept.rows), 3 * 20]


def test_erasure_waits_for_a_query_and_fails_if_it_goes_on(publisher, store, database, monkeypatch):
    Sample(chunks(range(8), "secret")).publish(publisher, 1)
    with ThreadPoolExecutor(1) as thread:
        with store.view(OPERATOR):
            Sample(chunks(range(8))).publish(publisher, 2)
            with monkeypatch.context() as hurried:
                hurried.setattr("psirag_ops.store.server.publisher.ERASURE_WAIT", 0.1)
                with pytest.raises(ConflictError, match=r"version 1 is still being read.*not erased"):
                    publisher.retain([], erase=True)
            erasing = thread.submit(publisher.retain, [], erase=True)
        erasing.result()
    assert not database.execute("SELECT FROM bodies WHERE node::text ~ 'secret'").rowcount


def test_a_large_change_gets_a_new_table_with_the_vectors_that_stay(publisher, store, database, monkeypatch):
    monkeypatch.setattr("psirag_ops.store.server.vectors._REBUILD_ROWS", 0)
    monkeypatch.setattr("psirag_ops.store.server.codes._DRIFT", 1)
    first = Sample(chunks(range(40))).publish(publisher, 1)
    Sample(chunks(range(20, 60))).publish(publisher, 2)
    assert first.stage(publisher, 3).asked["nodes"] < len(first.rows)
    first.switch(publisher, 3, 2)
    publisher.retain([])
    assert [name for name in tables(database) if name.startswith("vectors_")] == ["vectors_3"]
    with store.view(OPERATOR) as view:
        assert_shows(view, first, OPERATOR)


def test_a_view_costs_one_round_trip(corpus_name, publisher, relays, servers):
    Sample(chunks(range(8))).publish(publisher, 1)
    with closing(ServerStore(relays["postgres"].url, servers.opensearch, corpus_name)) as store:
        for _ in range(2):  # the first round connects and prepares
            relays["postgres"].on_request = (requests := []).append
            for _ in range(50):
                with store.view(OPERATOR):
                    pass
    assert 50 <= len(requests) < 75


@pytest.mark.parametrize("dimensions", [100, 4096])
def test_a_shortlist_finds_the_nearest_of_vectors_that_are_far_from_centred(dimensions):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(3020, 20)) @ rng.normal(size=(20, dimensions)) + 10 * rng.normal(
        size=dimensions
    )
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    queries, vectors, quantiser = vectors[:20], vectors[20:], Quantiser.of(vectors[:500])
    codes = Codes(Quantiser.parse(quantiser.stored()), np.arange(3000), quantiser.encode(vectors))
    for among in (None, np.arange(3000) % 7 > 0, np.arange(3000) % 7 == 0):
        scores = np.where(True if among is None else among, queries @ vectors.T, -1)
        shortlists = [codes.shortlist(query, 100, among) for query in queries]
        assert {len(each) for each in shortlists} == {100}
        assert sum(map(sum, map(np.isin, np.argsort(-scores)[:, :10], shortlists))) >= 199


def test_a_scope_far_from_the_query_costs_no_recall(publisher, store, monkeypatch):
    monkeypatch.setattr("psirag_ops.store.server.codes._PART_BYTES", 10_000)
    sample, scope, query = Sample(chunks(range(1500))), Scope.of(where="size>=600"), unit("query", 16)
    for name in sample.rows.keys() - set(sample.visible(scope)):
        near = sample.vectors[name] + 3 * query
        sample.vectors[name] = near / np.linalg.norm(near)
    sample.publish(publisher, 1)
    cosines = sample.cosines(scope, query)
    with store.view(scope) as view:
        assert view.nearest(query, 10).scores == pytest.approx(sorted(cosines.values())[:-11:-1], abs=2e-3)


def test_vectors_that_have_drifted_get_new_codes(publisher, store, database):
    Sample(chunks(range(1))).publish(publisher, 1)
    grown = Sample(chunks(range(400))).publish(publisher, 2)
    assert database.execute("SELECT count(DISTINCT quantiser) FROM versions").fetchone() == (2,)
    with store.view(OPERATOR) as view:
        for name in grown.visible(OPERATOR, "chunks")[:5]:
            assert ids(view, view.nearest(grown.vectors[name], 1).refs) == [name]


def test_a_new_migration_is_applied_once_and_an_older_release_is_refused(
    servers, corpus_name, store, database, tmp_path, monkeypatch
):
    with ServerPublisher(*servers, corpus_name) as publisher:
        sample = Sample(chunks(range(8))).publish(publisher, 1)
    for path in migrate.MIGRATIONS.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    (tmp_path / "999_later.sql").write_text("CREATE TABLE later ();")
    with monkeypatch.context() as later_release:
        later_release.setattr(migrate, "MIGRATIONS", tmp_path)
        for _ in range(2):
            with ServerPublisher(*servers, corpus_name) as publisher:
                sample.switch(publisher, 1, 1)
    assert "later" in tables(database)
    with store.view(OPERATOR) as view:
        assert_shows(view, sample, OPERATOR)
    with pytest.raises(PsiragError, match="upgrade"), ServerPublisher(*servers, corpus_name):
        pass
    database.execute("DELETE FROM migrations WHERE number = 999")
