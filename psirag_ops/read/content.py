"""One file's bytes, as a format's reader sees them: unpacked, decoded and within the limits."""

import codecs
import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from psirag_ops.read.records import UnreadableError
from psirag_ops.settings.read import MB, ReadSettings

_MAX_STREAM_RATIO = 100
OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # also the wrapper of a password-protected file
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True)
class Content:
    file: IO[bytes]
    size: int
    gzipped: bool
    settings: ReadSettings

    def read(self) -> bytes:
        limit = int(self.settings.max_unpacked_mb * MB)
        data = self._open().read(limit + 1 if self.gzipped else -1)
        self.check_unpacked(len(data) if self.gzipped else 0)
        return data

    def decode(self, data: bytes, declared: str | None = None) -> str:
        """By the first that fits: a byte-order mark, UTF-8, the declared or configured encoding, Latin-1."""
        mark, marked = _byte_order_mark(data)
        data = data[len(mark) :]
        for encoding in (marked or "utf-8", declared or self.settings.encoding):
            with suppress(UnicodeError, LookupError):
                return data.decode(encoding)
        return data.decode("latin-1")

    def text(self) -> str:
        return "".join(self.lines(streamed=False))

    def lines(self, *, streamed: bool = True) -> Iterator[str]:
        """Each ends in "\\n". They are decoded one by one, so that a bad byte spoils no other line."""
        _, marked = _byte_order_mark(self._open().read(4))
        reader = io.TextIOWrapper(self._open(), marked or "latin-1", errors="replace")
        longest, total = int(self.settings.max_file_mb * MB), 0
        try:
            while line := reader.readline(longest + 1):
                if len(line) > longest:
                    raise UnreadableError(f"has a line over {longest / MB:g} MB; raise read.max_file_mb")
                if self.gzipped:
                    self.check_unpacked(total := total + len(line), streamed=streamed)
                if not line.isascii():
                    line = line.removeprefix("\ufeff") if marked else self.decode(line.encode("latin-1"))
                yield line
        finally:
            if not reader.closed:
                reader.detach()  # or it would close the file

    def package(self) -> io.BytesIO:
        """An Office file, once its directory shows that it unpacks within the limit."""
        data = self.read()
        if data.startswith(OLD_OFFICE):
            raise UnreadableError("is encrypted, or in the old Office format; save it again with no password")
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            self.check_unpacked(sum(member.file_size for member in archive.infolist()))
        return io.BytesIO(data)

    def inner(self, data: bytes) -> "Content":
        """A file that this one holds."""
        return Content(io.BytesIO(data), len(data), False, self.settings)

    def check_unpacked(self, size: int, *, streamed: bool = False) -> None:
        limit = max(self.settings.max_unpacked_mb * MB, self.size * _MAX_STREAM_RATIO * streamed)
        if size > limit:
            raise UnreadableError(f"unpacks to more than {limit / MB:g} MB; raise read.max_unpacked_mb")

    def _open(self) -> IO[bytes]:
        self.file.seek(0)
        return gzip.open(self.file) if self.gzipped else self.file  # type: ignore[return-value]


def _byte_order_mark(data: bytes) -> tuple[bytes, str | None]:
    if data.startswith(tuple(_MARKS)):
        return next(item for item in _MARKS.items() if data.startswith(item[0]))
    return b"", None
