"""Joins a run's tables and the caches into the nodes that a store publishes."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from psirag_ops.arrays import Floats, Ints, list_column, list_rows
from psirag_ops.pipeline import access
from psirag_ops.pipeline.run import Run
from psirag_ops.store.nodes import NODES, OCCURRENCE, abstract_text
from psirag_ops.text.links import document_keys
from psirag_ops.work.cache import Cache, lookup
from psirag_ops.work.words import analyze

_BATCH = 50_000  # its rows are numbered in 16 bits, which sort in linear time


class Assembly:
    """A run's `Parts`. The table is made anew each time that it is asked for, and is not kept."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._leaves = run.folder.read_table("leaves.parquet", ["id", "text_key", "content"]).sort_by("id")
        self._tree = run.folder.read_table("tree.parquet").sort_by(
            [("layer", "ascending"), ("id", "ascending")]
        )

    @property
    def table(self) -> pa.Table:
        run, leaves, column = self._run, self._leaves, self._column
        documents, abstracts = run.folder.read_table("documents.parquet").combine_chunks(), self._abstracts()
        places = run.folder.read_table("places.parquet")
        places = places.sort_by([("id", "ascending"), ("document", "ascending"), ("start", "ascending")])
        place_rows = pc.index_in(places["id"], leaves["id"]).to_numpy().astype(np.int64)
        holders, shape = places["document"].to_numpy().astype(np.int64), self._shape()
        occurrences = _occurrences(places, documents, place_rows, len(leaves))
        held = shape.append_column("occurrences", column("occurrences", occurrences, []))
        tags, bounds = access.facets(held, documents, holders)

        new = lookup(abstracts, "text_key", run.abstract_words.missing(abstracts["text_key"]))
        for batch in new.to_batches(_BATCH):
            summaries = list(map(abstract_text, batch["text"].to_pylist(), batch["keywords"].to_pylist()))
            analyze(run.abstract_words, summaries, linked=False)
        columns = dict(zip(held.column_names, held.columns, strict=True)) | {
            "keywords": column("keywords", [], abstracts["keywords"]),
            "writer": column("writer", None, abstracts["writer"]),
            "size": _sizes(shape),
            "audiences": access.audiences(held),
            "tags": tags,
            "bounds": bounds,
            "links": column(
                "links", _links(_words(run.words, leaves, "links"), documents, places, place_rows), []
            ),
            "terms": column(
                "terms", _words(run.words, leaves, "terms"), _words(run.abstract_words, abstracts, "terms")
            ),
            "text": column("text", run.leaf_texts(leaves), abstracts["text"]),
        }
        return pa.table([columns[name] for name in NODES.names], schema=NODES)

    @cached_property
    def vectors(self) -> Floats:
        keys = self._leaves["text_key"], self._abstracts(["id", "text_key"])["text_key"]
        return self._run.vectors.load(self._column("id", *keys))

    @property
    def centroids(self) -> Floats:
        leaves = self.vectors[: len(self._leaves)]
        centroids = np.empty((len(self._tree), leaves.shape[1]), np.float32)
        for start, layer in _layers(self._shape()):
            below = start - len(leaves)
            sums = layer[:, : len(leaves)] @ leaves + layer[:, len(leaves) : start] @ centroids[:below]
            sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
            centroids[below : below + len(sums)] = sums
        return centroids

    def _abstracts(self, columns: list[str] | None = None) -> pa.Table:
        return lookup(self._run.folder.read_table("abstracts.parquet", columns), "id", self._tree["id"])

    def _shape(self) -> pa.Table:
        leaves = {"id": self._leaves["id"], "layer": 0, "children": []}
        return pa.table({name: self._column(name, own, self._tree[name]) for name, own in leaves.items()})

    def _column(self, name: str, for_leaves: object, for_abstracts: object) -> pa.ChunkedArray:
        return _stacked(name, (for_leaves, len(self._leaves)), (for_abstracts, len(self._tree)))


def _words(cache: Cache, nodes: pa.Table, column: str) -> pa.ChunkedArray:
    return lookup(cache.get(nodes["text_key"], ["key", column]), "key", nodes["text_key"])[column]


def _stacked(name: str, *parts: tuple[object, int]) -> pa.ChunkedArray:
    """A column of NODES from parts of given lengths, each an Arrow column or one value to repeat."""
    kind, chunks = NODES.field(name).type, []
    for part, length in parts:
        if isinstance(part, pa.ChunkedArray):
            chunks += part.cast(kind).chunks
        elif length:
            chunks.append(pa.repeat(pa.scalar(part, kind), length))
    return pa.chunked_array(chunks, kind)


def _batches(place_rows: Ints, leaves: int) -> Iterator[tuple[slice, slice]]:
    """Runs of leaves, each with its places."""
    for start in range(0, leaves, _BATCH):
        end = min(start + _BATCH, leaves)
        yield slice(start, end), slice(*place_rows.searchsorted([start, end]).tolist())


def _occurrences(places: pa.Table, documents: pa.Table, place_rows: Ints, leaves: int) -> pa.ChunkedArray:
    """In batches, since every chunk repeats its document's metadata, and one array holds 2 GB of text."""
    parts = []
    for rows, span in _batches(place_rows, leaves):
        holders = documents.take(places["document"][span]).rename_columns({"id": "document_id"})
        fields = [
            (holders if name in holders.column_names else places[span])[name] for name in OCCURRENCE.names
        ]
        items = pa.StructArray.from_arrays([field.combine_chunks() for field in fields], type=OCCURRENCE)
        parts.append(list_column(items, place_rows[span] - rows.start, rows.stop - rows.start))
    return pa.chunked_array(parts, pa.list_(OCCURRENCE))


def _links(own: pa.ChunkedArray, documents: pa.Table, places: pa.Table, place_rows: Ints) -> pa.ChunkedArray:
    """Each leaf's own link keys, and those of the documents that hold it."""
    holders, starts = places["document"].to_numpy(), places["start"].to_numpy()
    beginnings = np.full(len(documents), np.iinfo(starts.dtype).max, starts.dtype)
    np.minimum.at(beginnings, holders, starts)
    first = starts == beginnings[holders]
    parts = []
    for leaves, span in _batches(place_rows, len(own)):
        keys, rows = list_rows(batch := own[leaves])
        held_by = documents.take(holders[span])
        names = (held_by[name].to_pylist() for name in ("id", "title", "source"))
        named = list(map(document_keys, *names, first[span].tolist()))
        keys = np.append(keys.to_numpy(), np.fromiter(chain.from_iterable(named), np.int64))
        rows = np.append(rows, np.repeat(place_rows[span] - leaves.start, list(map(len, named))))
        order = np.argsort(keys)
        order = order[np.argsort(rows[order].astype(np.uint16), kind="stable")]
        keys, rows = keys[order], rows[order]
        distinct = (np.diff(keys, prepend=-1) != 0) | (np.diff(rows, prepend=-1) != 0)
        parts.append(list_column(pa.array(keys[distinct]), rows[distinct], len(batch)).cast(own.type))
    return pa.chunked_array(parts, own.type)


def _sizes(shape: pa.Table) -> Ints:
    """How many distinct leaves each node has beneath it."""
    leaves = int(np.count_nonzero(shape["layer"].to_numpy() == 0))
    beneath = sparse.eye_array(leaves, dtype=np.float32, format="csr")
    for start, layer in _layers(shape):
        beneath = sparse.vstack([beneath, layer[:, :start] @ beneath], format="csr")
    sizes: Ints = np.diff(beneath.indptr).astype(np.int64)
    return sizes


def _layers(shape: pa.Table) -> Iterator[tuple[int, sparse.csr_array]]:
    """Bottom up, each layer's first row, and a matrix from its nodes to their children."""
    children, parents = list_rows(shape["children"])
    rows, count = pc.index_in(children, shape["id"]).to_numpy(), len(shape)
    edges = sparse.csr_array((np.ones(len(rows), np.float32), (parents, rows)), shape=(count, count))
    for start, end in pairwise([*np.unique(shape["layer"].to_numpy(), return_index=True)[1][1:], count]):
        yield start, edges[start:end]
