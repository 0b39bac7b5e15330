import pytest

from tests.agent.support import DOCUMENTS


@pytest.fixture(scope="package")
def corpus(build):
    return build(DOCUMENTS)


@pytest.fixture
def ask(corpus):
    """`ask(server, question, **options)`, on the corpus of `support.DOCUMENTS`."""

    def ask(server, question="Who founded the supplier of part X-200?", llm=None, **options):
        with corpus.open(llm=server.llm | (llm or {})) as index:
            return index.ask(question, **options)

    return ask
