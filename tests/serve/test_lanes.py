import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from psirag_ops import Index
from psirag_ops.store.connect import open_store
from tests.support.corpus import sample_documents
from tests.support.serving import until

QUERY = {"query": "pump"}


@pytest.fixture
def freezable(guarded, serve, monkeypatch):
    """`freezable(**limits)` gives a client, and an event that lets reads through while it is set."""
    thawed = threading.Event()
    thawed.set()

    def start(**limits):
        index = guarded.open(serve=limits)
        view = index.store.view
        monkeypatch.setattr(index.store, "view", lambda scope: thawed.wait() and view(scope))
        return serve(index), thawed

    yield start
    thawed.set()


def test_a_frozen_store_gives_503_by_the_deadline_and_then_recovers(freezable):
    client, thawed = freezable(timeout=0.3)
    thawed.clear()
    reply = client.post("/search", json=QUERY)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert "within 0.3 s" in reply.json()["detail"]
    assert client.get("/healthz").status_code == 503
    thawed.set()
    until(lambda: client.post("/search", json=QUERY).status_code == client.get("/healthz").status_code == 200)


def test_overload_is_shed_and_what_was_admitted_is_answered(freezable):
    client, thawed = freezable(max_pending=2, timeout=60)
    thawed.clear()
    with ThreadPoolExecutor(2) as callers:
        admitted = [callers.submit(client.post, "/search", json=QUERY) for _ in range(2)]
        until(lambda: 'psirag_pending{lane="reads"} 2.0' in client.get("/metrics").text)
        shed = client.post("/search", json=QUERY)
        thawed.set()
    assert (shed.status_code, "busy" in shed.text) == (503, True)
    assert [reply.result().status_code for reply in admitted] == [200, 200]
    assert client.post("/search", json=QUERY).status_code == 200


def test_it_starts_before_the_first_version_and_then_serves_it(build, serve, arrow_checks):
    corpus = build()
    client = serve(Index(open_store(corpus.settings()), corpus.settings()))
    health, search = client.get("/healthz"), client.post("/search", json=QUERY)
    assert (health.status_code, search.status_code) == (503, 503)
    assert "psirag index" in search.text
    assert str(corpus.folder) not in health.text
    assert "psirag_live_version NaN" in client.get("/metrics").text
    corpus.refresh(sample_documents(5))
    assert client.get("/healthz").json() == {"version": 1}
