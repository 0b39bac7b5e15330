"""From settings to the one store that they name: the servers if they name those, and otherwise the folder."""

from contextlib import AbstractContextManager, nullcontext

from pydantic import SecretStr

from psirag_ops.errors import InputError, needs_extra
from psirag_ops.folder import Folder
from psirag_ops.settings.load import Settings
from psirag_ops.settings.stored import without_secret
from psirag_ops.store.embedded import EmbeddedPublisher, EmbeddedStore
from psirag_ops.store.home import Home
from psirag_ops.store.protocol import Store
from psirag_ops.store.publisher import Publisher


def work_folder(settings: Settings) -> Folder:
    if not settings.index:
        raise InputError("no index was named; give --index DIR")
    return Folder.at(settings.index)


def server_address(settings: Settings) -> dict[str, str]:
    """As `Home.servers` keeps it."""
    if not (urls := _urls(settings)):
        return {}
    return {"postgres": without_secret(urls[0]), "opensearch": without_secret(urls[1]), "name": settings.name}


def at_home(settings: Settings, *, folder_first: bool = False) -> Settings:
    """With the servers that the work folder publishes to, wherever `settings` are silent.

    With `folder_first`, for a folder that was named outright, servers in `settings` only supply passwords.
    """
    servers = Home.read(work_folder(settings)).servers if settings.index else {}
    given, changes = server_address(settings), dict[str, object]()
    if not given or (folder_first and given | {"name": servers.get("name", "")} != servers):
        changes = {key: SecretStr(servers[key]) if servers else None for key in ("postgres", "opensearch")}
    if servers and "name" not in settings.model_fields_set:
        changes["name"] = servers["name"]
    return settings.model_copy(update=changes)


def open_store(settings: Settings) -> Store:
    if urls := _urls(settings):
        with needs_extra("postgres"):
            from psirag_ops.store.server import ServerStore
        return ServerStore(*urls, settings.name)
    return EmbeddedStore(work_folder(settings))


def open_publisher(settings: Settings) -> AbstractContextManager[Publisher]:
    if urls := _urls(settings):
        with needs_extra("postgres"):
            from psirag_ops.store.server import ServerPublisher
        return ServerPublisher(*urls, settings.name)
    return nullcontext(EmbeddedPublisher(work_folder(settings)))


def _urls(settings: Settings) -> tuple[str, str] | None:
    if settings.postgres and settings.opensearch:
        return settings.postgres.get_secret_value(), settings.opensearch.get_secret_value()
    return None
