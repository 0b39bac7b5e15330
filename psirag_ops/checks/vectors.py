"""After embedding: every node has a finite unit vector of the encoder's width."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.checks.cached import measure
from psirag_ops.checks.suite import Between, IsTrue, Suite
from psirag_ops.engine.protocol import Engine
from psirag_ops.work.cache import Cache, lookup
from psirag_ops.work.vectors import VectorCache

_TOLERANCE = 1e-3
# Read without the width, or a wrong one would end in an Arrow error that names no row.
_ANY_WIDTH = pa.schema([("key", pa.string()), ("vector", pa.list_(pa.float32()))])


def vector_suite(name: str, engine: Engine, vectors: VectorCache, nodes: pa.Table) -> Suite:
    """`nodes` has an `id` and a `text_key`."""
    stored = measure(engine, Cache(vectors.cache.folder, _ANY_WIDTH), nodes["text_key"], _vector_facts)
    found = lookup(stored, "key", nodes["text_key"])
    width = vectors.encoder.dimensions
    facts = {
        **{column: nodes[column] for column in ("id", "content") if column in nodes.column_names},
        "embedded": pc.is_valid(found["key"]),
        # A missing vector fails the first expectation alone.
        "width": pc.fill_null(found["width"], width),
        "finite": pc.fill_null(found["finite"], True),
        "norm": pc.fill_null(found["norm"], 1.0),
    }
    return Suite(
        name,
        pa.table(facts),
        [
            IsTrue("every text has a vector", "embedded"),
            Between(f"every vector has {width:,} dimensions", "width", width, width),
            IsTrue("every vector is finite", "finite"),
            Between("every vector has unit length", "norm", 1 - _TOLERANCE, 1 + _TOLERANCE),
        ],
        f"remove the cache {vectors.cache.folder} and run `psirag index` again; "
        "if the same rows fail, the encoder is at fault, so choose another with --embed-model",
    )


def _vector_facts(rows: pa.Table) -> pa.Table:
    lists = rows["vector"].combine_chunks()
    widths = pc.fill_null(pc.list_value_length(lists), 0).to_numpy()
    values = lists.flatten().to_numpy(zero_copy_only=False)
    squares = np.zeros(len(lists), np.float32)
    with np.errstate(all="ignore"):
        squares[widths > 0] = np.add.reduceat(np.square(values), (np.cumsum(widths) - widths)[widths > 0])
    finite = np.isfinite(squares)
    norms = np.sqrt(np.where(finite, squares, 1), dtype=np.float64)
    return pa.table({"key": rows["key"], "width": widths, "finite": finite, "norm": norms})
