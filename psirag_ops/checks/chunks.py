"""After chunking: no document is lost, and every chunk can be embedded whole."""

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Ints, prefixes, rows_of
from psirag_ops.checks.cached import has_text, measure
from psirag_ops.checks.suite import Between, IsTrue, Suite, Unique
from psirag_ops.engine.protocol import Engine
from psirag_ops.work.cache import Cache


def chunk_suites(
    engine: Engine, cache: Cache, documents: pa.Table, leaves: pa.Table, texts: Ints, max_tokens: int
) -> list[Suite]:
    """For `documents` and `leaves`, or just the new ones. `texts` has the key of every leaf's text."""
    chunks = measure(engine, cache, documents["content"], _chunk_facts)
    remedy = f"remove the cache {cache.folder} and run `psirag index` again"
    return [
        Suite(
            "documents",
            pa.table({"id": documents["id"], "chunked": pc.is_in(documents["content"], chunks["content"])}),
            [Unique("document ids are unique", "id"), IsTrue("every document has a chunk", "chunked")],
            remedy,
        ),
        Suite(
            "chunks",
            chunks.append_column("has_leaf", [rows_of(prefixes(chunks["id"]), texts) >= 0]),
            [
                IsTrue("no chunk is empty", "has_text"),
                Between(f"every chunk has 1 to {max_tokens:,} tokens", "tokens", 1, max_tokens),
                IsTrue("every chunk's offsets span a part of its text", "offsets_fit"),
                IsTrue("every chunk has a leaf", "has_leaf"),
            ],
            remedy,
        ),
        Suite(
            "leaves",
            leaves.select(["id", "content"]).append_column(
                "has_chunk", pc.is_in(leaves["text_key"], chunks["id"])
            ),
            [Unique("leaf ids are unique", "id"), IsTrue("every leaf is a chunk of the corpus", "has_chunk")],
            remedy,
        ),
    ]


def _chunk_facts(chunks: pa.Table) -> pa.Table:
    span = pc.subtract(chunks["end"], chunks["start"])
    starts_inside = pc.and_(pc.greater_equal(chunks["start"], 0), pc.greater(span, 0))
    fit = pc.and_(starts_inside, pc.less_equal(span, pc.utf8_length(chunks["text"])))
    return pa.table(
        {
            "id": chunks["text_key"],
            "content": chunks["key"],
            "has_text": has_text(chunks["text"]),
            "tokens": pc.fill_null(chunks["tokens"], 0),
            "offsets_fit": pc.fill_null(fit, False),
        }
    )
