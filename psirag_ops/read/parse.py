"""One file's bytes to rows for the caches. This runs in the parser's process, so it imports no Arrow."""

import io
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from psirag_ops.keys import digest
from psirag_ops.read.content import Content
from psirag_ops.read.formats import Format
from psirag_ops.read.records import Damage, Found, Record, Skip, UnreadableError, storable
from psirag_ops.settings.read import ReadSettings
from psirag_ops.text.markdown import one_line

Row = tuple[tuple[Any, ...], tuple[Any, ...] | None]
"""A row of PARSED and, for a document, its row of TEXTS."""

_MAX_TITLE = 2000
_BATCH_ROWS = 500
_BATCH_SECONDS = 0.2


class ParseJob(NamedTuple):
    key: str
    format: Format
    gzipped: bool
    data: bytes | str
    """The bytes, or the path of a local copy of them."""


def parse(settings: ReadSettings, job: ParseJob) -> Generator[list[Row], None, None]:
    """The file's rows, in batches. There is at least one row."""
    rows, sent = [], time.monotonic()
    for found in _read(job, settings):
        rows.append(to_row(job.key, found))
        if len(rows) >= _BATCH_ROWS or time.monotonic() - sent > _BATCH_SECONDS:
            yield rows
            rows, sent = [], time.monotonic()
    yield rows


def _read(job: ParseJob, settings: ReadSettings) -> Iterator[Found]:
    read, empty = job.format.read, True
    with io.BytesIO(job.data) if isinstance(job.data, bytes) else Path(job.data).open("rb") as file:
        try:
            for found in read(Content(file, file.seek(0, io.SEEK_END), job.gzipped, settings)):
                empty = False
                yield found
        except UnreadableError as error:
            yield Damage(str(error), mark=job.key)
        except (MemoryError, ImportError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise  # says nothing of the file, so it must not be cached
        except BaseException as error:  # parsers raise all sorts, and a Rust panic is no Exception
            reason = f"is cut off, damaged or not really {job.format.name} ({type(error).__name__})"
            yield Damage(reason, mark=job.key)
        else:
            if empty:
                yield Skip("has no records")


def to_row(key: str, item: Found) -> Row:
    place = storable(item.place)
    if isinstance(item, Damage):
        parsed = key, item.mark, place, item.id, None, None, item.readers, storable(item.reason), True
        return (*parsed, item.anchor, False, None, None), None
    if isinstance(item, Record) and (text := storable(item.text)) and not text.isspace():
        title = one_line(storable(item.title))[:_MAX_TITLE]
        content = digest(title, text, str(item.pages or ""))
        row = key, content, place, item.id, title, item.metadata, item.readers, None, False
        return (*row, item.anchor, item.narrows, item.paragraphs, item.quotes), (
            content,
            title,
            text,
            item.pages,
        )
    reason = item.reason if isinstance(item, Skip) else "has no text"
    return (key, None, place, None, None, None, None, reason, False, None, False, None, None), None
