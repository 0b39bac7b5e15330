"""From settings to a store."""

from collections.abc import Iterator
from contextlib import contextmanager

from psirag_ops.errors import InputError, needs_extra
from psirag_ops.folder import Folder
from psirag_ops.settings.load import Settings
from psirag_ops.store.embedded import EmbeddedPublisher, EmbeddedStore
from psirag_ops.store.protocol import Publisher, Store


def work_folder(settings: Settings) -> Folder:
    if not settings.index:
        raise InputError("no index was named; give --index DIR")
    return Folder.at(settings.index)


def open_store(settings: Settings) -> Store:
    """The servers if the settings name them, and otherwise the folder."""
    if settings.postgres and settings.opensearch:
        with needs_extra("postgres"):
            from psirag_ops.store.server import ServerStore
        urls = settings.postgres.get_secret_value(), settings.opensearch.get_secret_value()
        return ServerStore(*urls, settings.name)
    return EmbeddedStore(work_folder(settings))


@contextmanager
def open_publishers(settings: Settings) -> Iterator[list[Publisher]]:
    """The servers, if the settings name them, and then always the folder."""
    folder = EmbeddedPublisher(work_folder(settings))
    if settings.postgres and settings.opensearch:
        with needs_extra("postgres"):
            from psirag_ops.store.server import ServerPublisher
        urls = settings.postgres.get_secret_value(), settings.opensearch.get_secret_value()
        with ServerPublisher(*urls, settings.name) as servers:
            yield [servers, folder]
    else:
        yield [folder]
