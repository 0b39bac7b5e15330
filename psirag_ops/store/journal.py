"""A version's lists for `psirag changes`: the documents that changed, and what was skipped."""

import pyarrow as pa
import pyarrow.parquet as pq

from psirag_ops.user_cache import content_name

ENTRIES = pa.schema(
    [
        ("change", pa.string()),  # one of KINDS
        ("id", pa.string()),  # of the document; for what was skipped, its place in the source
        ("reason", pa.string()),
        ("was", pa.string()),  # a moved document's earlier id or file
        ("readers", pa.list_(pa.string())),  # of the entry: null is everyone, and [] only the operator
    ]
)
KINDS = ("added", "changed", "moved", "deleted", "readers", "skipped")
_SUFFIX = ".journal"


def to_file(entries: pa.Table) -> tuple[str, bytes]:
    """Its name, which is a hash of its content, and that content."""
    pq.write_table(entries, sink := pa.BufferOutputStream(), compression="zstd")
    return content_name(content := sink.getvalue().to_pybytes(), _SUFFIX), content


def from_file(name: str, content: bytes) -> pa.Table | None:
    """None if it is damaged or missing."""
    return pq.read_table(pa.BufferReader(content)) if content_name(content, _SUFFIX) == name else None
