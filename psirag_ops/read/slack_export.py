"""Finds Slack exports in a listing, as folders or zips, and makes one File of each channel.

A thread runs over several days' files, and its names are in `users.json`. So a channel's bytes are its
names and all its days, and it is parsed again when any of them changes.
"""

import json
import posixpath
import re
import unicodedata
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.read.formats import Format
from psirag_ops.read.groups import common_readers
from psirag_ops.read.listing import File, Listing, Problem, cause
from psirag_ops.read.patterns import Patterns, ReaderRules
from psirag_ops.settings.read import MB, ReadSettings

SLACK = Format("a Slack channel", "slack", "", 30, streamed=True)

_DAY = re.compile(r"(?:(.*)/)?([^/]+)/\d{4}-\d\d-\d\d\.json")
_PUBLIC, _PRIVATE = "channels.json", ("groups.json", "mpims.json", "dms.json")
_SIGNS = (_PUBLIC, "mpims.json", "dms.json")
_USERS = ("org_users.json", "users.json")
_ABOUT_THE_EXPORT = re.compile(
    r"(channels|groups|mpims|dms|(org_)?users|integration_logs|canvases|lists|file_conversations"
    r"|huddle_transcripts|content_flags)\.json"
)
_UPLOADS = "__uploads"  # where export tools put the files of all channels, the private ones too
_UTF8_NAME = 0x800
_MAX_RATIO = 100


class _Zip:
    """Opened once in each process that reads channels from it, since its directory may be long."""

    def __init__(self, root: Folder, path: str) -> None:
        self.root, self.path = root, path

    def __reduce__(self) -> tuple[Any, ...]:
        return _Zip, (self.root, self.path)

    @cached_property
    def archive(self) -> zipfile.ZipFile:
        file = self.root.fs.open(self.root.child(self.path))
        weakref.finalize(self, file.close)
        return zipfile.ZipFile(file)

    @cached_property
    def members(self) -> dict[str, zipfile.ZipInfo]:
        """By their paths below SOURCE, as if the zip were a folder."""
        found = {}
        for member in self.archive.infolist():
            name = member.filename
            if not member.flag_bits & _UTF8_NAME:  # Slack writes UTF-8 without saying so
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            if not (member.is_dir() or name.startswith("__MACOSX/")):
                found[f"{self.path}/{name}"] = member
        return found


@dataclass(frozen=True)
class _Channel:
    """Gives each part as a line with its length and name, and then its bytes."""

    about: bytes
    users: bytes
    days: list[str]
    archive: _Zip | None

    def __call__(self, root: Folder) -> Iterator[bytes]:
        yield b"%d channel\n%s%d users\n" % (len(self.about), self.about, len(self.users))
        yield self.users
        for path in self.days:
            data = _read(root, self.archive, path)
            yield b"%d %s\n%s" % (len(data), posixpath.basename(path).encode(), data)


def gather(listing: Listing, settings: ReadSettings) -> None:
    """Put channels in the place of their files. One that is not public is reported until it has readers."""
    for problem in [problem for problem in listing.problems if problem.path.lower().endswith(".zip")]:
        if "unknown type" in problem.reason:
            _gather_zip(listing, settings, problem)
    for folder, channels in _exports(listing.files).items():
        # The lists are looked for on the disk, since `include` and `exclude` may have left them out.
        if any(listing.root.exists(posixpath.join(folder, name)) for name in _SIGNS):
            listing.files[:] = _Export(listing, settings, folder, None).replace(listing.files, channels)
    listing.files.sort(key=lambda file: file.path)


def _gather_zip(listing: Listing, settings: ReadSettings, problem: Problem) -> None:
    archive, left_out = _Zip(listing.root, problem.path), Patterns(settings.exclude)
    try:
        members = archive.members
    except Exception as error:  # it may have been an export, whose threads are then kept
        listing.problems.remove(problem)
        reason = f"is cut off, or cannot be opened as a zip ({cause(error)})"
        listing.problems.append(Problem(problem.path, reason, unreadable=True))
        return
    files = [File(path, each.file_size, SLACK) for path, each in members.items() if not left_out.match(path)]
    exports = _exports([File(path, 0, SLACK) for path in members])
    if not (folders := [name for name in exports if any(f"{name}/{sign}" in members for sign in _SIGNS)]):
        return
    listing.problems.remove(problem)
    limit = max(
        settings.max_unpacked_mb * MB, _MAX_RATIO * sum(each.compress_size for each in members.values())
    )
    if sum(each.file_size for each in members.values()) > limit:
        reason = f"unpacks to more than {limit / MB:g} MB; raise read.max_unpacked_mb"
        listing.problems.append(Problem(problem.path, reason, unreadable=True))
        return
    exports = _exports(files)
    for folder in folders:
        files = _Export(listing, settings, folder, archive).replace(files, exports.get(folder, {}))
    for file in files:
        if not file.bundle:
            listing.problems.append(
                Problem(file.path, "is in a zip, of which only messages are read; unpack it")
            )
            continue
        listing.files.append(file)
        if target := listing.targets.get(problem.path):
            listing.targets[file.path] = target + file.path.removeprefix(problem.path)


def _exports(files: list[File]) -> dict[str, dict[str, list[File]]]:
    """Files that are named after days, by the folder that may be an export and then by channel."""
    found: dict[str, dict[str, list[File]]] = {}
    for file in files:
        if file.path.endswith(".json") and (day := _DAY.fullmatch(file.path)):
            found.setdefault(day[1] or "", {}).setdefault(day[2], []).append(file)
    return found


def _read(root: Folder, archive: _Zip | None, path: str) -> bytes:
    return archive.archive.read(archive.members[path]) if archive else root.read(path)


class _Export:
    def __init__(self, listing: Listing, settings: ReadSettings, folder: str, archive: _Zip | None) -> None:
        self._listing, self._settings, self._archive = listing, settings, archive
        self._prefix = f"{folder}/" if folder else ""
        self._rules = ReaderRules(settings.readers)
        self._patterns = [Patterns([pattern]) for pattern in reversed(settings.readers)]

    def replace(self, files: list[File], channels: dict[str, list[File]]) -> list[File]:
        """`files`, with this export's days as channels, and without what it must not show."""
        try:
            public = self._by_folder(_PUBLIC)
            private = {name: each for part in _PRIVATE for name, each in self._by_folder(part).items()}
            names = {user["id"]: _name(user) for part in _USERS for user in self._list(part)}
        except Exception as error:  # without the lists, nothing tells which channels are public
            reason = f"is in a Slack export whose lists of channels and users cannot be read ({cause(error)})"
            self._listing.problems.extend(Problem(self._prefix + name, reason, True) for name in channels)
            return [file for file in files if self._part(file) not in channels and not self._is_list(file)]
        names |= {channel["id"]: channel["name"] for channel in public.values() if "name" in channel}
        users = json.dumps(names, sort_keys=True).encode()
        made, closed = [], set()
        for name in sorted(channels.keys() | private.keys() | {_UPLOADS}):
            key = unicodedata.normalize("NFC", name)
            is_open = key in public and key not in private and not public[key].get("is_private")
            if not (is_open or self._is_named(name)):
                closed.add(name)
            elif name in channels:
                about = public.get(key) or private.get(key, {})
                made.append(self._channel(name, about, channels[name], users))
        present = set(map(self._part, files))
        for name in sorted(closed & present):
            reason = (
                "is a private channel or direct messages in a Slack export; to index it, give its folder a "
                f'pattern of its own in read.readers, like "{name}/" = ["a group"]'
            )
            self._listing.problems.append(Problem(self._prefix + name, reason))
        days = {file.path for each in channels.values() for file in each}
        others = (file for file in files if file.path not in days and not self._is_list(file))
        return made + [file for file in others if self._part(file) not in closed]

    def _channel(self, name: str, about: dict[str, Any], days: list[File], users: bytes) -> File:
        path = f"{self._prefix}{name}/*.json"
        readers, kept = self._rules.readers(path), []
        for day in sorted(days, key=lambda day: day.path):
            target = self._listing.targets.get(day.path, day.path)
            if common_readers(map(self._rules.readers, {day.path, target})) != readers:
                reason = (
                    "has other readers than the rest of its Slack channel; give the whole channel the same"
                )
                self._listing.problems.append(Problem(day.path, reason))
            elif day.size > self._settings.max_file_mb * MB:
                reason = f"is larger than {self._settings.max_file_mb:g} MB; raise read.max_file_mb"
                self._listing.problems.append(Problem(day.path, reason))
            else:
                kept.append(day)
        facts = {"name": unicodedata.normalize("NFC", name)}
        if "members" in about and ("name" not in about or name.startswith("mpdm-")):
            facts["members"] = about["members"]
        channel = _Channel(json.dumps(facts).encode(), users, [day.path for day in kept], self._archive)
        versions = [day.version or "" for day in kept]
        version = (
            digest(path, channel.about.decode(), users.decode(), *versions)
            if kept and all(versions)
            else None
        )
        return File(path, sum(day.size for day in kept) + len(users), SLACK, version, bundle=channel)

    def _is_named(self, name: str) -> bool:
        """Whether its readers come from a pattern that names it, and not from one for the whole export."""
        own, any_other = (f"{self._prefix}{folder}/*.json" for folder in (name, "\x01"))
        deciding = next((pattern for pattern in self._patterns if pattern.match(own)), None)
        return deciding is not None and not deciding.match(any_other)

    def _part(self, file: File) -> str:
        """The name directly below the export's folder that a file has, or lies under."""
        return file.path[len(self._prefix) :].partition("/")[0] if file.path.startswith(self._prefix) else ""

    def _is_list(self, file: File) -> bool:
        return _ABOUT_THE_EXPORT.fullmatch(self._part(file)) is not None

    def _by_folder(self, name: str) -> dict[str, dict[str, Any]]:
        return {
            unicodedata.normalize("NFC", each.get("name") or each["id"]): each for each in self._list(name)
        }

    def _list(self, name: str) -> list[dict[str, Any]]:
        try:
            return list(json.loads(_read(self._listing.root, self._archive, self._prefix + name)))
        except (FileNotFoundError, KeyError):
            return []


def _name(user: dict[str, Any]) -> str:
    profile = user.get("profile") or {}
    names = user.get("real_name"), profile.get("real_name"), profile.get("display_name"), user.get("name")
    return str(next(filter(None, names), user["id"]))
