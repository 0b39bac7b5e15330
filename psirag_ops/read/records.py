"""What a file holds: documents, and reasons for the parts that gave none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Control characters, and what bytes above 127 become when text in another encoding is read as Western.
_NOISE = re.compile("[\0-\x08\x0e-\x1a\x7f-\x9f¡-¶¸-ÿ‚ƒ„ˆ‰Š‹ŒŽ˜š›œžŸ\ufffd]")
_SAMPLE = 400
_LEAST_NOISE = 12


class UnreadableError(Exception):
    """A file or a record is damaged. The message is the reason in the report, and never quotes its text."""


@dataclass(frozen=True, slots=True)
class Record:
    text: str
    title: str = ""
    place: str = ""
    """Like "line 7". Empty when the file is one document."""
    id: str | None = None
    pages: Sequence[int] | None = None
    metadata: str = "{}"
    readers: Sequence[str] | None = None
    anchor: str | None = None
    """Follows `path#` in the id of a record that has no id, or whose id is taken. None: its digest."""
    narrows: bool = False
    """Its readers hold together with its path's, not in their place."""
    paragraphs: Sequence[int] | None = None
    """Hashes of what a mail says itself."""
    quotes: Sequence[int] | None = None
    """Hashes of the quoted paragraphs that this form of a mail leaves out."""


@dataclass(frozen=True, slots=True)
class Skip:
    """Left out, and known to hide no document."""

    reason: str
    place: str = ""


@dataclass(frozen=True, slots=True)
class Damage:
    """A part that could not be read, so the documents that stood there keep their last good text."""

    reason: str
    place: str = ""
    id: str | None = None
    readers: Sequence[str] | None = None
    """The record's id and readers, as far as they can be made out."""
    mark: str | None = None
    """Set if it may hide documents other than `id`. The same damage has the same mark in the next run."""
    anchor: str | None = None


Found = Record | Skip | Damage


def name_pages(numbers: Sequence[int], noun: str = "page") -> str:
    """A place for the report, like "page 2, 5-9". The numbers ascend."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return f"{noun} " + ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def storable(text: str) -> str:
    """Of the same length, without NUL (Postgres refuses it) or lone surrogates (UTF-8 has none)."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub(lambda found: " " if found[0] == "\0" else "\ufffd", text)


def require_text(text: str) -> None:
    """Refuse what would be indexed as gibberish."""
    sample = text[:_SAMPLE].rstrip("\0") or text[:_SAMPLE]
    if len(_NOISE.findall(sample)) >= max(_LEAST_NOISE, len(sample) / 3):
        raise UnreadableError(
            "is binary, or text in an unknown encoding; save it as UTF-8 or set read.encoding"
        )
