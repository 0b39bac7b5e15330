import json

import pytest
from typer.testing import CliRunner

from psirag_ops.cli import app
from psirag_ops.errors import InputError
from psirag_ops.settings.load import load_settings
from tests.support.serving import KEYS, PUBLIC_KEY, SECRET, STAFF_KEY, bearer

QUERY = {"query": SECRET, "mode": "bm25"}


def crawl(client, headers=None, parent=None):
    """Every node that browsing reaches, by id, with all that the server says of it."""
    found = {}
    for node in client.get("/nodes", params=parent and {"parent": parent}, headers=headers).json()["nodes"]:
        found[node["id"]] = client.get(f"/nodes/{node['id']}", headers=headers).json()
        found |= crawl(client, headers, node["id"])
    return found


def test_a_key_reads_as_its_groups_and_a_request_can_only_narrow_them(keyed_client):
    def search(key, **more):
        return keyed_client.post("/search", json=QUERY | more, headers=bearer(key))

    assert len(search(STAFF_KEY).json()["hits"]) == 5
    assert len(search(STAFF_KEY, groups=["hr"]).json()["hits"]) == 5
    assert search(STAFF_KEY, groups=["legal"]).json()["hits"] == []
    assert search(STAFF_KEY, groups=[]).json()["hits"] == []
    assert search(PUBLIC_KEY).json()["hits"] == []
    assert search(PUBLIC_KEY, groups=["hr"]).status_code == 403


def test_without_keys_callers_have_the_operators_groups(guarded, open_client, serve):
    assert open_client.post("/search", json=QUERY).json()["hits"] == []
    assert open_client.post("/search", json=QUERY | {"groups": ["hr"]}).status_code == 403
    assert len(serve(guarded, ["hr"]).post("/search", json=QUERY).json()["hits"]) == 5


@pytest.mark.parametrize(
    "header", [b"", b"Bearer", b"Bearer \xff", f"Bearer {STAFF_KEY[:-1]}", f"Basic {STAFF_KEY}"]
)
def test_every_route_but_health_needs_a_key(keyed_client, header):
    paths = keyed_client.get("/openapi.json").json()["paths"]
    headers = {"Authorization": header} if header else {}
    statuses = {
        path: keyed_client.request(method, path, headers=headers).status_code
        for path, methods in paths.items()
        for method in methods
    }
    assert statuses == dict.fromkeys(paths, 401) | {"/healthz": 200}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "[oops"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:10"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_without_keys_other_sites_are_refused(open_client, headers, status):
    assert open_client.post("/search", json=QUERY, headers=headers).status_code == status
    assert open_client.get("/nodes", headers=headers).status_code == status


def test_with_a_key_any_host_name_will_do(keyed_client):
    assert (
        keyed_client.get("/status", headers={"Host": "rag.example"} | bearer(PUBLIC_KEY)).status_code == 200
    )


def test_browsing_reaches_all_that_is_in_scope_and_nothing_else(guarded, keyed_client):
    nodes = {node.id: node for node in guarded.nodes()}

    def hidden(node):
        return any(hidden(nodes[child]) for child in node.children) if node.layer else SECRET in node.text

    secrets = {name for name, node in nodes.items() if hidden(node)}
    assert crawl(keyed_client, bearer(STAFF_KEY)).keys() == nodes.keys()
    seen = crawl(keyed_client, bearer(PUBLIC_KEY))
    assert seen.keys() == nodes.keys() - secrets
    assert any(nodes[name].layer for name in seen)
    said = json.dumps(seen)
    assert [word for word in (SECRET, *secrets) if word in said] == []


@pytest.mark.parametrize("path", ["/nodes/{}", "/nodes?parent={}"])
def test_a_hidden_node_is_answered_like_an_unknown_one(guarded, open_client, path):
    nodes = guarded.nodes()
    chunk = next(node for node in nodes if SECRET in node.text)
    unknown = open_client.get(path.format("0" * 32))
    assert unknown.status_code == 404
    for node in (chunk, nodes[-1]):
        reply = open_client.get(path.format(node.id))
        assert (reply.status_code, reply.text) == (404, unknown.text)


def test_contexts_and_batches_are_scoped(keyed_client):
    for path, body in {"/context": {"question": SECRET}, "/search/batch": {"queries": [SECRET]}}.items():
        assert SECRET in keyed_client.post(path, json=body, headers=bearer(STAFF_KEY)).text
        assert SECRET not in keyed_client.post(path, json=body, headers=bearer(PUBLIC_KEY)).text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "rag.example"])
def test_other_addresses_need_keys(guarded, host, monkeypatch):
    monkeypatch.setattr("psirag_ops.serve.listen.bind", lambda *_: pytest.fail("it would have listened"))
    result = CliRunner().invoke(app, ["serve", "--index", str(guarded.folder), "--host", host])
    assert "PSIRAG_SERVE_KEYS" in str(result.exception)


def test_groups_do_not_go_with_keys(guarded, serve):
    with pytest.raises(InputError, match="--as does not go with API keys"):
        serve(guarded, ["hr"], serve={"keys": KEYS})


@pytest.mark.parametrize(("value", "groups"), [(STAFF_KEY, set()), (json.dumps({STAFF_KEY: ["hr"]}), {"hr"})])
def test_keys_come_from_the_environment_and_are_never_shown(monkeypatch, value, groups):
    monkeypatch.setenv("PSIRAG_SERVE_KEYS", value)
    settings = load_settings()
    assert [(entry.key.get_secret_value(), entry.groups) for entry in settings.serve.keys] == [
        (STAFF_KEY, groups)
    ]
    assert STAFF_KEY not in repr(settings) + settings.model_dump_json()


@pytest.mark.parametrize(
    "value", ["hunter2", '{"hunter2": []}', '{"hunter2-hunter2-hunter2": "hr"}', '["hunter2"]']
)
def test_a_bad_key_is_refused_without_being_repeated(monkeypatch, value):
    monkeypatch.setenv("PSIRAG_SERVE_KEYS", value)
    with pytest.raises(InputError, match=r"serve\.keys") as error:
        load_settings()
    assert "hunter2" not in str(error.value)
