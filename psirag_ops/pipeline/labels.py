"""Labels a version's larger abstracts, reading only the chunks of samples that are new."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from psirag_ops.abstract import labels
from psirag_ops.arrays import Ints, digests, prefixes
from psirag_ops.errors import DamagedError
from psirag_ops.keys import mixed
from psirag_ops.pipeline.run import Run
from psirag_ops.work.cache import Cache, lookup

_CORPUS_SAMPLE = 2000  # chunks
_TASK_CHUNKS = 8192
_CHUNK_SECONDS = 1e-4  # of one core, roughly
_BATCH_NODES = 2048


def labels_cache(run: Run) -> Cache:
    """CANDIDATES, by a hash of the sample's texts."""
    return run.cache("labels", labels.CANDIDATES, labels.VERSION)


def label(run: Run, chunks: Cache, leaves: pa.Table, beneath: sparse.csr_array) -> pa.ListArray:
    """For each row of `beneath`, which has an inner node's leaves. It also writes `labels.parquet`.

    `leaves` are sorted by a hash, so the first of any set are a random draw from it.
    """
    sizes, cache = np.diff(beneath.indptr).astype(np.int64), labels_cache(run)
    large = np.flatnonzero(sizes >= labels.LEAST_CHUNKS)
    ends = beneath.indptr[large] + np.minimum(sizes[large], labels.SAMPLE)
    samples = [beneath.indices[start:end] for start, end in zip(beneath.indptr[large], ends, strict=True)]
    texts = prefixes(leaves["text_key"])
    keys = digests(mixed(np.array([texts[own] @ np.arange(1, 2 * len(own), 2) for own in samples], int)))
    run.folder.write_table("labels.parquet", pa.table({"key": keys}))
    if not len(large):
        return pa.array([[]] * len(sizes), pa.list_(pa.string()))

    missing, corpus = np.flatnonzero(cache.positions(keys) < 0), np.arange(min(len(leaves), _CORPUS_SAMPLE))
    wanted = np.unique(np.concatenate([corpus, *(samples[node] for node in missing)]))
    words, rows = _words(run, chunks, leaves, wanted)
    with cache.writer() as writer:
        for start in range(0, len(missing), _BATCH_NODES):
            batch = missing[start : start + _BATCH_NODES]
            found = labels.candidates(words, [rows[samples[node]] for node in batch])
            entries = [{"key": key, **own} for key, own in zip(keys.take(batch), found, strict=True)]
            writer.add(pa.Table.from_pylist(entries, labels.CANDIDATES))
    known = lookup(cache.get(keys), "key", keys)
    chosen = labels.choose(known, sizes[large], words.take(rows[corpus]), len(leaves))
    places = np.full(len(sizes), len(large))
    places[large] = np.arange(len(large))
    return pa.concat_arrays([chosen, pa.array([[]], chosen.type)]).take(places)


def _words(run: Run, chunks: Cache, leaves: pa.Table, wanted: Ints) -> tuple[pa.ListArray, Ints]:
    """`words_of` the `wanted` leaves, and each leaf's row there. Tasks read them as they are stored."""
    wanted = wanted[np.argsort(chunks.positions(leaves["content"].take(wanted)), kind="stable")]
    tasks = [leaves.take(wanted[at : at + _TASK_CHUNKS]) for at in range(0, len(wanted), _TASK_CHUNKS)]
    found = run.engine.for_work(_CHUNK_SECONDS * len(wanted)).map(partial(_read, chunks), tasks)
    rows = np.zeros(len(leaves), np.int64)
    rows[wanted] = np.arange(len(wanted))
    return pa.concat_arrays([table["words"].chunk(0) for table in found]), rows


def _read(chunks: Cache, leaves: pa.Table) -> pa.Table:
    """Titles are left out: a long document's would seem true of its chunks, whatever they say."""
    stored = chunks.get(leaves["content"], ["text_key", "text", "start", "end"])
    rows = lookup(stored, "text_key", leaves["text_key"])
    if rows["text"].null_count:
        raise DamagedError(str(chunks.folder))
    titled = pc.greater(pc.utf8_length(rows["text"]), pc.subtract(rows["end"], rows["start"]))
    passages = pc.if_else(titled, pc.replace_substring_regex(rows["text"], r"\A[^\n]*\n", ""), rows["text"])
    return pa.table({"words": labels.words_of(passages)})
