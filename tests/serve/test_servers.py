"""The same API over Postgres and OpenSearch."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.serving import SECRET, guarded_documents, two_rounds, until

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def published(build, servers):
    with servers.corpus() as name:
        yield build(guarded_documents(), **servers.settings(name))


def test_both_stores_give_the_same_tree_and_hits(published, serve, build):
    clients = serve(published), serve(build(guarded_documents()))
    tops = clients[0].get("/nodes").json()["nodes"]
    for path in [
        "/nodes",
        "/healthz",
        "/nodes/unknown",
        f"/nodes/{tops[0]['id']}",
        f"/nodes?parent={tops[0]['id']}",
    ]:
        on_servers, in_folder = (client.get(path).text for client in clients)
        assert on_servers == in_folder
        assert SECRET not in on_servers
    hits = clients[0].post("/search", json={"query": "code9x", "k": 1, "mode": "bm25"}).json()["hits"]
    assert [hit["document_id"] for hit in hits] == ["d9"]


def test_waiting_questions_do_not_use_up_the_connections(published, serve, scripted):
    released = threading.Event()
    model = scripted(lambda call: released.wait() and two_rounds(call))
    client = serve(published, llm=model.llm)
    with ThreadPoolExecutor(16) as callers:
        try:
            asked = [callers.submit(client.post, "/ask", json={"question": "pump"}) for _ in range(16)]
            until(lambda: len(model.calls) == 16)
            assert client.post("/search", json={"query": "pump"}).status_code == 200
        finally:
            released.set()
    assert {reply.result().status_code for reply in asked} == {200}
