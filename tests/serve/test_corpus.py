import json
import re

import pytest
from typer.testing import CliRunner

from psirag_ops.cli import app
from tests.support.corpus import sample_documents


def printed(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("mode", ["auto", "dense", "tree", "bm25", "hybrid", "collapsed"])
def test_search_answers_as_the_command_does(guarded, open_client, mode):
    reply = open_client.post("/search", json={"query": "valve code5x", "k": 3, "mode": mode}).json()
    assert len(reply["hits"]) == 3
    assert reply == printed("search", "valve code5x", "--index", guarded.folder, "-k", 3, "--mode", mode)


def test_context_answers_as_the_command_does(guarded, open_client):
    reply = open_client.post("/context", json={"question": "harvest", "max_tokens": 200}).json()
    assert 0 < reply["tokens"] <= 200
    assert reply == printed("context", "harvest", "--index", guarded.folder, "--max-tokens", 200)


def test_a_batch_keeps_the_order_of_its_queries(open_client):
    body = {"queries": ["code3x", "code1x", "code2x"], "k": 1, "mode": "bm25"}
    reply = open_client.post("/search/batch", json=body).json()
    assert [result["hits"][0]["document_id"] for result in reply["results"]] == ["d3", "d1", "d2"]


@pytest.mark.parametrize(
    "where",
    [
        {"year": {"gte": 2001, "lt": 2003}},
        {"year": [2001, "2002"]},
        ["year>2000", "year<=2002"],
        "year=2001|2002",
    ],
)
def test_each_way_to_write_a_filter(open_client, where):
    hits = open_client.post("/search", json={"query": "pump", "where": where}).json()["hits"]
    assert {hit["document_id"] for hit in hits} == {"d1", "d2"}


def test_a_node_gives_its_passage_and_the_path_to_it(guarded, serve):
    client = serve(guarded, ["hr"])
    hit = client.post("/search", json={"query": "code9x", "mode": "bm25"}).json()["hits"][0]
    node = client.get(f"/nodes/{hit['id']}").json()
    assert (node["text"], node["occurrences"][0]["document_id"]) == (hit["text"], "d9")
    assert node["path"][-1]["id"] == hit["id"]
    parent = {}
    for step in node["path"]:
        assert step in client.get("/nodes", params=parent).json()["nodes"]
        parent = {"parent": step["id"]}
    assert node["path"][0]["size"] == 60


def test_pages_of_nodes_make_up_the_whole(open_client):
    whole = open_client.get("/nodes").json()
    assert whole["total"] > 2
    pages = [
        open_client.get("/nodes", params={"offset": n, "limit": 2}) for n in range(0, whole["total"] + 2, 2)
    ]
    assert [node for page in pages for node in page.json()["nodes"]] == whole["nodes"]


def test_an_empty_index_is_served(build, serve, arrow_checks):
    client = serve(build([]))
    assert client.get("/healthz").status_code == 200
    assert client.get("/nodes").json()["nodes"] == []
    assert client.post("/search", json={"query": "pump"}).json()["hits"] == []


def test_it_follows_a_publish_and_a_rollback(build, serve, arrow_checks):
    corpus = build(sample_documents(8))
    client = serve(corpus)

    def found():
        reply = client.post("/search", json={"query": "code8x", "mode": "bm25"}).json()
        return reply["version"], [hit["document_id"] for hit in reply["hits"]]

    assert found() == (1, [])
    corpus.refresh(sample_documents(9))
    assert found() == (2, ["d8"])
    status = client.get("/status").json()
    assert (status["live"], status["versions"][-1]["changes"]["added"]) == (2, 1)
    assert "psirag_live_version 2.0" in client.get("/metrics").text
    printed("rollback", "--index", corpus.folder)
    assert found()[1] == []


def test_metric_labels_do_not_come_from_requests(guarded, serve):
    client = serve(guarded)
    for number in range(3):
        client.get(f"/nodes/unknown{number}")
        client.get(f"/unknown{number}")
    client.post("/search", json={"query": "pump"})
    counted = re.findall(
        r'psirag_requests_total\{route="(.*)",status="(\d+)"\} (\S+)', client.get("/metrics").text
    )
    assert sorted(counted) == [
        ("/nodes/{node_id}", "404", "3.0"),
        ("/search", "200", "1.0"),
        ("other", "404", "3.0"),
    ]


def test_no_page_loads_from_elsewhere(open_client):
    assert [open_client.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]
    assert open_client.get("/").headers["content-security-policy"].startswith("default-src 'none'")
    assert open_client.get("/explorer/..%2Fapp.py").status_code == 404
