"""Which files SOURCE holds. What cannot be listed is a problem to report, never an absence."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from psirag_ops.errors import InputError, UnavailableError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.read.formats import Format, format_of
from psirag_ops.read.patterns import Patterns
from psirag_ops.read.records import storable
from psirag_ops.settings.read import MB, ReadSettings
from psirag_ops.work.layout import MARKER

_LOCK_FILES = ("~$", ".~lock.")
_LISTINGS_AT_ONCE = 16
# As s3fs, gcsfs and adlfs name them.
_VERSION_FIELDS = ("ETag", "generation", "etag")
_TIME_FIELDS = ("LastModified", "updated", "last_modified")


class File(NamedTuple):
    path: str
    """Below SOURCE, with forward slashes."""
    size: int
    format: Format
    version: str | None = None
    """In object storage, a digest that changes when the object does."""
    sha: str | None = None
    """The SHA-256 of its bytes, if an earlier scan hashed this version."""
    bundle: Callable[[Folder], Iterator[bytes]] | None = None
    """Gives the bytes, for several files that are read as one, such as a Slack channel's days."""


class Problem(NamedTuple):
    path: str
    reason: str
    unreadable: bool = False
    """Whether the documents at or below `path` may still exist."""


@dataclass(frozen=True)
class Listing:
    root: Folder
    files: list[File] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    targets: dict[str, str] = field(default_factory=dict)
    """For each link that stays inside SOURCE, the path that it leads to."""


class _Entry(NamedTuple):
    name: str
    kind: Literal["file", "directory", "link", "other"]
    size: int = 0
    version: str | None = None


def list_source(source: Folder, settings: ReadSettings, work: Folder, label: str = "SOURCE") -> Listing:
    """Raises FileNotFoundError if there is no such file or folder. `label` names it in errors."""
    try:
        try:
            found = source.fs.info(os.path.realpath(source.path) if source.local else source.path)
        except PermissionError:  # a policy that allows `docs/*` refuses questions about the key `docs`
            found = {"type": "directory"}
        if found["type"] == "directory":
            return _Walker(source, settings, work).walk()
    except (FileNotFoundError, InputError):
        raise
    except Exception as error:  # each file system has errors of its own
        raise UnavailableError(
            f"cannot list {label} ({cause(error)}); check its address and access"
        ) from None
    parent, _, name = source.path.rpartition("/")
    walker = _Walker(Folder(source.fs, parent), settings, work)
    walker.add(name, _remote_entry(source.path, found))
    return walker.listing


def cause(error: Exception) -> str:
    """Without the error's own text, which may hold an address with a password in it."""
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__


class _Walker:
    def __init__(self, root: Folder, settings: ReadSettings, work: Folder) -> None:
        self.listing = Listing(root)
        self._root = root
        self._settings = settings
        self._include, self._exclude = Patterns(settings.include), Patterns(settings.exclude)
        self._work = _below(root, work.path) if work.fs.protocol == root.fs.protocol else None

    def walk(self) -> Listing:
        folders = [""]
        while folders:
            level, folders = folders, []
            for folder, entries in zip(level, self._list_all(level), strict=True):
                folders += self._visit(folder, entries)
        self.listing.files.sort(key=lambda file: file.path)
        return self.listing

    def _list_all(self, folders: list[str]) -> Iterator[list[_Entry] | Exception]:
        """Object stores are asked for several folders at once, since each takes a round trip."""

        def listed(folder: str) -> list[_Entry] | Exception:
            try:
                return list(self._entries(folder))
            except Exception as error:
                return error

        with ThreadPoolExecutor(_LISTINGS_AT_ONCE) as threads:
            yield from (threads.map if self._root.fs.async_impl else map)(listed, folders)

    def _visit(self, folder: str, entries: list[_Entry] | Exception) -> Iterator[str]:
        """Add a folder's files, and yield its folders."""
        if isinstance(entries, Exception):
            if not folder:
                raise entries
            self._report(folder, f"cannot be listed ({cause(entries)})", unreadable=True)
            return
        if (folder or ".") == self._work or any(entry.name == MARKER for entry in entries):
            if not folder:
                raise InputError("SOURCE is an index's own folder; give the index a folder of its own")
            return
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            if self._left_out(path, entry):
                continue
            if not path.isascii() and storable(path) != path:
                self._report(storable(path), "its name is not UTF-8; rename it")
            elif entry.kind == "directory":
                yield path
            else:
                self.add(path, entry)

    def add(self, path: str, entry: _Entry) -> None:
        limit = self._settings.max_file_mb
        if entry.kind == "link" and self._root.local:
            self._follow(path)
        elif entry.kind != "file":
            self._report(path, "is not a regular file")
        elif (kind := format_of(path)) is None:
            self._report(path, "is of an unknown type; convert it, or leave it out with read.exclude")
        elif entry.size > limit * MB and not kind.streamed:
            self._report(path, f"is larger than {limit:g} MB; raise read.max_file_mb", unreadable=True)
        else:
            self.listing.files.append(File(path, entry.size, kind, entry.version))

    def _left_out(self, path: str, entry: _Entry) -> bool:
        if entry.name.startswith(_LOCK_FILES) or (entry.name.startswith(".") and not self._settings.hidden):
            return True
        if self._settings.include and entry.kind != "directory" and not self._include.match(path):
            return True
        return self._exclude.match(path)

    def _follow(self, path: str) -> None:
        link = Path(self._root.child(path))
        if (target := _below(self._root, str(link))) is None:
            self._report(path, "is a link that leaves SOURCE")
        elif os.path.isdir(link):  # noqa: PTH112 (Path.is_dir raises when access is denied)
            self._report(path, "is a link to a folder, which is read under its own name")
        else:
            self.listing.targets[path] = target
            try:
                self.add(path, _Entry(link.name, "file" if link.is_file() else "other", link.stat().st_size))
            except OSError as error:
                deleted = isinstance(error, FileNotFoundError)
                self._report(path, f"is a broken link ({cause(error)})", unreadable=not deleted)

    def _entries(self, folder: str) -> Iterator[_Entry]:
        path = self._root.child(folder) if folder else self._root.path
        if not self._root.local:
            for item in self._root.fs.ls(path, detail=True):
                if (full := item["name"].rstrip("/")).strip("/") != path.strip("/"):
                    yield _remote_entry(full, item)
            return
        with os.scandir(path) as entries:  # several times as fast as fsspec's listing
            yield from map(_local_entry, entries)

    def _report(self, path: str, reason: str, *, unreadable: bool = False) -> None:
        self.listing.problems.append(Problem(path, reason, unreadable))


def _remote_entry(path: str, info: Mapping[str, Any]) -> _Entry:
    version = None
    if tag := next(filter(None, map(info.get, _VERSION_FIELDS)), None):
        # The time guards against an object that was replaced as it was read, and later restored.
        written = next(filter(None, map(info.get, _TIME_FIELDS)), "")
        version = digest(path, str(tag), str(info["size"]), str(written))
    return _Entry(path.rpartition("/")[2], info["type"], info["size"] or 0, version)


def _local_entry(entry: os.DirEntry[str]) -> _Entry:
    if entry.is_symlink():
        return _Entry(entry.name, "link")
    if not entry.is_file():
        return _Entry(entry.name, "directory" if entry.is_dir() else "other")
    try:
        return _Entry(entry.name, "file", entry.stat().st_size)
    except OSError:
        return _Entry(entry.name, "file")  # reading it will fail too, and say why


def _below(root: Folder, path: str) -> str | None:
    """`path` relative to `root`, with links resolved; None if it is outside."""
    inner, outer = (Path(os.path.realpath(p) if root.local else p) for p in (path, root.path))
    return inner.relative_to(outer).as_posix() if inner.is_relative_to(outer) else None
