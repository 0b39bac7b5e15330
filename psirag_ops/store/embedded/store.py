"""Reading a folder's live version, and following it as it changes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial

from psirag_ops.errors import DamagedError, PsiragError, UnavailableError
from psirag_ops.folder import Folder
from psirag_ops.store.embedded.files import VersionFiles, open_version
from psirag_ops.store.embedded.pointer import Pointer
from psirag_ops.store.embedded.view import EmbeddedView
from psirag_ops.store.manifest import Manifest, Status
from psirag_ops.store.protocol import View
from psirag_ops.store.scope import Scope

_SCOPES_KEPT = 32  # each holds up to nine bytes a node
_Views = Callable[[Scope], View]


def _identity(manifest: Manifest) -> tuple[object, ...]:
    return manifest.version, manifest.created, manifest.rows


class EmbeddedStore:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._pointer = folder, Pointer(folder)
        self._opening = threading.Lock()
        self._seen: tuple[bytes, Status] | None = None
        self._live: tuple[VersionFiles, _Views] | None = None

    def status(self) -> Status:
        try:
            _, stored = self._pointer.value.read()
        except OSError as error:
            raise UnavailableError(f"cannot read the index in {self._folder}: {error}") from error
        if stored is None:
            raise PsiragError(f"there is no index in {self._folder}; run `psirag index SOURCE --index DIR`")
        seen = self._seen
        if not seen or seen[0] != stored:
            self._seen = seen = stored, self._pointer.parse(stored)
        return seen[1]

    @contextmanager
    def view(self, scope: Scope) -> Iterator[View]:
        """From object storage a new version is downloaded in the background, while the last one answers."""
        manifest, live = self.status().manifest, self._live
        if not live or (live[0].manifest != manifest and self._folder.local):
            with self._opening:
                live = self._open()
        elif live[0].manifest != manifest and self._opening.acquire(blocking=False):
            threading.Thread(target=self._download, name="download", daemon=True).start()
        yield live[1](scope)

    def close(self) -> None:
        self._live = None

    def _download(self) -> None:
        try:
            self._open()
        except Exception:  # the old version must not go on answering, so the next query meets the failure
            self._live = None
        finally:
            self._opening.release()

    def _open(self) -> tuple[VersionFiles, _Views]:
        while True:
            manifest, live = self.status().manifest, self._live
            if live and live[0].manifest == manifest:
                return live
            try:
                if live and _identity(live[0].manifest) == _identity(manifest):  # it was only amended
                    files = replace(live[0], manifest=manifest)
                else:
                    files = open_version(self._folder, manifest)
            except DamagedError:
                if self.status().manifest == manifest:  # or else it was replaced while it was opened
                    raise
            else:
                self._live = files, lru_cache(_SCOPES_KEPT)(partial(EmbeddedView, files))
