"""The two jobs that an engine spreads over workers: hashing files, and parsing them into the caches."""

import hashlib
import io
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa

from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.read.formats import is_gzipped
from psirag_ops.read.listing import File, cause
from psirag_ops.read.records import Damage, Found, Record, Skip, UnreadableError, storable
from psirag_ops.settings.read import MB, ReadSettings
from psirag_ops.tables import RECORDS, TEXTS
from psirag_ops.text.markdown import one_line
from psirag_ops.work.cache import FLUSH_SECONDS, Cache

KEYS = pa.schema([("source", pa.string()), ("key", pa.string()), ("error", pa.string())])
"""Each file's key in the records cache, or why its bytes could not be had."""

PARSED = pa.schema(
    [
        ("key", pa.string()),
        ("content", pa.string()),  # a document's key in TEXTS, or a damaged part's mark
        *(field for field in RECORDS if field.name not in ("text", "pages")),
    ]
)
"""What one file's bytes hold, without the text. Every file has at least one row."""

_IN_MEMORY = 32 * MB
_BATCH_ROWS = 20_000
_MAX_TITLE = 2000
_FOR_RECORDS = {"id_field", "title_field", "text_fields", "date_format"}
_FOR_ALL = {"encoding", "max_file_mb", "max_unpacked_mb"}


@dataclass(frozen=True)
class ReadTask:
    root: Folder
    files: Sequence[File]
    settings: ReadSettings
    records: Cache
    texts: Cache


def hash_files(task: ReadTask) -> pa.Table:
    hasher = _Hasher(task)
    return _table([hasher.read(file) for file in task.files], KEYS)


def parse_files(task: ReadTask) -> pa.Table:
    """Returns the keys again, of the very bytes that were parsed: a file may have changed meanwhile."""
    hasher, sink, keys = _Hasher(task), _Sink(task), []
    for file in task.files:
        with io.BytesIO() if 0 < file.size < _IN_MEMORY else tempfile.TemporaryFile() as copy:
            keys.append(row := hasher.read(file, copy))
            if key := row[1]:
                sink.add(key, _parse(file, copy, task.settings, key))
    sink.flush()
    return _table(keys, KEYS)


def _parse(file: File, copy: IO[bytes], settings: ReadSettings, key: str) -> Iterator[Found]:
    from psirag_ops.read.content import Content  # a run with nothing new needs no parser

    read, empty = file.format.read, True
    try:
        for found in read(Content(copy, copy.tell(), is_gzipped(file.path), settings)):
            empty = False
            yield found
    except UnreadableError as error:
        yield Damage(str(error), mark=key)
    except (MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise  # says nothing of the file, so it must not be cached
    except BaseException as error:  # parsers raise all sorts, and a Rust panic is no Exception
        reason = f"is cut off, damaged or not really {file.format.name} ({type(error).__name__})"
        yield Damage(reason, mark=key)
    else:
        if empty:
            yield Skip("has no records")


class _Hasher:
    def __init__(self, task: ReadTask) -> None:
        self._root = task.root
        self._open: Any = io.FileIO if task.root.local else task.root.fs.open
        self._settings = {
            records: task.settings.model_dump_json(include=_FOR_ALL | _FOR_RECORDS if records else _FOR_ALL)
            for records in (False, True)
        }

    def read(self, file: File, copy: IO[bytes] | None = None) -> tuple[str, str | None, str | None]:
        """A row of KEYS. A failure to write `copy` is the machine's, not the file's, and is raised."""
        sha = hashlib.sha256()
        for block in self._blocks(file):
            if isinstance(block, Exception):
                return file.path, None, f"cannot be read ({cause(block)})"
            sha.update(block)
            if copy is not None:
                copy.write(block)
        kind = file.format.name + ".gz" * is_gzipped(file.path)
        return file.path, digest(sha.hexdigest(), kind, self._settings[file.format.records]), None

    def _blocks(self, file: File) -> Iterator[bytes | Exception]:
        size = min(MB, file.size + io.DEFAULT_BUFFER_SIZE)
        try:
            with self._open(self._root.child(file.path)) as opened:
                while block := opened.read(size):
                    yield block
        except Exception as error:
            yield error


class _Sink:
    """Texts reach their cache before the records that point to them, so a crash leaves none dangling."""

    def __init__(self, task: ReadTask) -> None:
        self._task = task
        self._seen: set[str] = set()
        self._texts: dict[str, tuple[Any, ...]] = {}
        self._characters = 0
        self._rows: list[tuple[Any, ...]] = []
        self._tables: list[pa.Table] = []
        self._flushed = time.monotonic()

    def add(self, key: str, found: Iterator[Found]) -> None:
        if key in self._seen:  # one file became a copy of another after it was hashed
            return
        self._seen.add(key)
        for item in found:
            self._rows.append((key, *self._row(item)))
            if self._characters > _IN_MEMORY or len(self._rows) >= _BATCH_ROWS:
                self._spill()
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Only between files, because one key's rows must share a segment."""
        self._spill()
        self._task.records.put(pa.concat_tables(self._tables))
        self._tables, self._flushed = [], time.monotonic()

    def _row(self, item: Found) -> tuple[Any, ...]:
        place = storable(item.place)
        if isinstance(item, Damage):
            return item.mark, place, item.id, None, None, item.readers, storable(item.reason), True
        if isinstance(item, Record) and (text := storable(item.text)) and not text.isspace():
            title = one_line(storable(item.title))[:_MAX_TITLE]
            content = digest(title, text, str(item.pages or ""))
            self._texts[content] = content, title, text, item.pages
            self._characters += len(text)
            return content, place, item.id, title, item.metadata, item.readers, None, False
        reason = item.reason if isinstance(item, Skip) else "has no text"
        return None, place, None, None, None, None, reason, False

    def _spill(self) -> None:
        if self._texts:
            cache = self._task.texts
            cache.put(_table([self._texts[content] for content in cache.missing(self._texts)], TEXTS))
        self._tables.append(_table(self._rows, PARSED))
        self._texts, self._characters, self._rows = {}, 0, []


def _table(rows: Sequence[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()
