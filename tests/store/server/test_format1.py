"""A corpus that release 0.1.0 published, restored from the dumps in format1/."""

import gzip
from contextlib import closing
from pathlib import Path

import orjson
import pytest
import urllib3

from psirag_ops.store.scope import OPERATOR, Scope
from psirag_ops.store.server import ServerPublisher, ServerStore
from tests.store.sample import NOW, Sample, assert_shows, chunks, unit
from tests.store.server.relays import as_user

pytestmark = pytest.mark.services

FIRST, SECOND = Sample(chunks(range(20, 44))), Sample(chunks(range(28, 52)))
SCOPES = OPERATOR, Scope(), Scope.of(["hr"]), Scope.of(["legal"], "team=t2"), Scope.of(where="size<15")


def dump(name, corpus):
    stored = gzip.decompress((Path(__file__).parent / "format1" / name).read_bytes())
    return stored.replace(b"format-1", corpus.encode())


@pytest.fixture
def released(servers, corpus_name, database, role):
    """A store whose role has the grants that the release asked for."""
    schema = f'"psirag_{corpus_name}"'
    database.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    database.execute(dump("postgres.sql.gz", corpus_name))
    database.execute(f"SET search_path = {schema}, public; GRANT USAGE ON SCHEMA {schema} TO {role}")
    database.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO {role}")
    search = orjson.loads(dump("opensearch.json.gz", corpus_name))
    url = f"{servers.opensearch}/{search['name']}"
    assert urllib3.request("PUT", url, json=search["index"], timeout=60).status == 200
    lines = [line for key, each in search["documents"].items() for line in ({"index": {"_id": key}}, each)]
    body, headers = (
        b"".join(orjson.dumps(line) + b"\n" for line in lines),
        {"Content-Type": "application/json"},
    )
    reply = urllib3.request("POST", f"{url}/_bulk?refresh=true", body=body, headers=headers, timeout=60)
    assert not reply.json()["errors"]
    with closing(ServerStore(as_user(servers.postgres, role), servers.opensearch, corpus_name)) as store:
        yield store


def assert_live(store, sample):
    for scope in SCOPES:
        with store.view(scope) as view:
            assert_shows(view, sample, scope)
    with store.view(OPERATOR) as view:
        for node in view.scan():
            for place in node.occurrences:
                assert place.metadata == orjson.loads(sample.documents[place.document_id]["metadata"])
        refs = view.keywords(["w0"], 5)[0].refs
        assert len(view.evidence(refs, unit("query", 16), refs[:0], 0).refs) == 5
        assert len(view.branches(None, unit("query", 16)).refs) == 1
        assert view.encoder_file() is None


def test_it_is_read_in_place(released, database):
    assert [(each.version, each.format) for each in released.status().versions] == [(1, 1), (2, 1)]
    assert_live(released, SECOND)
    assert database.execute("SELECT max(number) FROM migrations").fetchone() == (3,)


def test_it_is_migrated_refreshed_rolled_back_and_erased(
    released, servers, corpus_name, database, role, caplog
):
    third = Sample(chunks(range(28, 52)))
    with ServerPublisher(*servers, corpus_name) as publisher:
        assert publisher.verify(2, thorough=True) == []
        readers = {row["id"]: row["readers"] for row in publisher.documents(2).to_pylist()}
        assert readers == {name: row["readers"] for name, row in SECOND.documents.items()}
        assert_live(released, SECOND)
        database.execute(f"SET ROLE {role}")
        assert database.execute("SELECT count(*), max(metadata->>'team') FROM live_chunks").fetchone() == (
            24,
            "t2",
        )
        database.execute("RESET ROLE")

        third.publish(publisher, 3)
        assert_live(released, third)
        publisher.switch(publisher.status().versions[0], expected=3, refreshed=NOW)
        assert_live(released, FIRST)
        third.switch(publisher, 3, 1)
        publisher.retain([])
        assert_live(released, third)
    assert "written again" not in caplog.text
    for table, count in {"nodes": len(third.rows), "vectors_3": len(third.rows), "links": 3 * 24}.items():
        assert database.execute(f"SELECT count(*) FROM {table}").fetchone() == (count,)
