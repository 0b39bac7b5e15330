"""Reading a folder's live version, and following it as it changes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

from psirag_ops.errors import PsiragError, UnavailableError
from psirag_ops.folder import Folder
from psirag_ops.store.embedded.files import open_version
from psirag_ops.store.embedded.pointer import Pointer, parse_status
from psirag_ops.store.embedded.view import EmbeddedView
from psirag_ops.store.manifest import Manifest, Status
from psirag_ops.store.protocol import View
from psirag_ops.store.scope import Scope

_SCOPES_KEPT = 32  # each holds up to nine bytes a node


class EmbeddedStore:
    def __init__(self, folder: Folder) -> None:
        self._pointer = Pointer(folder)
        self._opening = threading.Lock()
        self._seen: tuple[bytes, Status] | None = None
        self._live: tuple[Manifest, Callable[[Scope], View]] | None = None

    def status(self) -> Status:
        try:
            _, stored = self._pointer.register.read()
        except OSError as error:
            raise UnavailableError(f"cannot read the index in {self._pointer.index}: {error}") from error
        if stored is None:
            raise PsiragError(
                f"there is no index in {self._pointer.index}; run `psirag index SOURCE --index DIR`"
            )
        seen = self._seen
        if not seen or seen[0] != stored:
            self._seen = seen = stored, parse_status(stored)
        return seen[1]

    @contextmanager
    def view(self, scope: Scope) -> Iterator[View]:
        yield self._views()(scope)

    def close(self) -> None:
        self._live = None

    def _views(self) -> Callable[[Scope], View]:
        manifest, live = self.status().manifest, self._live
        if live and live[0] == manifest:
            return live[1]
        with self._opening:
            while True:
                manifest, live = self.status().manifest, self._live
                if live and live[0] == manifest:
                    return live[1]
                try:
                    files = open_version(self._pointer.versions / str(manifest.version), manifest)
                except (OSError, ValueError, EOFError) as error:
                    if self.status().manifest == manifest:  # or else it was replaced while it was opened
                        raise UnavailableError(
                            f"version {manifest.version} in {self._pointer.index} is damaged ({error}); "
                            "run `psirag index` to write it again"
                        ) from error
                else:
                    self._live = manifest, lru_cache(_SCOPES_KEPT)(partial(EmbeddedView, files))
