"""The chunk and embed stages: from documents to leaves, and each leaf's vector."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.chunk import chunk_documents
from psirag_ops.embed.describe import pinned_tokenizer
from psirag_ops.errors import InputError, PsiragError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.pipeline.run import Run
from psirag_ops.pipeline.scan import texts_cache
from psirag_ops.store.manifest import EncoderInfo, Usage
from psirag_ops.store.scope import values_of
from psirag_ops.tables import LEAVES, PLACES
from psirag_ops.work.cache import Cache, lookup
from psirag_ops.work.vectors import VectorCache
from psirag_ops.work.words import analyze

T = TypeVar("T")
Wanted = Sequence[tuple[str, str]]
"""Chunks, each as its document's content key and its own text key."""

_MAX_TASKS = 256


class _Job(NamedTuple):
    label: str
    least: int
    """Items in one task."""
    seconds: float
    """Of one core for each item, roughly."""
    holds_gil: bool = False


_CUTTING = _Job("chunk", 64, 0.01)
_ANALYZING = _Job("analyze", 5000, 5e-4, holds_gil=True)
_EMBEDDING = _Job("embed", 256, 0.03)


def chunk(run: Run) -> None:
    """Cut the documents that are new, and write `leaves.parquet` and `places.parquet`."""
    documents, texts = run.folder.read_table("documents.parquet"), texts_cache(run)
    missing = run.chunks.missing(documents["content"])
    # In the order that they are stored, so that each task reads few segments.
    stored = texts.get(missing, ["key"])["key"].to_pylist() if missing else []
    if len(stored) < len(missing):
        raise PsiragError(f"texts are missing from {texts.folder}; delete {run.work / 'cache'} and run again")
    cut = partial(_cut, texts, run.chunks, run.pins, run.encoder, run.chunk_tokens)
    _run_tasks(run, _CUTTING, cut, stored)

    chunks = run.chunks.get(
        documents["content"], ["key", "start", "end", "section", "page", "text_key", "tokens"]
    )
    owners = pa.table(
        {
            "key": documents["content"],
            "document": np.arange(len(documents), dtype=np.int32),
            "partition": _partitions(documents, run.settings.partition_by),
        }
    )
    order = [(column, "ascending") for column in ("partition", "text_key", "key", "start")]
    places = chunks.join(owners, "key", join_type="inner").sort_by(order)
    pairs = zip(places["partition"].to_pylist(), places["text_key"].to_pylist(), strict=True)
    ids = pa.array([digest(*pair) for pair in pairs], pa.string())
    places = places.append_column("id", ids).append_column("content", places["key"])
    run.folder.write_table(
        "leaves.parquet", lookup(places, "id", pc.unique(ids)).select(LEAVES.names).cast(LEAVES)
    )
    run.folder.write_table("places.parquet", places.select(PLACES.names).cast(PLACES))


def embed(run: Run) -> None:
    """Give each distinct text that is new its terms, links and vector."""
    leaves = run.folder.read_table("leaves.parquet", ["content", "text_key"])
    words, vectors = run.words, run.vectors
    _run_tasks(run, _ANALYZING, partial(_analyze, run.chunks, words), _lacking(run, leaves, words))
    lacking = _lacking(run, leaves, vectors.cache)
    _run_tasks(run, _EMBEDDING, partial(_embed, run.chunks, vectors), lacking)
    run.spend(Usage(embedded=len(lacking)))


def _cut(
    texts: Cache, chunks: Cache, pins: Folder, encoder: EncoderInfo, cap: int, keys: Sequence[str]
) -> None:
    tokenizer = pinned_tokenizer(pins, encoder.revision)
    with chunks.writer() as writer:
        for part in texts.parts(keys):
            writer.add(chunk_documents(part, tokenizer, encoder.document_prompt, cap))


def _analyze(chunks: Cache, words: Cache, wanted: Wanted) -> None:
    analyze(words, _texts(chunks, wanted))


def _embed(chunks: Cache, vectors: VectorCache, wanted: Wanted) -> None:
    vectors.embed(_texts(chunks, wanted))


def _texts(chunks: Cache, wanted: Wanted) -> list[str]:
    contents, text_keys = zip(*wanted, strict=True)
    return list(lookup(chunks.get(contents, ["text_key", "text"]), "text_key", text_keys)["text"].to_pylist())


def _lacking(run: Run, leaves: pa.Table, cache: Cache) -> Wanted:
    """The distinct texts that `cache` lacks, in the order that they are stored."""
    missing = pa.array(cache.missing(leaves["text_key"]), pa.string())
    if not len(missing):
        return []
    chunks = run.chunks.get(lookup(leaves, "text_key", missing)["content"], ["key", "text_key"])
    chunks = chunks.take(np.sort(pc.index_in(missing, chunks["text_key"]).to_numpy()))
    return list(zip(chunks["key"].to_pylist(), chunks["text_key"].to_pylist(), strict=True))


def _run_tasks(run: Run, job: _Job, work: Callable[[Sequence[T]], None], items: Sequence[T]) -> None:
    if not items:
        return
    engine = run.engine.for_work(job.seconds * len(items))
    size = max(job.least, -(-len(items) // min(_MAX_TASKS, 16 * engine.workers)))
    tasks = [items[start : start + size] for start in range(0, len(items), size)]
    with run.progress.bar(job.label, len(items)) as advance:
        for done in engine.map(partial(_counted, work), tasks, holds_gil=job.holds_gil):
            advance(done["items"][0].as_py())


def _counted(work: Callable[[Sequence[T]], None], items: Sequence[T]) -> pa.Table:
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
