"""What a publish writes, and what `retain` leaves."""

from dataclasses import replace

import numpy as np
import pytest

from psirag_ops.errors import PsiragError
from psirag_ops.store.scope import OPERATOR, Scope
from psirag_ops.store.server import ServerPublisher, migrate, pool
from tests.store.sample import NOW, Sample, assert_shows, chunks, ids, unit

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
    assert [written[name] for name in ("nodes", "bodies", "links", "vectors_1")] == [4 + 4, 4, 3, 4]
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

    Sample([*chunks(range(20)), *chunks(range(20, 24), "secret")]).publish(publisher, 1)
    abandoned = Sample(chunks(range(8), "secret"))
    publisher.stage(abandoned.manifest(2), abandoned.nodes)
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


@pytest.mark.parametrize("dimensions", [16, 4096])
def test_vector_search_goes_through_the_index(publisher, store, database, dimensions, monkeypatch):
    monkeypatch.setattr("psirag_ops.store.server.view.FEW", 0)
    sample = Sample(chunks(range(1200 if dimensions == 16 else 600)), dimensions).publish(publisher, 1)
    monkeypatch.setitem(pool._SETTINGS, "enable_sort", "off")  # as it would choose for a large table
    with store.view(OPERATOR) as view:
        for name in sample.visible(OPERATOR, "chunks")[:5]:
            assert ids(view, view.nearest(sample.vectors[name], 1).refs) == [name]
    store._pool.run(lambda connection: connection.execute("SELECT pg_stat_force_next_flush()"))
    scans = """SELECT sum(idx_scan) FROM pg_stat_user_indexes
        WHERE relid = 'vectors_1'::regclass AND indexrelname !~ 'pkey'"""
    assert database.execute(scans).fetchone()[0] == 5


@pytest.mark.parametrize("scan_limit", ["1", "20000"])
def test_a_scope_far_from_the_query_costs_no_recall(publisher, store, monkeypatch, scan_limit):
    monkeypatch.setattr("psirag_ops.store.server.view.FEW", 0)
    monkeypatch.setitem(pool._SETTINGS, "hnsw.max_scan_tuples", scan_limit)
    sample, scope, query = Sample(chunks(range(3000))), Scope.of(where="size>=1200"), unit("query", 16)
    hidden = np.isin(list(sample.rows), sample.visible(scope), invert=True)
    near = sample.nodes.vectors[hidden] + 3 * query
    sample.nodes.vectors[hidden] = near / np.linalg.norm(near, axis=1, keepdims=True)
    sample.publish(publisher, 1)
    cosines = sample.cosines(scope, query)
    with store.view(scope) as view:
        assert view.nearest(query, 10).scores == pytest.approx(sorted(cosines.values())[:-11:-1], abs=2e-3)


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
                publisher.switch(1, expected=1, refreshed=NOW)
    assert "later" in tables(database)
    with store.view(OPERATOR) as view:
        assert_shows(view, sample, OPERATOR)
    with pytest.raises(PsiragError, match="upgrade"), ServerPublisher(*servers, corpus_name):
        pass
    database.execute("DELETE FROM migrations WHERE number = 999")
