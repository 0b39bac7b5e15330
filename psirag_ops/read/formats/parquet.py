"""Parquet: one record a row, read a batch at a time."""

import io
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import pyarrow.parquet as pq

from psirag_ops.read.content import Content
from psirag_ops.read.fields import Fields
from psirag_ops.read.records import Found, UnreadableError

_BATCH_ROWS = 1024


def read(content: Content) -> Iterator[Found]:
    file = pq.ParquetFile(io.BytesIO(content.read()) if content.gzipped else content.file)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    content.check_unpacked(sum(group.total_byte_size for group in groups), streamed=True)
    fields = Fields(content.settings)
    # pandas saves row numbers as a column, which would change every record's metadata after an insert.
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UnreadableError(f"has two columns named {twice[0]!r}")
    batches = (batch.select(names) for batch in file.iter_batches(_BATCH_ROWS))
    rows = chain.from_iterable(batch.to_pylist(maps_as_pydicts="lossy") for batch in batches)
    for number, row in enumerate(rows, 1):
        yield fields.record(row, f"row {number}")
