import pytest

from psirag_ops.store.scope import OPERATOR, Scope
from psirag_ops.store.server import sketch
from psirag_ops.store.server.view import ServerView
from tests.store.sample import Sample, chunks, ids, unit

pytestmark = pytest.mark.services

WIDTH = 128


@pytest.fixture(autouse=True)
def always_sieved(monkeypatch):
    monkeypatch.setattr(sketch, "_LEAST_NODES", 0)
    monkeypatch.setattr(sketch, "_PART_BYTES", 10_000)
    monkeypatch.setattr(ServerView, "_few", lambda *_: None)


def test_the_sieve_finds_the_nearest_in_scope(publisher, store, monkeypatch):
    monkeypatch.setattr("psirag_ops.store.signs._FIRST_ROWS", 0)
    monkeypatch.delattr(ServerView, "_through_index")
    sample = Sample(chunks(range(2000)), WIDTH).publish(publisher, 1)
    for scope in OPERATOR, Scope(), Scope.of(["hr"], "team=t1"), Scope.of(where="mark=7"):
        with store.view(scope) as view:
            for kind in ("chunks", "abstracts"):
                cosines = sample.cosines(scope, query := unit(kind, WIDTH), kind)
                found = view.nearest(query, 5, kind=kind)
                assert found.scores == pytest.approx(sorted(cosines.values())[:-6:-1], abs=2e-3)
                assert found.scores == pytest.approx([cosines[n] for n in ids(view, found.refs)], abs=2e-3)


def test_the_index_takes_over_where_the_sieve_would_pass_too_much(publisher, store, monkeypatch):
    monkeypatch.setattr("psirag_ops.store.server.view._MOST_SIEVED", 10)
    sample = Sample(chunks(range(300)), WIDTH).publish(publisher, 1)
    wanted = sample.visible(OPERATOR, "chunks")[3]
    with store.view(OPERATOR) as view:
        assert ids(view, view.nearest(sample.vectors[wanted], 1).refs) == [wanted]


def test_each_version_has_its_own_signs_and_takes_them_along(publisher, store, database):
    for version, edition in enumerate(("first", "second"), 1):
        sample = Sample(chunks(range(100), edition), WIDTH).publish(publisher, version)
        wanted = sample.visible(OPERATOR, "chunks")[0]
        with store.view(OPERATOR) as view:
            assert ids(view, view.nearest(sample.vectors[wanted], 1).refs) == [wanted]
    publisher.retain([])
    assert database.execute("SELECT DISTINCT step FROM signs").fetchall() == [(2,)]
