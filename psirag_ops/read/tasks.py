"""The two jobs that an engine spreads over workers: hashing files, and parsing them into the caches."""

import hashlib
import io
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.read.formats import has_ocr, is_gzipped
from psirag_ops.read.isolation import Limits, Stopped, run_isolated
from psirag_ops.read.listing import File, cause
from psirag_ops.read.parse import ParseJob, Row, parse, to_row
from psirag_ops.read.records import Damage, Found
from psirag_ops.settings.read import MB, ReadSettings
from psirag_ops.tables import RECORDS, TEXTS
from psirag_ops.work.cache import FLUSH_SECONDS, Cache

KEYS = pa.schema([(name, pa.string()) for name in ("source", "key", "error", "sha")])
"""Each file's key in the records cache and the SHA-256 of its bytes, or why it could not be read."""
_Key = tuple[str, str | None, str | None, str | None]

PARSED = pa.schema(
    [
        ("key", pa.string()),
        ("content", pa.string()),  # a document's key in TEXTS, or a damaged part's mark
        *(field for field in RECORDS if field.name not in ("text", "pages")),
        ("anchor", pa.string()),
        ("narrows", pa.bool_()),
        ("paragraphs", pa.list_(pa.int64())),
        ("quotes", pa.list_(pa.int64())),
    ]
)
"""What one file's bytes hold, without the text. Every file has at least one row."""

_IN_MEMORY = 32 * MB
_BATCH_ROWS = 20_000
_BATCH_FILES = 512
_BATCH_BYTES = 4 * MB
_FOR_RECORDS = {"id_field", "title_field", "text_fields", "date_format"}
_FOR_ALL = {"encoding", "max_file_mb", "max_unpacked_mb", "max_parse_seconds", "max_memory_mb"}


@dataclass(frozen=True)
class ReadTask:
    root: Folder
    files: Sequence[File]
    settings: ReadSettings
    records: Cache
    texts: Cache


def hash_files(task: ReadTask) -> pa.Table:
    hasher = _Hasher(task)
    return _table(
        [hasher.known(file, file.sha) if file.sha else hasher.read(file) for file in task.files], KEYS
    )


def parse_files(task: ReadTask) -> pa.Table:
    """Returns the keys again, of the very bytes that were parsed: a file may have changed meanwhile."""
    hasher, sink = _Hasher(task), _Sink(task.texts)
    keys: list[_Key] = []
    seen: set[str] = set()
    for files in _batches(task.files):
        with ExitStack() as copies:
            jobs = []
            for file in files:
                small = 0 < file.size < _IN_MEMORY
                copy = io.BytesIO() if small else copies.enter_context(tempfile.NamedTemporaryFile())
                keys.append(row := hasher.read(file, copy))
                if (key := row[1]) and key not in seen:  # a file may have become a copy of another
                    seen.add(key)
                    copy.flush()
                    data = copy.getvalue() if isinstance(copy, io.BytesIO) else copy.name
                    jobs.append(ParseJob(key, file.format, is_gzipped(file.path), data))
            _parse(jobs, task, sink)
    task.records.put(sink.take())
    failed = sink.abandoned
    return _table([(row[0], None, failed[row[1]], None) if row[1] in failed else row for row in keys], KEYS)


def store_records(found: Iterable[Found], texts: Cache) -> pa.Table:
    """For records that come from no file: put their texts in `texts`, and return their PARSED rows."""
    sink = _Sink(texts)
    for item in found:
        sink.add([to_row("", item)])
    return sink.take()


def _batches(files: Sequence[File]) -> Iterator[list[File]]:
    """Small files go to the parser's process together, since each exchange costs more than parsing one."""
    batch, size = list[File](), 0
    for file in files:
        batch.append(file)
        size += file.size or _BATCH_BYTES
        if size >= _BATCH_BYTES or len(batch) >= _BATCH_FILES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _parse(jobs: list[ParseJob], task: ReadTask, sink: "_Sink") -> None:
    settings = task.settings
    limits = Limits(settings.max_parse_seconds, settings.max_memory_mb)
    with closing(run_isolated(partial(parse, settings), jobs, limits)) as results:
        for job, result in results:
            if result is None:
                if sink.is_due():
                    task.records.put(sink.take())
            elif not isinstance(result, Stopped):
                sink.add(result)
            elif result.repeatable:
                sink.add([to_row(job.key, Damage(result.reason, mark=job.key))])
            else:
                sink.abandoned[job.key] = result.reason


class _Hasher:
    def __init__(self, task: ReadTask) -> None:
        self._root = task.root
        self._open: Any = io.FileIO if task.root.local else task.root.fs.open
        self._settings = {
            records: task.settings.model_dump_json(include=_FOR_ALL | _FOR_RECORDS if records else _FOR_ALL)
            for records in (False, True)
        }

    def read(self, file: File, copy: IO[bytes] | None = None) -> _Key:
        """A row of KEYS. A failure to write `copy` is the machine's, not the file's, and is raised."""
        sha = hashlib.sha256()
        for block in self._blocks(file):
            if isinstance(block, Exception):
                return file.path, None, f"cannot be read ({cause(block)})", None
            sha.update(block)
            if copy is not None:
                copy.write(block)
        return self.known(file, sha.hexdigest())

    def known(self, file: File, sha: str) -> _Key:
        kind = file.format.name + ".gz" * is_gzipped(file.path) + "+OCR" * (file.format.ocr and has_ocr())
        return file.path, digest(sha, kind, self._settings[file.format.records]), None, sha

    def _blocks(self, file: File) -> Iterator[bytes | Exception]:
        size = min(MB, file.size + io.DEFAULT_BUFFER_SIZE)
        try:
            if file.bundle:
                yield from file.bundle(self._root)
                return
            with self._open(self._root.child(file.path)) as opened:
                while block := opened.read(size):
                    yield block
        except Exception as error:
            yield error


class _Sink:
    """Texts reach their cache before the records that point to them, so a crash leaves none dangling."""

    def __init__(self, texts: Cache) -> None:
        self._cache = texts
        self.abandoned: dict[str, str] = {}
        """Keys not to cache, with the reason. The machine may be at fault, so the next run retries."""
        self._texts: dict[str, tuple[Any, ...]] = {}
        self._characters = 0
        self._rows: list[tuple[Any, ...]] = []
        self._tables: list[pa.Table] = []
        self._taken = time.monotonic()

    def add(self, rows: list[Row]) -> None:
        for parsed, text in rows:
            self._rows.append(parsed)
            if text:
                self._texts[text[0]] = text
                self._characters += len(text[2])
        if self._characters > _IN_MEMORY or len(self._rows) >= _BATCH_ROWS:
            self._spill()

    def is_due(self) -> bool:
        return time.monotonic() - self._taken > FLUSH_SECONDS

    def take(self) -> pa.Table:
        """The PARSED rows so far. Only between files, because one key's rows must share a segment."""
        self._spill()
        rows = pa.concat_tables(self._tables)
        self._tables, self._taken = [], time.monotonic()
        if self.abandoned:
            return rows.filter(pc.invert(pc.is_in(rows["key"], pa.array(list(self.abandoned)))))
        return rows

    def _spill(self) -> None:
        if self._texts:
            self._cache.put(_table([self._texts[key] for key in self._cache.missing(self._texts)], TEXTS))
        self._tables.append(_table(self._rows, PARSED))
        self._texts, self._characters, self._rows = {}, 0, []


def _table(rows: Sequence[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()
