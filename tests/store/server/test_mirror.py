"""OpenSearch clusters as they are run: with lagging replicas, balanced zones, and several databases."""

import uuid
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import orjson
import psycopg
import pytest
import urllib3

from psirag_ops.errors import UnavailableError
from psirag_ops.store.scope import OPERATOR
from psirag_ops.store.server import ServerPublisher, ServerStore
from tests.store.sample import Sample, assert_shows, chunks
from tests.store.server.relays import http_relay

pytestmark = pytest.mark.services

SAMPLE, SECRET = Sample(chunks(range(8))), Sample(chunks(range(8), "secret"))


def publish(urls, name, sample, version=1):
    with ServerPublisher(*urls, name) as publisher:
        sample.publish(publisher, version)


def assert_live(urls, name, sample):
    with closing(ServerStore(*urls, name)) as store, store.view(OPERATOR) as view:
        assert_shows(view, sample, OPERATOR)


def indexes(servers, name):
    return urllib3.request("GET", f"{servers.opensearch}/psirag-{name}-*/_settings").json()


@contextmanager
def other_database(servers, template="template0"):
    name = f"database_{uuid.uuid4().hex}"
    with psycopg.connect(servers.postgres, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield servers._replace(postgres=urlsplit(servers.postgres)._replace(path=name).geturl())
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize("wrong_counts", [1, 1000])
def test_a_wrong_count_never_costs_the_live_index(servers, corpus_name, wrong_counts):
    publish(servers, corpus_name, SAMPLE)
    before, counts = indexes(servers, corpus_name), []

    def lagging(request, body, forward):
        if "/_count" in request.path:
            counts.append(request.path)
            if len(counts) <= wrong_counts:
                return 200, b'{"count":3}'
        return forward(body)

    with (
        http_relay(servers.opensearch, lagging) as url,
        ServerPublisher(servers.postgres, url, corpus_name) as publisher,
    ):
        if wrong_counts == 1:
            SAMPLE.switch(publisher, 1, 1)
        else:
            with pytest.raises(UnavailableError, match="check its health"):
                SAMPLE.switch(publisher, 1, 1)
    assert all("preference=_primary" in path for path in counts)
    assert indexes(servers, corpus_name) == before, "an index that was made again has another uuid"
    assert_live(servers, corpus_name, SAMPLE)


def test_a_query_that_meets_a_lagging_replica_asks_the_primary(servers, corpus_name):
    def lagging(request, body, forward):
        return forward(
            body if b"_primary" in body else body.replace(b'"pins"', b'"tags"').replace(b'"w', b'"x')
        )

    publish(servers, corpus_name, SAMPLE)
    with http_relay(servers.opensearch, lagging) as url:
        assert_live((servers.postgres, url), corpus_name, SAMPLE)


def test_a_cluster_that_balances_three_zones_gets_a_copy_for_each(servers, corpus_name):
    def balanced(request, body, forward):
        if b'"auto_expand_replicas":"0-1"' not in body:
            return forward(body)
        reason = (  # as OpenSearch's AwarenessReplicaBalance words it
            "Validation Failed: 1: expected max cap on auto expand to be a multiple "
            "of total awareness attributes [3];"
        )
        return 400, orjson.dumps({"error": {"type": "illegal_argument_exception", "reason": reason}})

    with http_relay(servers.opensearch, balanced) as url:
        publish((servers.postgres, url), corpus_name, SAMPLE)
    (index,) = indexes(servers, corpus_name).values()
    assert index["settings"]["index"]["auto_expand_replicas"] == "0-2"


def test_the_index_of_a_rebuilt_schema_goes_and_other_databases_keep_theirs(servers, corpus_name, database):
    with other_database(servers) as other, ServerPublisher(*servers, f"{corpus_name}-2") as similar:
        try:
            SAMPLE.publish(similar, 1)
            publish(other, corpus_name, SAMPLE)
            publish(servers, corpus_name, SECRET)
            database.execute(f'DROP SCHEMA "psirag_{corpus_name}" CASCADE')
            publish(servers, corpus_name, SAMPLE)
            assert (
                b"secret"
                not in urllib3.request(
                    "GET", f"{servers.opensearch}/psirag-{corpus_name}-*/_search?size=99"
                ).data
            )
            for urls, name in ((servers, corpus_name), (other, corpus_name), (servers, f"{corpus_name}-2")):
                assert_live(urls, name, SAMPLE)
        finally:
            similar.drop()
    publish(servers, corpus_name, SAMPLE, 2)
    assert len(indexes(servers, corpus_name)) == 1, "the dropped database's went too"


def test_an_index_of_unknown_origin_is_named_and_left(servers, corpus_name, caplog):
    urllib3.request("PUT", unknown := f"{servers.opensearch}/psirag-{corpus_name}-0123abcd")
    try:
        publish(servers, corpus_name, SAMPLE)
        assert f"psirag-{corpus_name}-0123abcd" in caplog.text
        assert len(indexes(servers, corpus_name)) == 2
    finally:
        urllib3.request("DELETE", unknown)


@pytest.mark.parametrize("action", ["publish", "drop"])
def test_a_copy_of_a_database_leaves_the_original_s_index_alone(servers, corpus_name, action):
    with other_database(servers) as original:
        publish(original, corpus_name, SAMPLE)
        with other_database(servers, template=urlsplit(original.postgres).path[1:]) as copy:
            with ServerPublisher(*copy, corpus_name) as publisher:
                if action == "publish":
                    SECRET.publish(publisher, 2)
                    publisher.retain([])
                    assert_live(copy, corpus_name, SECRET)
                publisher.drop()
            assert_live(original, corpus_name, SAMPLE)
