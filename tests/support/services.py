"""The Postgres and OpenSearch that `make services` starts, and corpora on them that are cleaned up."""

import os
import uuid
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from tests.support.require import require


class Servers(NamedTuple):
    postgres: str
    opensearch: str

    def settings(self, name):
        """For `build(documents, **settings)` and `Index.open(**settings)`."""
        return {**self._asdict(), "name": name}

    @contextmanager
    def corpus(self):
        """A name that nobody else has. Whatever is published under it is removed afterwards."""
        from psirag_ops.store.server import ServerPublisher

        name = f"test-{uuid.uuid4().hex[:12]}"
        try:
            yield name
        finally:
            with ServerPublisher(*self, name) as publisher:
                publisher.drop()


@pytest.fixture(scope="session")
def servers():
    urls = [os.environ.get(f"PSIRAG_TEST_{server}_URL") for server in ("POSTGRES", "OPENSEARCH")]
    require(
        all(urls), "needs Postgres and OpenSearch: run `make test`, or export what `make services` prints"
    )
    return Servers(*urls)


@pytest.fixture
def corpus_name(servers):
    with servers.corpus() as name:
        yield name
