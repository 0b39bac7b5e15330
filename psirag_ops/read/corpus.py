"""Reads each of a corpus's sources, whatever its kind."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from psirag_ops.errors import InputError, RefusedError
from psirag_ops.folder import Folder
from psirag_ops.read import slack_export
from psirag_ops.read.files import read_files
from psirag_ops.read.listing import Listing, list_source
from psirag_ops.read.source import Contents, Source
from psirag_ops.read.streams import parse_query, parse_rows, parse_table, row_contents
from psirag_ops.settings.sources import FROM_PYTHON, SourceSettings


def read_source(
    source: Source,
    origin: SourceSettings,
    readers: Callable[[str], list[str] | None],
    *,
    records: Iterable[Mapping[str, Any]] | None,
    hashes: Mapping[str, str],
    confirmed: bool,
) -> Contents:
    """Raises RefusedError if its path is missing, and UnavailableError if it cannot be listed or queried."""
    if origin.query:
        return row_contents(source, "query", parse_query(source, origin), readers)
    if origin.table:
        return row_contents(source, "table", parse_table(source, origin.table), readers)
    if origin.path == FROM_PYTHON:
        if records is None:
            raise InputError(
                f"{source.label} of this index is records from a Python program, which cannot be read again "
                "from here; give them to psirag_ops.refresh"
            )
        return row_contents(source, "records", parse_rows(records, source.settings, source.texts), readers)
    root = Folder.at(origin.path or "")
    try:
        listing = list_source(root, source.settings, source.work, source.label)
    except (FileNotFoundError, NotADirectoryError):
        if not confirmed:
            where = f" {root}" if root.local else ""  # a URL may hold a password
            raise RefusedError(
                f"{source.label}{where} does not exist; check the path, or confirm with --yes that it is "
                "now empty"
            ) from None
        listing = Listing(root)
    slack_export.gather(listing, source.settings)
    return read_files(source, listing, readers, hashes)
