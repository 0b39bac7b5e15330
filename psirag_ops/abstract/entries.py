"""Abstracts as rows of their cache."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from psirag_ops.abstract.writer import Abstract
from psirag_ops.keys import digest
from psirag_ops.tables import ABSTRACTS

ENTRIES = pa.schema(
    [
        *map(ABSTRACTS.field, ("key", "text", "keywords", "writer", "text_key")),
        *[(count, pa.int32()) for count in ("tokens", "prompt_tokens", "completion_tokens")],
    ]
)
"""The key is the digest of the children's text keys in order, and for an extract their rough sizes."""


def to_entries(abstracts: Mapping[str, Abstract]) -> pa.Table:
    rows = [
        {**vars(abstract), "key": key, "text": abstract.summary, "text_key": digest(abstract.text)}
        for key, abstract in abstracts.items()
    ]
    return pa.Table.from_pylist(rows, ENTRIES)


def from_entries(table: pa.Table) -> Iterator[tuple[str, Abstract]]:
    for row in table.drop_columns("text_key").to_pylist():
        key, summary, keywords = row.pop("key"), row.pop("text"), tuple(row.pop("keywords"))
        yield key, Abstract(summary, keywords, **row)
