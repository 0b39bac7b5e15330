"""A mailbox: mails one after another, each under a line that starts with "From ". It is read as a stream."""

import gzip
import re
from collections.abc import Iterator

from psirag_ops.keys import digest
from psirag_ops.read.content import Content
from psirag_ops.read.formats import eml
from psirag_ops.read.formats.mail import from_mail
from psirag_ops.read.records import Damage, Found, Skip, UnreadableError
from psirag_ops.settings.read import MB

# Not every program escapes a body's "From ", so the line must also have a time or be only a dash.
_ENVELOPE = re.compile(rb"From (?:-?\s*$|\S.* \d\d?:\d\d\b.*\d{4}|\S+ .*\d{4} \d\d?:\d\d)")
_HEADER = re.compile(rb"[!-9;-~]+:")
_ESCAPED = re.compile(rb"^>(?=>*From )", re.MULTILINE)
_MOZILLA_STATUS = re.compile(rb"^X-Mozilla-Status: ([0-9a-fA-F]{4})", re.MULTILINE)
_MARKED_DELETED = re.compile(rb"^X-Status: [A-Z]*D", re.MULTILINE)
_EXPUNGED = 0x8
_LONGEST_LINE = 64 * 1024  # a longer one is read in pieces


def read(content: Content) -> Iterator[Found]:
    for number, data in enumerate(_messages(content), 1):
        place = f"message {number}"
        if data is None:
            yield Skip(f"is larger than {content.settings.max_file_mb:g} MB; raise read.max_file_mb", place)
        elif _is_deleted(re.split(rb"\n\r?\n", data, maxsplit=1)[0]):
            yield Skip("is marked as deleted", place)
        else:
            try:
                yield from from_mail(eml.parse(_ESCAPED.sub(b"", data), content), content, place)
            except UnreadableError as error:
                yield Damage(str(error), place, mark=digest(ascii(data)))
            except (ValueError, LookupError, RecursionError) as error:
                yield Damage(f"is not a valid mail ({type(error).__name__})", place, mark=digest(ascii(data)))


def _messages(content: Content) -> Iterator[bytes | None]:
    """None stands for one that is over the limit."""
    content.file.seek(0)
    file = gzip.open(content.file) if content.gzipped else content.file  # noqa: SIM115 (it owns nothing)
    lines, size, limit = list[bytes](), 0, content.settings.max_file_mb * MB
    envelope = b""
    while line := file.readline(_LONGEST_LINE):
        if envelope and _HEADER.match(line):
            if size > len(envelope) + 4:
                yield b"".join(lines[:-1]) if size <= limit else None
            lines, size = [], 0
        envelope = (
            line if line.startswith((b"From ", b"\xef\xbb\xbfFrom ")) and _ENVELOPE.search(line) else b""
        )
        if (size := size + len(line)) <= limit:
            lines.append(line)
        if content.gzipped:
            content.check_unpacked(file.tell(), streamed=True)
    if any(map(bytes.strip, lines)):
        yield b"".join(lines) if size <= limit else None


def _is_deleted(headers: bytes) -> bool:
    """Mail programs leave a deleted mail in the file until they compact it."""
    status = _MOZILLA_STATUS.search(headers)
    return bool((status and int(status[1], 16) & _EXPUNGED) or _MARKED_DELETED.search(headers))
