"""A version as a store takes it in: rows of nodes and of documents, each under a hash of all that it holds.

Versions share most of their rows, so a store compares keys and asks only for the rows that it lacks.
"""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import Floats, Ints, Mask
from psirag_ops.keys import digest
from psirag_ops.tables import DOCUMENTS

_STRINGS = pa.list_(pa.string())

OCCURRENCE = pa.struct(
    [
        ("document_id", pa.string()),
        ("title", pa.string()),
        ("source", pa.string()),
        ("start", pa.int32()),
        ("end", pa.int32()),
        ("section", pa.string()),
        ("page", pa.int32()),
        ("readers", _STRINGS),
        ("document", pa.int64()),  # a key in STORED_DOCUMENTS. Format 1 has the `metadata` itself instead.
    ]
)
BOUND = pa.struct([("field", pa.int64()), ("at_least", pa.float64()), ("at_most", pa.float64())])

NODES = pa.schema(
    [
        # What a query gets back.
        ("id", pa.string()),
        ("layer", pa.int16()),
        ("text", pa.large_string()),  # a chunk as embedded, or an abstract's summary
        ("keywords", _STRINGS),  # empty for a chunk
        ("writer", pa.string()),  # null for a chunk
        ("size", pa.int32()),  # distinct chunks beneath it; 1 for a chunk
        ("children", _STRINGS),
        ("occurrences", pa.list_(OCCURRENCE)),  # sorted by document and offset; empty for an abstract
        # What a scope tests. A chunk passes if any of its documents may; an abstract only if all do.
        ("audiences", pa.list_(_STRINGS)),  # empty when public; an empty audience admits nobody
        ("tags", pa.list_(pa.int64())),
        ("bounds", pa.list_(BOUND)),
        # What finds it.
        ("terms", pa.large_string()),  # `text.terms.terms`, joined by spaces
        ("links", pa.list_(pa.int64())),  # keys from `text.links`; empty for an abstract
        ("root", pa.bool_()),
        ("key", pa.int64()),  # 63 bits. It changes whenever any column or vector of the row does.
    ]
)
READ_COLUMNS = NODES.names[: NODES.names.index("audiences")]

STORED_DOCUMENTS = DOCUMENTS.append(pa.field("key", pa.int64()))


def document_keys(documents: pa.Table) -> Ints:
    """A hash of all that each row of DOCUMENTS says. Its content key stands for its title and text."""
    import pyarrow.compute as pc

    hashes = bytearray()
    for batch in documents.to_batches(65_536):
        readers = pc.binary_join_element_wise("[", pc.binary_join(batch["readers"], "\x1f"), "")
        fields = [
            *(batch[name] for name in ("id", "source", "content", "metadata", "own")),
            readers.fill_null(""),
        ]
        rows = pc.binary_join_element_wise(*(field.cast(pa.string()) for field in fields), "\0")
        hashes += b"".join([sha256(row).digest()[:8] for row in rows.cast(pa.binary()).to_pylist()])
    return (np.frombuffer(hashes, np.uint64) >> 1).astype(np.int64)


def documents_in(occurrences: Iterable[Mapping[str, Any]]) -> pa.Table:
    """DOCUMENTS, as far as the occurrences of format 1 tell: they do not have the content keys."""
    found = {place["document_id"]: place for place in occurrences}
    rows = [{**found[name], "id": name, "content": digest(), "own": False} for name in sorted(found)]
    return pa.Table.from_pylist(rows, DOCUMENTS)


class Nodes(NamedTuple):
    """Some rows of NODES, in no order, with a unit vector and a centroid for each."""

    table: pa.Table
    vectors: Floats
    centroids: Floats
    """The mean of the children's centroids, normalised. A chunk's is its vector."""


class Rows(Protocol):
    """One version. Only the keys are at hand: rows are assembled when asked for, in bounded batches."""

    @property
    def keys(self) -> Ints:
        """Of every node, by layer and id, so the chunks come first."""

    @property
    def document_keys(self) -> Ints:
        """Of every document, by id."""

    @property
    def encoder_file(self) -> Path | None:
        """The file that the manifest's `encoder_file` names, for a store that lacks it."""

    def nodes(self, wanted: Mask) -> Iterator[Nodes]:
        """Those whose place in `keys` is `wanted`. Later batches are assembled while one is consumed."""

    def documents(self, wanted: Mask) -> Iterator[pa.Table]:
        """STORED_DOCUMENTS, for those whose place in `document_keys` is `wanted`."""

    def sample(self) -> Floats:
        """The vectors of up to 10,000 chunks, drawn evenly."""
