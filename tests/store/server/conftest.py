import uuid
from contextlib import closing

import psycopg
import pytest
import urllib3

from psirag_ops.store.server import ServerPublisher, ServerStore
from tests.store.server.relays import PASSWORD, Relay


@pytest.fixture
def publisher(servers, corpus_name):
    with ServerPublisher(*servers, corpus_name) as publisher:
        yield publisher


@pytest.fixture
def store(servers, corpus_name):
    with closing(ServerStore(*servers, corpus_name)) as store:
        yield store


@pytest.fixture
def database(servers, corpus_name):
    """A connection of the test's own, in the corpus's schema."""
    with psycopg.connect(servers.postgres, autocommit=True) as connection:
        connection.execute(f'SET search_path = "psirag_{corpus_name}", public')
        yield connection


@pytest.fixture
def search_index(servers, corpus_name, database):
    """`search_index(method, path, body)` asks the corpus's OpenSearch index directly."""

    def request(method, path="", body=None):
        (token,) = database.execute("SELECT token FROM corpus").fetchone()
        url = f"{servers.opensearch}/psirag-{corpus_name}-{token}{path}"
        reply = urllib3.request(method, url, json=body, timeout=60)
        assert reply.status < 300, reply.data
        return reply.json()

    return request


@pytest.fixture
def relays(servers):
    with closing(Relay(servers.postgres)) as postgres, closing(Relay(servers.opensearch)) as opensearch:
        yield {"postgres": postgres, "opensearch": opensearch}


@pytest.fixture
def role(database):
    name = f"role_{uuid.uuid4().hex}"
    database.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    yield name
    database.execute(f"REASSIGN OWNED BY {name} TO CURRENT_USER; DROP OWNED BY {name}; DROP ROLE {name}")
