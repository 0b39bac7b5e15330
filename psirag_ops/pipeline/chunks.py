"""The chunk and embed stages: from documents to leaves, and each leaf's vector."""

import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import prefixes, spans
from psirag_ops.chunk import chunk_documents
from psirag_ops.embed.describe import pinned_tokenizer
from psirag_ops.errors import DamagedError, InputError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.pipeline.run import Run
from psirag_ops.store.manifest import EncoderInfo, Usage
from psirag_ops.store.scope import values_of
from psirag_ops.tables import LEAVES, PLACES
from psirag_ops.work.cache import Cache, chunk_texts, lookup
from psirag_ops.work.vectors import VectorCache

_WORTH_PROCESSES = 20_000  # items
_MOST_ITEMS = 8192  # in one task, which holds their text


class _Work(NamedTuple):
    label: str
    least: int
    """Items in one task."""
    seconds: float
    """Of one core for each item, roughly."""
    holds_gil: bool = False
    on_gpu: bool = False


_CUTTING = _Work("chunk", 64, 0.01, holds_gil=True)
_EMBEDDING = _Work("embed", 256, 0.03, on_gpu=True)


def chunk(run: Run) -> None:
    """Cut the documents that are new, and write `leaves.parquet` and `places.parquet`."""
    documents, texts = run.table("documents"), run.texts
    missing = pa.array(run.chunks.missing(documents["content"]), pa.string())
    positions = texts.positions(missing)
    if (positions < 0).any():
        raise DamagedError(str(texts.folder))
    cut = partial(_cut, texts, run.chunks, run.pins, run.encoder, run.chunk_tokens)
    _run_tasks(run, _CUTTING, cut, pa.table({"key": missing}).take(np.argsort(positions)), run.chunks)

    places = _places(run, documents)
    partitions = _partitions(documents, run.settings.partition_by).take(places["document"])
    ranks = pc.rank(partitions, tiebreaker="dense").to_numpy().astype(np.int64)
    text_keys = prefixes(places["text_key"])
    order = np.lexsort((places["start"].to_numpy(), prefixes(places["key"]), text_keys, ranks))
    places = places.append_column("partition", partitions).rename_columns({"key": "content"}).take(order)
    first = (np.diff(ranks[order], prepend=-1) != 0) | (np.diff(text_keys[order], prepend=-1) != 0)
    leaves = places.filter(first)
    ids = pa.array(map(digest, leaves["partition"].to_pylist(), leaves["text_key"].to_pylist()), pa.string())
    run.folder.write_table(
        "leaves.parquet", leaves.append_column("id", ids).select(LEAVES.names).cast(LEAVES)
    )
    places = places.append_column("id", ids.take(np.cumsum(first) - 1))
    run.folder.write_table("places.parquet", places.select(PLACES.names).cast(PLACES))


def _places(run: Run, documents: pa.Table) -> pa.Table:
    """Every document's chunks, without their text, and with its row as `document`. Copies share theirs."""
    chunks = run.chunks.get(
        documents["content"], ["key", "start", "end", "section", "page", "text_key", "tokens"]
    )
    keys, contents = prefixes(chunks["key"]), prefixes(documents["content"])
    order, rows = np.argsort(keys), np.argsort(contents)
    starts, ends = (keys[order].searchsorted(contents[rows], side) for side in ("left", "right"))
    return chunks.take(order[spans(starts, ends - starts)]).append_column(
        "document", [np.repeat(rows, ends - starts)]
    )


def embed(run: Run) -> None:
    """Give each distinct text that is new its vector."""
    leaves, vectors = run.table("leaves", "content", "text_key"), run.vectors
    lacking = lookup(leaves, "text_key", vectors.cache.missing(leaves["text_key"]))
    lacking = lacking.take(np.argsort(run.chunks.positions(lacking["content"])))
    _run_tasks(run, _EMBEDDING, partial(_embed, run.chunks, vectors), lacking, vectors.cache)
    run.spend(Usage(embedded=len(lacking)))


def _cut(texts: Cache, chunks: Cache, pins: Folder, encoder: EncoderInfo, cap: int, wanted: pa.Table) -> None:
    tokenizer = pinned_tokenizer(pins, encoder.revision)
    with chunks.writer() as writer:
        for part in texts.parts(wanted["key"]):
            writer.add(chunk_documents(part, tokenizer, encoder.document_prompt, cap))


def _embed(chunks: Cache, vectors: VectorCache, leaves: pa.Table) -> None:
    vectors.embed(chunk_texts(chunks, leaves).to_pylist())


def _run_tasks(
    run: Run, kind: _Work, work: Callable[[pa.Table], None], items: pa.Table, filled: Cache
) -> None:
    """`items` come in the order that they are stored, so that each task reads few segments."""
    if not len(items):
        return
    engine, items = run.engine.for_work(kind.seconds * len(items)), items.combine_chunks()
    size = min(_MOST_ITEMS, max(kind.least, -(-len(items) // (16 * engine.workers))))
    if kind.on_gpu and len(items) > kind.least and engine.gpus:
        size = min(_MOST_ITEMS, -(-len(items) // engine.gpus))
    # Threads keep two cores busy. Worker processes cost a second and 150 MB each, and use any number.
    in_processes = kind.holds_gil and engine.workers > 2 and len(items) > _WORTH_PROCESSES
    tasks = [items.take(np.arange(at, min(at + size, len(items)))) for at in range(0, len(items), size)]
    with run.progress.bar(kind.label, len(items)) as advance:
        for done in engine.map(partial(_counted, work), tasks, holds_gil=in_processes):
            advance(done["items"][0].as_py())
            filled.compact()  # tasks save every few seconds, for hours


def _counted(work: Callable[[pa.Table], None], items: pa.Table) -> pa.Table:
    work(items)
    return pa.table({"items": [len(items)]})


def _partitions(documents: pa.Table, field: str | None) -> pa.Array:
    """Documents that lack the field share one partition."""
    if field is None:
        return pa.repeat("", len(documents))
    if field in ("document_id", "source", "title"):
        return documents[field.removeprefix("document_")]
    if field == "readers":
        values = [
            None if readers is None else sorted(readers) for readers in documents["readers"].to_pylist()
        ]
    else:
        values = [values_of(field, orjson.loads(stored)) for stored in documents["metadata"].to_pylist()]
        if values and not any(values):
            raise InputError(
                f"no document has the field {field!r} that `partition_by` names; check its spelling"
            )
    return pa.array(map(json.dumps, values), pa.string(), size=len(values))
