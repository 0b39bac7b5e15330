"""Writing versions into a folder."""

from collections.abc import Collection, Mapping
from datetime import datetime

from psirag_ops.errors import ConflictError, PsiragError
from psirag_ops.folder import Folder
from psirag_ops.store.embedded.files import VersionFiles, count_nodes, open_nodes, open_version
from psirag_ops.store.embedded.pointer import Pointer
from psirag_ops.store.embedded.view import EmbeddedView
from psirag_ops.store.embedded.write import write_version
from psirag_ops.store.manifest import Manifest, Status
from psirag_ops.store.nodes import Nodes, Parts
from psirag_ops.store.protocol import OVERTAKEN, View
from psirag_ops.store.scope import OPERATOR

_MANIFEST = "manifest.json"


class EmbeddedPublisher:
    def __init__(self, folder: Folder) -> None:
        self._pointer = Pointer(folder)

    def status(self) -> Status | None:
        return self._pointer.read()[1]

    def stage(self, manifest: Manifest, nodes: Parts) -> None:
        status = self.status()
        if status and manifest.version <= status.versions[-1].version:
            raise ConflictError(f"another run has published version {manifest.version}; run this one again")
        self._remove_unlisted(status)
        folder = self._folder(manifest.version)
        try:
            write_version(folder, manifest, nodes)
        except OSError:
            folder.clear()  # on a full disk, give the space back
            raise
        folder.write(_MANIFEST, manifest.model_dump_json())

    def counts(self, version: int) -> Mapping[str, int]:
        try:
            if self._pointer.index.local:
                self._open(version)  # maps every file, which finds one that is missing or cut off
            return count_nodes(self._folder(version))
        except (FileNotFoundError, ValueError, EOFError):
            return {"folder nodes": -1}

    def load(self, version: int) -> Nodes:
        return open_nodes(self._folder(version))

    def view(self, version: int) -> View:
        """The operator's view of any version, even one that is only staged."""
        return EmbeddedView(self._open(version), OPERATOR)

    def switch(self, version: int, *, expected: int | None, refreshed: datetime) -> None:
        turn, status = self._pointer.read()
        if (status.live if status else None) != expected:
            raise ConflictError(OVERTAKEN)
        kept = {manifest.version: manifest for manifest in (status.versions if status else ())}
        if not self._folder(version).exists(_MANIFEST):
            raise PsiragError(f"version {version} is not in {self._pointer.index}; run `psirag index` again")
        kept[version] = self._manifest(version)
        self._swap(turn, Status(live=version, refreshed=refreshed, versions=tuple(kept.values())))

    def retain(self, versions: Collection[int]) -> None:
        turn, status = self._pointer.read()
        if status:
            kept = tuple(each for each in status.versions if each.version in {*versions, status.live})
            if kept != status.versions:
                self._swap(turn, status := status.model_copy(update={"versions": kept}))
        self._remove_unlisted(status)

    def _swap(self, turn: int, status: Status) -> None:
        if not self._pointer.register.swap(turn, status.model_dump_json().encode()):
            raise ConflictError(OVERTAKEN)

    def _remove_unlisted(self, status: Status | None) -> None:
        listed = {str(manifest.version) for manifest in (status.versions if status else ())}
        for name in set(self._pointer.versions.names()) - listed:
            (self._pointer.versions / name).clear()

    def _folder(self, version: int) -> Folder:
        return self._pointer.versions / str(version)

    def _open(self, version: int) -> VersionFiles:
        return open_version(self._folder(version), self._manifest(version))

    def _manifest(self, version: int) -> Manifest:
        return Manifest.parse(self._folder(version).read(_MANIFEST))
