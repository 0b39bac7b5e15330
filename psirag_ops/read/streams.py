"""Sources that are rows: a SQL query, a table in Spark's catalog, or an iterable from Python.

Rows are streamed. Their texts go to the cache a batch at a time, and only new texts are written.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from psirag_ops.errors import InputError, PsiragError, UnavailableError, needs_extra
from psirag_ops.read.fields import Fields
from psirag_ops.read.source import FILES, Contents, Source
from psirag_ops.read.tasks import PARSED, store_records
from psirag_ops.settings.read import ReadSettings
from psirag_ops.settings.sources import SourceSettings, database_variable
from psirag_ops.work.cache import Cache

_BATCH_ROWS = 1000


def row_contents(
    source: Source, path: str, parsed: pa.Table, readers: Callable[[str], list[str] | None]
) -> Contents:
    """PARSED rows as the contents of one file at `path`."""
    files = pa.table([[path], parsed["key"][:1]], schema=FILES) if len(parsed) else FILES.empty_table()
    return replace(source.contents(files, parsed, readers), files=FILES.empty_table())


def as_rows(records: Iterable[Mapping[str, Any]]) -> Iterable[Mapping[str, Any]]:
    """The rows of a data frame, of any library that exports Arrow streams. Anything else as it is."""
    if not hasattr(records, "__arrow_c_stream__"):
        return records
    try:
        return _batch_rows(pa.RecordBatchReader.from_stream(records))
    except pa.ArrowException as error:
        column = f" ({error.args[-1]})" if len(error.args) > 1 else ""  # the first would quote a value
        raise InputError(
            f"a column of the data frame has values of several types{column}; give it one, or pass dicts"
        ) from None


def parse_query(source: Source, settings: SourceSettings) -> pa.Table:
    with needs_extra("sql"):
        import sqlalchemy
        from sqlalchemy.exc import ArgumentError, ProgrammingError, SQLAlchemyError

    variable = database_variable(source.name)
    if not settings.database:
        raise InputError(f"{source.label} is a query, and needs its database's URL; give it as {variable}")
    try:
        url = sqlalchemy.make_url(settings.database.get_secret_value())
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        database = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise PsiragError(f"{source.label} needs the database driver {error.name}; install it") from None
    except (ArgumentError, ValueError):  # the message would quote the URL
        raise InputError(
            f"the database of {source.label} is not a URL like postgresql://user:password@host/name, "
            f"or its SQLAlchemy dialect is not installed; check {variable}"
        ) from None
    # With no parameters, `%` and `:` in the query are plain text. The transaction is never committed.
    options: dict[str, Any] = {"yield_per": _BATCH_ROWS, "no_parameters": True, "postgresql_readonly": True}
    try:
        with database.connect().execution_options(**options) as connection:
            result = connection.exec_driver_sql(settings.query or "")
            names = _distinct_columns(source, result.keys())
            rows = (dict(zip(names, row, strict=True)) for row in result)
            return parse_rows(rows, source.settings, source.texts)
    except SQLAlchemyError as error:
        said = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
        said = said.replace(url.password, "***") if url.password else said
        kind = InputError if isinstance(error, ProgrammingError) else UnavailableError
        raise kind(
            f"the query of {source.label} failed ({said}); check it, its database and {variable}"
        ) from None


def parse_table(source: Source, table: str) -> pa.Table:
    """The executors parse the rows and write the texts; the driver gets the rest."""
    from psirag_ops.engine.spark import SparkEngine

    if not isinstance(source.engine, SparkEngine):
        raise InputError(f'{source.label} is a Spark table; set engine = "spark", or give --engine spark')
    from py4j.protocol import Py4JError
    from pyspark.errors import AnalysisException, ParseException, PySparkException
    from pyspark.sql.pandas.types import from_arrow_schema

    session = source.engine.session
    try:
        session.catalog.refreshTable(table)  # a session that outlives a run remembers the table's files
        frame = session.table(table)
        _distinct_columns(source, frame.columns)
        parse = partial(_parse_partition, source.settings, source.texts)
        parsed: pa.Table = frame.mapInArrow(parse, from_arrow_schema(PARSED)).toArrow()
    except (Py4JError, PySparkException) as error:
        kind = InputError if isinstance(error, AnalysisException | ParseException) else UnavailableError
        said = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise kind(f"Spark cannot read the table of {source.label} ({said}); check its name") from None
    return parsed.cast(PARSED)


def _parse_partition(
    settings: ReadSettings, texts: Cache, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    yield from parse_rows(_batch_rows(batches), settings, texts).to_batches()


def _batch_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    pieces = (batch[n : n + _BATCH_ROWS] for batch in batches for n in range(0, len(batch), _BATCH_ROWS))
    # pandas exports its row numbers, which would change every record's metadata after an insert.
    pieces = (p.select([n for n in p.column_names if not n.startswith("__index_level_")]) for p in pieces)
    return chain.from_iterable(piece.to_pylist(maps_as_pydicts="lossy") for piece in pieces)


def parse_rows(rows: Iterable[Mapping[str, Any]], settings: ReadSettings, texts: Cache) -> pa.Table:
    fields = Fields(settings)
    found = (fields.record(_named(row, number), f"row {number}") for number, row in enumerate(rows, 1))
    return store_records(found, texts)


def _named(row: object, number: int) -> Mapping[str, Any]:
    if not isinstance(row, Mapping) or not all(isinstance(name, str) for name in row):
        raise InputError(
            f"record {number} is a {type(row).__name__}; give each as a dict with text keys, "
            'like {"id": "7", "text": "..."}'
        )
    return row


def _distinct_columns(source: Source, columns: Iterable[str]) -> list[str]:
    counts = Counter(name for name in columns)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"{source.label} has several columns named {repeated[0]!r}; rename them with AS")
    return list(counts)
