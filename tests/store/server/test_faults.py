"""When a publisher dies or a server fails, readers get a whole version or an error, and a rerun works."""

import itertools
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import orjson
import pytest

from psirag_ops.errors import ConflictError, PsiragError, UnavailableError
from psirag_ops.store.scope import OPERATOR
from psirag_ops.store.server import ServerPublisher, ServerStore
from psirag_ops.store.server.pool import Connections
from psirag_ops.store.server.postgres import Database
from tests.store.sample import Sample, assert_shows, chunks
from tests.store.server.relays import Relay, http_relay

pytestmark = pytest.mark.services

ODD, EVEN = Sample(chunks(range(24))), Sample(chunks(range(12, 40)))
PUBLISH = """
import sys
from psirag_ops.store.server import ServerPublisher, codes
from tests.store.server.test_faults import publish_next
codes._DRIFT = 9  # so that the few new vectors join the old table, as in a large corpus
with ServerPublisher(*sys.argv[1:]) as publisher:
    publish_next(publisher)
"""


def publish_next(publisher):
    version = status.live + 1 if (status := publisher.status()) else 1
    (ODD if version % 2 else EVEN).publish(publisher, version)
    publisher.retain([])
    return version


def read_whole(store):
    with store.view(OPERATOR) as view:
        assert_shows(view, ODD if view.manifest.version % 2 else EVEN, OPERATOR)
        return view.manifest.version


@contextmanager
def reading_throughout(store):
    """Counts the reads by their outcome. A mixed or partial version fails the test."""
    outcomes, done = Counter(), threading.Event()

    def read():
        while not done.wait(0.02):
            try:
                outcomes[read_whole(store)] += 1
            except UnavailableError:
                outcomes["unavailable"] += 1

    with ThreadPoolExecutor(1) as thread:
        reader = thread.submit(read)
        try:
            yield outcomes
        finally:
            done.set()
        reader.result()


@pytest.mark.parametrize(("server", "stride"), [("postgres", 13), ("opensearch", 4)])
def test_a_server_is_lost_at_points_all_through_a_publish(servers, corpus_name, relays, server, stride):
    urls, relay = [relay.url for relay in relays.values()], relays[server]
    with ServerPublisher(*servers, corpus_name) as publisher:
        publish_next(publisher)

    # The reader has a relay of its own, so that only the publisher's requests are counted.
    with closing(Relay(getattr(servers, server))) as readers_relay:
        store = ServerStore(*servers._replace(**{server: readers_relay.url}), corpus_name)
        with closing(store), reading_throughout(store) as outcomes:
            for point in itertools.count(stride, stride):
                requests = itertools.count(1)

                def fail(_, requests=requests, point=point):
                    if next(requests) == point:
                        relay.state = readers_relay.state = "down"

                relay.on_request = fail
                try:
                    with ServerPublisher(*urls, corpus_name) as publisher:
                        publish_next(publisher)
                    break
                except UnavailableError:
                    time.sleep(0.1)
                finally:
                    relay.state = readers_relay.state = "up"
                with ServerPublisher(*servers, corpus_name) as publisher:
                    assert publish_next(publisher) == read_whole(store)
    assert point > 4 * stride
    assert outcomes["unavailable"]
    assert len(outcomes) > 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "moment"),
    [("postgres", b"COPY links"), ("postgres", b"INSERT INTO vectors_"), ("opensearch", b"/_refresh")],
)
def test_the_publisher_is_killed(servers, corpus_name, store, relays, server, moment):
    with ServerPublisher(*servers, corpus_name) as publisher:
        publish_next(publisher)
    command = [sys.executable, "-c", PUBLISH, *(relay.url for relay in relays.values()), corpus_name]
    writing = threading.Event()
    with reading_throughout(store) as outcomes:
        process = subprocess.Popen(command, cwd=Path(__file__).parents[3])

        def kill(data):
            if b"/_bulk" in data or server == "postgres":
                writing.set()
            if writing.is_set() and moment in data:
                process.kill()

        relays[server].on_request = kill
        assert process.wait() == -9
        assert read_whole(store) == 1
        with ServerPublisher(*servers, corpus_name) as publisher:
            assert publish_next(publisher) == read_whole(store) == 2
    assert outcomes[1]
    assert not outcomes["unavailable"]


def test_a_second_publisher_is_refused_and_another_corpus_is_not(servers, corpus_name, publisher, store):
    publish_next(publisher)
    with pytest.raises(ConflictError, match=corpus_name), ServerPublisher(*servers, corpus_name):
        pass
    with servers.corpus() as other, ServerPublisher(*servers, other) as second:
        EVEN.publish(second, 1)
        with closing(ServerStore(*servers, other)) as other_store, other_store.view(OPERATOR) as view:
            assert_shows(view, EVEN, OPERATOR)
    assert read_whole(store) == 1


@pytest.mark.parametrize("state", ["down", "frozen"])
@pytest.mark.parametrize("server", ["postgres", "opensearch"])
def test_readers_give_up_in_time_and_then_recover(corpus_name, publisher, relays, server, state):
    publish_next(publisher)
    urls = f"{relays['postgres'].url}?connect_timeout=2", relays["opensearch"].url
    with closing(ServerStore(*urls, corpus_name, connections=2, timeout=1)) as store:
        read_whole(store)
        relays[server].state = state
        time.sleep(0.1)
        with ThreadPoolExecutor(8) as threads:
            for reader in [threads.submit(read_whole, store) for _ in range(8)]:
                assert isinstance(reader.exception(timeout=60), UnavailableError)
        relays[server].state = "up"
        assert read_whole(store) == 1


def test_a_restart_between_reads_goes_unnoticed(corpus_name, publisher, relays):
    publish_next(publisher)
    with closing(ServerStore(*(relay.url for relay in relays.values()), corpus_name)) as store:
        read_whole(store)
        for state in ("down", "up"):
            for relay in relays.values():
                relay.state = state
            time.sleep(0.2)
        assert read_whole(store) == 1


def test_a_view_that_lost_its_pin_fails_once_its_version_is_gone(corpus_name, publisher, relays):
    publish_next(publisher)
    with closing(ServerStore(*(relay.url for relay in relays.values()), corpus_name)) as store:
        with store.view(OPERATOR) as view:
            refs = view.matching(["w0"], 5).refs
            relays["postgres"].state = "down"
            publish_next(publisher)
            relays["postgres"].state = "up"
            for read in (view.nodes, view.branches, view.parents, lambda _: view.matching(["w0"], 5)):
                with pytest.raises(UnavailableError):
                    read(refs)
        assert read_whole(store) == 2


@pytest.mark.parametrize("loss", ["index", "all documents", "some documents"])
def test_what_opensearch_lost_is_written_again_for_every_version(publisher, store, search_index, loss):
    ODD.publish(publisher, 1)
    EVEN.publish(publisher, 2)
    if loss == "index":
        search_index("DELETE")
    else:
        query = {"match_all": {}} if loss == "all documents" else {"term": {"chunks": "only3"}}
        assert search_index("POST", "/_delete_by_query?refresh=true", {"query": query})["deleted"]
    if loss != "some documents":
        assert publisher.counts(2)["opensearch"] == 0
        with store.view(OPERATOR) as view:
            with pytest.raises(UnavailableError, match="psirag index"):
                view.matching(["w0"], 5)
            with pytest.raises(UnavailableError, match="psirag index"):
                view.keywords(["w0"], 5)
    EVEN.switch(publisher, 2, 2)  # all that a run does when nothing has changed
    assert read_whole(store) == 2
    ODD.switch(publisher, 1, 2)
    assert read_whole(store) == 1


def test_postgres_is_restored_from_before_a_publish(publisher, store, database):
    tables = "versions", "corpus", "nodes", "bodies", "links", "documents"
    ODD.publish(publisher, 1)
    for table in tables:
        database.execute(f"CREATE TEMPORARY TABLE saved_{table} AS TABLE {table}")
    Sample([*chunks(range(23)), *chunks([30], "lost")]).publish(publisher, 2)
    database.execute(f"TRUNCATE {', '.join(tables)} CASCADE")
    for table in tables:
        database.execute(f"INSERT INTO {table} TABLE saved_{table}")
    assert publish_next(publisher) == read_whole(store) == 2


@pytest.mark.parametrize("table", ["nodes", "bodies", "links", "documents", "vectors_1"])
def test_rows_that_postgres_lost_are_found_and_written_again(publisher, store, database, table):
    ODD.publish(publisher, 1)
    database.execute(f"DELETE FROM {table} WHERE ctid IN (SELECT ctid FROM {table} LIMIT 2)")
    assert "in Postgres" in publisher.verify(1, thorough=table not in ("nodes", "documents"))[0]
    assert publisher.verify(1, thorough=False), "the next run must see it too"
    ODD.publish(publisher, 3)
    publisher.retain([])
    assert publisher.verify(3, thorough=True) == []
    assert read_whole(store) == 3


def test_only_documents_turned_away_for_load_are_sent_again(servers, corpus_name, store):
    sizes = []

    def overloaded(request, body, forward):
        if "_bulk" not in request.path:
            return forward(body)
        lines = body.splitlines(keepends=True)
        sizes.append(len(lines) // 2)
        if len(sizes) == 1:
            return 429, b'{"error":{"type":"circuit_breaking_exception"},"status":429}'
        items = orjson.loads(forward(b"".join(lines[:24]))[1])["items"]
        refusal = {"index": {"status": 429, "error": {"type": "rejected_execution_exception"}}}
        return 200, orjson.dumps({"errors": True, "items": items + [refusal] * (sizes[-1] - len(items))})

    with (
        http_relay(servers.opensearch, overloaded) as url,
        ServerPublisher(servers.postgres, url, corpus_name) as publisher,
    ):
        ODD.publish(publisher, 1)
    assert sizes == [len(ODD.rows), *range(len(ODD.rows), 0, -12)]
    assert read_whole(store) == 1


def test_a_document_that_opensearch_rejects_stops_the_publish(publisher, store, search_index):
    publish_next(publisher)
    search_index("PUT", "/_settings", {"index.blocks.write": True})
    with pytest.raises(PsiragError, match="cluster_block_exception"):
        publish_next(publisher)
    assert read_whole(store) == 1
    search_index("PUT", "/_settings", {"index.blocks.write": False})
    assert publish_next(publisher) == read_whole(store) == 2


def test_an_answer_from_only_some_shards_is_an_error(servers, corpus_name, publisher):
    def partial(request, body, forward):
        status, reply = forward(body)
        return status, reply.replace(b'"successful":1', b'"successful":0', 1)

    publish_next(publisher)
    with (
        http_relay(servers.opensearch, partial) as url,
        closing(ServerStore(servers.postgres, url, corpus_name)) as store,
        pytest.raises(UnavailableError, match="shards"),
    ):
        read_whole(store)


def test_a_table_that_went_with_its_version_is_a_reason_to_try_again(servers, corpus_name):
    with closing(Connections(Database(servers.postgres, corpus_name), 1, timeout=10)) as pool:
        with ServerPublisher(*servers, corpus_name) as publisher:
            publish_next(publisher)
        with pytest.raises(UnavailableError, match="removed"):
            pool.fetch("SELECT key FROM vectors_99")
