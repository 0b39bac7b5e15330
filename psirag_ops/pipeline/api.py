"""`psirag_ops.refresh`: `psirag index` for Python programs, which may also give the records themselves."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from psirag_ops.errors import InputError
from psirag_ops.pipeline import refresh as pipeline
from psirag_ops.pipeline.definition import load_definition
from psirag_ops.pipeline.report import Report
from psirag_ops.progress import Progress
from psirag_ops.read.streams import as_rows
from psirag_ops.settings.sources import FROM_PYTHON

Location = str | os.PathLike[str]
Records = Iterable[Mapping[str, Any]]


def refresh(
    source: Location | Records | None = None,
    index: Location | None = None,
    *,
    sources: Mapping[str, Location | Records | Mapping[str, Any]] | None = None,
    config: Location | None = None,
    confirmed: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Report:
    """Make the index equal to its sources, as `psirag index` does, and return the run's report.

    `source` is a path, a URL, an iterable of dicts or a data frame. It is the whole corpus: a record that
    it no longer has is deleted. Each of the named `sources` is one of those, or a dict of its settings,
    with any records under "records". `settings` are the settings file's keys, as in `llm={"url": ...}`.
    `confirmed` is the command's `--yes`.

    Raises a `PsiragError`, or whatever an iterable raises. Either way nothing is deleted.
    """
    records: dict[str, Records] = {}

    def path(name: str, given: Location | Records) -> str:
        if isinstance(given, str | os.PathLike):
            return os.fspath(given)
        records[name] = _Once(as_rows(given))
        return FROM_PYTHON

    named = {}
    for name, given in (sources or {}).items():
        keys: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"records": given}
        if (place := keys.pop("records", keys.get("path"))) is not None:
            keys["path"] = path(name, place)
        if isinstance(keys.get("database"), str):
            keys["database"] = SecretStr(keys["database"])
        named[name] = keys
    definition = load_definition(
        Path(config) if config else None,
        source=None if source is None else path("", source),
        index=None if index is None else os.fspath(index),
        sources=named or None,
        **settings,
    )
    return pipeline.refresh(definition, Progress(quiet=not progress), confirmed=confirmed, records=records)


class _Once:
    """A generator that is read a second time would look like an empty source."""

    def __init__(self, rows: Records) -> None:
        self._rows: Records | None = rows

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        if (rows := self._rows) is None:
            raise InputError(
                "a damaged cache was repaired, and the records are needed again; repeat the call"
            )
        self._rows = None if isinstance(rows, Iterator) else rows
        return iter(rows)
