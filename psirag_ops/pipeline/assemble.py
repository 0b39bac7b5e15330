"""Joins a run's tables and the caches into the nodes that a store publishes."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from psirag_ops.arrays import Floats, Ints, list_column, list_rows
from psirag_ops.pipeline import access
from psirag_ops.pipeline.run import Run
from psirag_ops.store.nodes import NODES, OCCURRENCE, Nodes, abstract_text
from psirag_ops.text.links import document_keys
from psirag_ops.work.cache import lookup
from psirag_ops.work.words import analyze

_BATCH = 50_000


def assemble(run: Run) -> Nodes:
    documents = run.folder.read_table("documents.parquet")
    leaves = run.folder.read_table("leaves.parquet").sort_by("id")
    tree = run.folder.read_table("tree.parquet").sort_by([("layer", "ascending"), ("id", "ascending")])
    abstracts = lookup(run.folder.read_table("abstracts.parquet"), "id", tree["id"])
    count = len(leaves) + len(tree)

    def column(name: str, for_leaves: object, for_abstracts: object) -> pa.ChunkedArray:
        return _stacked(name, (for_leaves, len(leaves)), (for_abstracts, len(tree)))

    places = run.folder.read_table("places.parquet")
    places = places.sort_by([("id", "ascending"), ("document", "ascending"), ("start", "ascending")])
    place_rows = pc.index_in(places["id"], leaves["id"]).to_numpy().astype(np.int64)
    holders = places["document"].to_numpy().astype(np.int64)
    table = pa.table(
        {
            "id": column("id", leaves["id"], tree["id"]),
            "layer": column("layer", 0, tree["layer"]),
            "text": column("text", run.leaf_texts(leaves), abstracts["text"]),
            "keywords": column("keywords", [], abstracts["keywords"]),
            "writer": column("writer", None, abstracts["writer"]),
            "children": column("children", [], tree["children"]),
            "occurrences": list_column(_occurrences(places, documents.take(holders)), place_rows, count),
        }
    )

    new = lookup(abstracts, "text_key", run.abstract_words.missing(abstracts["text_key"]))
    summaries = list(map(abstract_text, new["text"].to_pylist(), new["keywords"].to_pylist()))
    analyze(run.abstract_words, summaries, linked=False)
    leaf_words, abstract_words = (
        lookup(cache.get(rows["text_key"]), "key", rows["text_key"])
        for cache, rows in ((run.words, leaves), (run.abstract_words, abstracts))
    )
    with ThreadPoolExecutor(1) as reader:  # Arrow reads while Python works
        loading = reader.submit(run.vectors.load, column("id", leaves["text_key"], abstracts["text_key"]))
        tags, bounds = access.facets(table, documents, holders)
        links = _links(leaf_words["links"], documents, places, place_rows)
    vectors = loading.result()
    sizes, centroids = _roll_up(table, vectors[: len(leaves)])
    derived = {
        "size": sizes,
        "audiences": access.audiences(table),
        "tags": tags,
        "bounds": bounds,
        "terms": column("terms", leaf_words["terms"], abstract_words["terms"]),
        "links": column("links", links, []),
    }
    columns = [derived[name] if name in derived else table[name] for name in NODES.names]
    return Nodes(pa.table(columns, schema=NODES), vectors, centroids)


def _stacked(name: str, *parts: tuple[object, int]) -> pa.ChunkedArray:
    """A column of NODES from parts of given lengths, each an Arrow column or one value to repeat."""
    kind, chunks = NODES.field(name).type, []
    for part, length in parts:
        if isinstance(part, pa.ChunkedArray):
            chunks += part.cast(kind).chunks
        elif length:
            chunks.append(pa.repeat(pa.scalar(part, kind), length))
    return pa.chunked_array(chunks, kind)


def _occurrences(places: pa.Table, holders: pa.Table) -> pa.Array:
    holders = holders.rename_columns({"id": "document_id"})
    fields = [(holders if name in holders.column_names else places)[name] for name in OCCURRENCE.names]
    return pa.StructArray.from_arrays([field.combine_chunks() for field in fields], type=OCCURRENCE)


def _links(own: pa.ChunkedArray, documents: pa.Table, places: pa.Table, place_rows: Ints) -> pa.ChunkedArray:
    """Each leaf's own link keys, and those of the documents that hold it."""
    holders, starts = places["document"].to_numpy(), places["start"].to_numpy()
    beginnings = np.full(len(documents), np.iinfo(starts.dtype).max, starts.dtype)
    np.minimum.at(beginnings, holders, starts)
    first = starts == beginnings[holders]
    parts = []
    for start in range(0, len(own), _BATCH):
        keys = [set(each) for each in own.slice(start, _BATCH).to_pylist()]
        span = slice(*place_rows.searchsorted([start, start + _BATCH]))
        held_by = documents.take(holders[span])
        names = (held_by[name].to_pylist() for name in ("id", "title", "source"))
        named = map(document_keys, *names, first[span].tolist())
        for row, more in zip((place_rows[span] - start).tolist(), named, strict=True):
            keys[row].update(more)
        parts.append(pa.array([sorted(each) for each in keys], own.type))
    return pa.chunked_array(parts, own.type)


def _roll_up(table: pa.Table, leaf_vectors: Floats) -> tuple[Ints, Floats]:
    """How many leaves each node has beneath it, and each abstract's centroid."""
    leaves, count = len(leaf_vectors), len(table)
    children, parents = list_rows(table["children"])
    rows = pc.index_in(children, table["id"]).to_numpy()
    edges = sparse.csr_array((np.ones(len(rows), np.float32), (parents, rows)), shape=(count, count))
    beneath = sparse.eye_array(leaves, dtype=np.float32, format="csr")
    centroids = np.empty((count - leaves, leaf_vectors.shape[1]), np.float32)
    starts = [*np.unique(table["layer"].to_numpy(), return_index=True)[1][1:], count]
    for start, end in pairwise(starts):
        layer = edges[start:end]
        beneath = sparse.vstack([beneath, layer[:, :start] @ beneath], format="csr")
        sums = layer[:, :leaves] @ leaf_vectors + layer[:, leaves:start] @ centroids[: start - leaves]
        lengths = np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        centroids[start - leaves : end - leaves] = sums / lengths
    return np.diff(beneath.indptr).astype(np.int64), centroids
