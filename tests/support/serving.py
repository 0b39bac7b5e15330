"""A real Uvicorn server in this process, and a corpus with readers for it to serve."""

import threading
import time
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

import pytest

from tests.support.corpus import sample_documents
from tests.support.require import require

PUBLIC_KEY, STAFF_KEY = "public-0123456789abcdef", "staff-0123456789abcdef"
KEYS = {PUBLIC_KEY: [], STAFF_KEY: ["hr", "legal"]}
SECRET = "zebrafish"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def guarded_documents():
    """Every seventh record is for `hr` alone, and only those hold `SECRET`, in title, text and id."""
    documents = [record | {"year": 2000 + n} for n, record in enumerate(sample_documents(60))]
    for record in documents[::7]:
        record["id"] = record["title"] = f"{SECRET} {record['id']}"
        record.update(text=f"{SECRET} {record['text']}", readers=["hr"])
    return documents


def behind(prefix, app):
    """As a reverse proxy does: it passes on only what is below `prefix`, and strips that."""

    async def proxy(scope, receive, send):
        if scope["type"] == "http":
            below = scope["path"].startswith(f"{prefix}/")
            scope = scope | {"path": scope["path"].removeprefix(prefix) if below else "/elsewhere"}
        await app(scope, receive, send)

    return proxy


@contextmanager
def running(index, groups=(), prefix=""):
    """An HTTP client of `index`, served on a free loopback port."""
    require(all(map(find_spec, ["fastapi", "uvicorn", "prometheus_client"])), "needs the `serve` extra")
    import httpx

    from psirag_ops.serve.app import create_app
    from psirag_ops.serve.listen import bind, server_for, url_of

    server = server_for(behind(prefix, create_app(index, groups)))
    with bind("127.0.0.1", 0) as listener:
        url = url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started or not thread.is_alive())
            with httpx.Client(base_url=url + prefix, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def guarded(build):
    """Tests must not change it."""
    return build(guarded_documents())


@pytest.fixture
def serve():
    """`serve(corpus or index, groups, **settings)` gives a client; the server stops after the test."""
    with ExitStack() as stack:

        def serve(what, groups=(), prefix="", **settings):
            index = stack.enter_context(what.open(**settings)) if hasattr(what, "folder") else what
            return stack.enter_context(running(index, groups, prefix))

        yield serve


@pytest.fixture(scope="session")
def open_client(guarded):
    """Of a server with no keys and no groups."""
    with guarded.open() as index, running(index) as client:
        yield client


@pytest.fixture(scope="session")
def keyed_client(guarded):
    with guarded.open(serve={"keys": KEYS}) as index, running(index) as client:
        yield client


def two_rounds(call):
    """A script for the agent's model: search for `code2x`, then answer from the first passage."""
    if "Rewrite" in str(call.body.get("response_format")):
        return {"question": "What has code1x?"}
    if "One more." in call.prompt:
        return {
            "notes": "Found it.",
            "move": {"action": "answer", "answer": "the <b>pump</b>", "sources": [1]},
        }
    return {"notes": "One more.", "move": {"action": "search", "query": "code2x"}}
