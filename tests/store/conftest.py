from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import NamedTuple

import pytest

from psirag_ops.folder import Folder
from psirag_ops.store.embedded import EmbeddedPublisher, EmbeddedStore
from psirag_ops.store.protocol import Store


class Place(NamedTuple):
    """An empty corpus in either store."""

    store: Store
    publisher: Callable


@pytest.fixture(scope="module", params=["embedded", pytest.param("server", marks=pytest.mark.services)])
def store_kind(request):
    return request.param


@pytest.fixture(scope="module")
def new_place(store_kind, request, tmp_path_factory):
    @contextmanager
    def new_place():
        with ExitStack() as stack:
            if store_kind == "embedded":
                folder = Folder.at(tmp_path_factory.mktemp("store"))
                store, publisher = EmbeddedStore(folder), lambda: nullcontext(EmbeddedPublisher(folder))
            else:
                from psirag_ops.store.server import ServerPublisher, ServerStore

                servers = request.getfixturevalue("servers")
                name = stack.enter_context(servers.corpus())
                store, publisher = ServerStore(*servers, name), lambda: ServerPublisher(*servers, name)
            yield Place(stack.enter_context(closing(store)), publisher)

    return new_place


@pytest.fixture
def place(new_place):
    with new_place() as place:
        yield place
