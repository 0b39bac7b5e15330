"""`store.publisher.Publisher` for a folder."""

import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from psirag_ops.errors import ConflictError, DamagedError, PsiragError
from psirag_ops.folder import Folder
from psirag_ops.store.embedded.checksums import Checksums
from psirag_ops.store.embedded.files import VersionFiles, open_version
from psirag_ops.store.embedded.pointer import Pointer
from psirag_ops.store.embedded.view import EmbeddedView
from psirag_ops.store.embedded.write import write_version
from psirag_ops.store.manifest import FORMAT, Manifest, Status
from psirag_ops.store.protocol import View
from psirag_ops.store.publisher import OVERTAKEN
from psirag_ops.store.rows import Rows, documents_in
from psirag_ops.store.scope import OPERATOR
from psirag_ops.tables import DOCUMENTS
from psirag_ops.user_cache import is_whole

_MANIFEST = "manifest.json"


class EmbeddedPublisher:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._pointer = folder, Pointer(folder)

    def status(self) -> Status | None:
        return self._read()[1]

    def recover(self, last: Manifest | None) -> list[str]:
        """Write a damaged or deleted pointer again, from the versions' own manifests. Returns the damage.

        `last` is the version that was last made live, if that is known.
        """
        value = self._pointer.value
        try:
            number, status = self._read()
            damage = value.damage() if status else [str(value.folder)]
        except DamagedError as error:
            number, status, damage = value.latest(), None, [error.path]
        if not status:
            found = {}
            for name in (self._folder / "versions").names():
                with suppress(FileNotFoundError, ValueError):
                    found[int(name)] = Manifest.parse(self._pointer.version(name).read(_MANIFEST))
            # A later version than `last` may have been staged and then refused.
            known = [last] if last else [each for _, each in sorted(found.items()) if each.format == 1]
            if known:
                earlier = [each for version, each in sorted(found.items()) if version < known[-1].version]
                live = known[-1]
                status = Status(live=live.version, refreshed=live.created, versions=(*earlier, live))
            elif damage == [str(value.folder)] and not number:
                return []
            else:
                value.folder.clear()
        if status and damage:
            self._swap(number, status)
        return damage

    def stage(self, manifest: Manifest, rows: Rows) -> None:
        status = self.status()
        if status and manifest.version <= status.versions[-1].version:
            raise ConflictError(f"another run has published version {manifest.version}; run this one again")
        self._remove_unlisted(status)
        base, folder = None, self._pointer.version(manifest.version)
        if status and status.manifest.format == FORMAT:
            with suppress(DamagedError):
                base = self.open(status.live, thorough=True)
        try:
            with self._workspace(folder) as path:
                write_version(path, manifest, rows, base)
            if manifest.encoder_file and rows.encoder_file and self._encoder_damage(manifest):
                with (
                    rows.encoder_file.open("rb") as source,
                    self._files.writing(manifest.encoder_file) as copy,
                ):
                    shutil.copyfileobj(source, copy)
        except OSError:
            folder.clear()  # on a full disk, give the space back
            raise
        folder.write(_MANIFEST, manifest.model_dump_json())

    def counts(self, version: int) -> Mapping[str, int]:
        try:
            files = self.open(version)
        except DamagedError:
            return {"folder nodes": -1}
        return {"folder nodes": len(files.nodes.whole), "folder vectors": len(files.vectors)}

    def verify(self, version: int, *, thorough: bool) -> list[str]:
        """On a disk every byte is read each time. Object storage keeps checksums of its own."""
        folder = self._pointer.version(version)
        try:
            manifest = self._manifest(version)
            if thorough or folder.local:
                self.open(version, thorough=True)
            else:
                sizes = {
                    Path(each["name"]).name: each["size"] for each in folder.fs.ls(folder.path, detail=True)
                }
                sums = Checksums.read(folder, manifest).files
                return [f"{folder}/{name}" for name in sums if sizes.get(name) != sums[name].size]
        except (DamagedError, FileNotFoundError) as error:
            return [error.path if isinstance(error, DamagedError) else str(folder)]
        return self._encoder_damage(manifest)

    def open(self, version: int, *, thorough: bool = False) -> VersionFiles:
        return open_version(self._folder, self._manifest(version), thorough=thorough)

    @contextmanager
    def view(self, version: int) -> Iterator[View]:
        yield EmbeddedView(self.open(version), OPERATOR)

    def documents(self, version: int) -> pa.Table:
        files = self.open(version, thorough=True)
        if not files.documents:
            return documents_in(
                each for row in files.nodes.scan(["occurrences"]) for each in row["occurrences"]
            )
        return files.documents[0].whole.select(DOCUMENTS.names).sort_by("id")

    def save(self, name: str, content: bytes) -> None:
        self._files.write(name, content)

    def switch(self, manifest: Manifest, *, expected: int | None, refreshed: datetime) -> None:
        number, status = self._read()
        if (status.live if status else None) != expected:
            raise ConflictError(OVERTAKEN)
        kept = {each.version: each for each in (status.versions if status else ())}
        if manifest.version not in kept and not self._pointer.version(manifest.version).exists(_MANIFEST):
            raise PsiragError(
                f"version {manifest.version} is not in {self._folder}; run `psirag index` again"
            )
        kept[manifest.version] = manifest
        self._swap(number, Status(live=manifest.version, refreshed=refreshed, versions=tuple(kept.values())))

    def retain(self, versions: Collection[int], *, erase: bool = False) -> None:
        number, status = self._read()
        if status:
            kept = tuple(each for each in status.versions if each.version in {*versions, status.live})
            if kept != status.versions:
                self._swap(number, status := status.model_copy(update={"versions": kept}))
            for name in set(self._files.names()) - {name for each in kept for name in each.files}:
                self._files.remove(name)
        self._remove_unlisted(status)

    def drop(self) -> None:
        for folder in (self._pointer.value.folder, self._folder / "versions", self._files):
            folder.clear()

    @property
    def _files(self) -> Folder:
        return self._folder / "files"

    def _encoder_damage(self, manifest: Manifest) -> list[str]:
        if not (name := manifest.encoder_file):
            return []
        folder = self._files
        whole = is_whole(Path(folder.child(name))) if folder.local else folder.exists(name)
        return [] if whole else [f"{folder}/{name}"]

    def _read(self) -> tuple[int, Status | None]:
        number, stored = self._pointer.value.read()
        return number, self._pointer.parse(stored) if stored else None

    def _swap(self, number: int, status: Status) -> None:
        if not self._pointer.value.swap(number, status.model_dump_json().encode()):
            raise ConflictError(OVERTAKEN)

    def _remove_unlisted(self, status: Status | None) -> None:
        listed = {str(manifest.version) for manifest in (status.versions if status else ())}
        for name in set((self._folder / "versions").names()) - listed:
            self._pointer.version(name).clear()

    def _manifest(self, version: int) -> Manifest:
        """The pointer's, or else that of a version that is only staged."""
        status = self.status()
        listed = [each for each in (status.versions if status else ()) if each.version == version]
        return listed[0] if listed else Manifest.parse(self._pointer.version(version).read(_MANIFEST))

    @staticmethod
    @contextmanager
    def _workspace(folder: Folder) -> Iterator[Path]:
        """Where to write the files of `folder`: there, or for object storage on this disk first."""
        if folder.local:
            Path(folder.path).mkdir(parents=True)
            yield Path(folder.path)
            return
        with TemporaryDirectory(prefix="psirag-") as scratch:
            yield Path(scratch)
            for file in Path(scratch).iterdir():
                folder.fs.put_file(str(file), folder.child(file.name))
