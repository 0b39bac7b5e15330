"""From settings to the stores that they name."""

from collections.abc import Iterator
from contextlib import contextmanager

from psirag_ops.errors import InputError, needs_extra
from psirag_ops.folder import Folder
from psirag_ops.settings.load import Settings
from psirag_ops.store.embedded import EmbeddedPublisher, EmbeddedStore
from psirag_ops.store.protocol import Store
from psirag_ops.store.stores import Stores


def work_folder(settings: Settings) -> Folder:
    if not settings.index:
        raise InputError("no index was named; give --index DIR")
    return Folder.at(settings.index)


def open_store(settings: Settings) -> Store:
    """For reading: the servers if the settings name them, and otherwise the folder."""
    if address := _server_address(settings):
        with needs_extra("postgres"):
            from psirag_ops.store.server import ServerStore
        return ServerStore(*address)
    return EmbeddedStore(work_folder(settings))


@contextmanager
def open_stores(settings: Settings) -> Iterator[Stores]:
    """For publishing: the folder, and the servers too if the settings name them."""
    folder = EmbeddedPublisher(work_folder(settings))
    if address := _server_address(settings):
        with needs_extra("postgres"):
            from psirag_ops.store.server import ServerPublisher
        with ServerPublisher(*address) as servers:
            yield Stores(folder, servers)
    else:
        yield Stores(folder, None)


def _server_address(settings: Settings) -> tuple[str, str, str] | None:
    if settings.postgres and settings.opensearch:
        return settings.postgres.get_secret_value(), settings.opensearch.get_secret_value(), settings.name
    return None
