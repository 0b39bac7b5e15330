import json
import socket

import pytest

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/search", {}, "query: Field required"),
        ("/search", [], "body: "),
        ("/search", {"query": ""}, "query: "),
        ("/search", {"query": " \n"}, "the query is empty"),
        ("/search", {"query": "a\0b"}, "query: holds a NUL"),
        ("/search", {"query": "a" * 100_001}, "at most 100000 characters"),
        ("/search", {"query": "a", "k": 0}, "k: "),
        ("/search", {"query": "a", "k": True}, "k: "),
        ("/search", {"query": "a", "k": 1001}, "less than or equal to 1000"),
        ("/search", {"query": "a", "k": 10**30}, "k: "),
        ("/search", {"query": "a", "mode": "best"}, "'hybrid'"),
        ("/search", {"query": "a", "reranker": "some/model"}, "reranker: unknown field"),
        ("/search", {"query": "a", "where": "year"}, "cannot read the filter"),
        ("/search", {"query": "a", "where": 3}, "where: write it like"),
        ("/search", {"query": "a", "where": {"year": {"near": 3}}}, "takes the keys"),
        ("/search", {"query": "a", "where": {"year": [[1]]}}, "'year' takes a value"),
        ("/search", {"query": "a", "where": {"year": None}}, "'year' takes a value"),
        ("/search", {"query": "a", "where": {"team": "a\0"}}, "NUL"),
        ("/search", {"query": "a", "where": ["a=b"] * 65}, "more than 64 conditions"),
        ("/search", {"query": "a", "where": {"n": list(range(10_001))}}, "more than 10,000 values"),
        ("/search/batch", {"queries": []}, "queries: "),
        ("/search/batch", {"queries": ["a"] * 101}, "at most 100 items"),
        ("/search/batch", {"queries": ["a"] * 11, "k": 1000}, "split the batch"),
        ("/context", {"question": "a", "max_tokens": 10**9}, "max_tokens: "),
        ("/ask", {"query": "a"}, "question: Field required"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_told_the_cause(open_client, path, body, cause):
    reply = open_client.post(path, json=body)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
    assert len(reply.content) < 500


@pytest.mark.parametrize(
    "content",
    [
        b'{"query": "a"',
        b'{"query": "\\ud800"}',
        b'{"query": "\xff"}',
        b'{"query": "a", "k": NaN}',
        b'{"query": "a", "where": {"year": 1e999}}',
        b'{"query": "a", "where": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    ],
    ids=lambda content: repr(content[:36]),
)
def test_what_is_not_strict_json_is_refused(open_client, content):
    reply = open_client.post("/search", content=content, headers=JSON)
    assert reply.status_code == 400
    assert "not valid JSON" in reply.json()["detail"]


def test_nesting_that_the_parser_allows_is_refused_too(open_client):
    content = '{"query": "a", "where": ' + '{"a":' * 1000 + "1" + "}" * 1001
    assert open_client.post("/search", content=content, headers=JSON).status_code == 422


@pytest.mark.parametrize("path", ["/nodes/%00", "/nodes?parent=%00", "/nodes?limit=1001", "/nodes?offset=-1"])
def test_bad_parameters_are_refused(open_client, path):
    assert open_client.get(path).status_code == 422


@pytest.mark.parametrize(
    "query", ['"C++" AND (x OR', "the of and", "'; DROP TABLE nodes; --", "泵 🔧", "pump " * 5000]
)
def test_odd_queries_are_searched(open_client, query):
    assert len(open_client.post("/search", json={"query": query}).json()["hits"]) == 5


def test_a_form_is_told_to_send_json(open_client):
    reply = open_client.post("/search", data={"query": "a"})
    assert (reply.status_code, "Content-Type: application/json" in reply.text) == (415, True)


@pytest.mark.parametrize("chunked", [False, True])
def test_the_size_of_a_body_is_limited(open_client, chunked):
    def post(size):
        content = json.dumps({"query": "pump"}).encode().ljust(size)
        return open_client.post("/search", content=iter([content]) if chunked else content, headers=JSON)

    assert post(1 << 20).status_code == 200
    refused = post((1 << 20) + 1)
    assert (refused.status_code, "1,048,576 bytes" in refused.text) == (413, True)


def test_a_body_that_never_comes_is_given_up_on(guarded, serve):
    url = serve(guarded, serve={"timeout": 0.1}).base_url
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        head = (
            "POST /search HTTP/1.1",
            "Host: localhost",
            "Content-Type: application/json",
            "Content-Length: 9",
        )
        connection.sendall("\r\n".join([*head, "", "{"]).encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 408")
