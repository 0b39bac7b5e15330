"""A run's version as `store.rows.Rows`: every row's key from narrow tables, and rows only when asked for.

A leaf's key hashes its id and the documents that hold it. An abstract's hashes its text, its label and
everything beneath it, since that decides who may see it and which filters it passes.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Floats, Ints, Mask, digests, prefixes, rows_of, spans, to_matrix
from psirag_ops.embed.portable import encoder_file
from psirag_ops.keys import hash63, mixed
from psirag_ops.pipeline.labels import label
from psirag_ops.pipeline.rows import ROW_VERSIONS, Places, abstract_rows, chunk_rows, scope_columns
from psirag_ops.pipeline.run import Run
from psirag_ops.pipeline.shape import cache_centroids
from psirag_ops.store.rows import NODES, OCCURRENCE, Nodes, document_keys
from psirag_ops.store.scope import Facets, any_readers
from psirag_ops.tree.edges import Edges
from psirag_ops.work.cache import Cache, lookup

_BATCH = 4096
_ROW_SECONDS = 4e-4  # of one core, roughly
_MOST_TASKS = 16  # whose rows are in memory together
_SAMPLE = 10_000
_SCOPES = pa.schema([("key", pa.string()), *map(NODES.field, ("audiences", "tags", "bounds"))])
_Shared = tuple[set[tuple[str, ...]], Facets]


def scopes_cache(run: Run) -> Cache:
    """Each abstract's audiences, tags and bounds, by a hash of everything beneath it."""
    return run.cache("scopes", _SCOPES, ROW_VERSIONS)


class Assembly:
    def __init__(self, run: Run, chunks: Cache, *, own_vectors: bool) -> None:
        self._run, self._chunks = run, chunks
        self._abstract_vectors = run.vectors if own_vectors else None
        self._leaves = run.table("leaves", "id", "text_key", "content").combine_chunks()
        self._leaves = self._leaves.take(np.argsort(prefixes(self._leaves["id"])))
        self._tree = run.table("tree", "id", "layer", "children").combine_chunks()
        self._edges, count = Edges.of(self._leaves["id"], self._tree), len(self._leaves)
        documents = run.table("documents").combine_chunks()
        self.document_keys = document_keys(documents)
        self._documents = documents.append_column("key", [self.document_keys])

        places = run.table("places")
        leaves = rows_of(prefixes(places["id"]), self._edges.ids[:count])
        order = np.lexsort((places["start"].to_numpy(), places["document"].to_numpy(), leaves))
        self._places = places.drop_columns("id").take(order).combine_chunks()
        self._starts = np.append(0, np.bincount(leaves, minlength=count).cumsum())
        holders, offsets = (self._places[name].to_numpy() for name in ("document", "start"))
        self._beginnings = np.full(len(documents), np.iinfo(offsets.dtype).max, offsets.dtype)
        np.minimum.at(self._beginnings, holders, offsets)

        held = np.add.reduceat(mixed(self.document_keys[holders], offsets), self._starts[:-1])
        self._beneath = self._edges.hashed(mixed(self._edges.ids[:count], held))
        texts = lookup(run.table("abstracts", "id", "text_key", "writer"), "id", self._tree["id"])
        beneath = self._edges.beneath()
        self._sizes, self._labels = np.diff(beneath.indptr), label(run, chunks, self._leaves, beneath)
        del beneath
        names = pc.binary_join_element_wise(texts["writer"], pc.binary_join(self._labels, ";"), ";")
        written = mixed(
            prefixes(texts["text_key"]) + own_vectors, np.array(list(map(hash63, names.to_pylist())), int)
        )
        salt = hash63(f"{ROW_VERSIONS} {chunks.folder.name} {run.vectors.cache.folder.name}")
        self.keys = mixed(
            self._beneath, np.append(np.zeros(count, int), written), self._edges.roots + salt // 2
        )
        self.scope_keys = digests(self._beneath[count:])

    @cached_property
    def encoder_file(self) -> Path | None:
        return encoder_file(self._run.encoder)

    def sample(self) -> Floats:
        """Leaves are sorted by a hash, so any run of them is a random draw."""
        return self._run.vectors.load(self._leaves["text_key"][:_SAMPLE])

    def documents(self, wanted: Mask) -> Iterator[pa.Table]:
        for start in range(0, len(wanted), _BATCH):
            if (own := wanted[start : start + _BATCH]).any():
                yield self._documents.slice(start, _BATCH).filter(own)

    def nodes(self, wanted: Mask) -> Iterator[Nodes]:
        run, count = self._run, len(self._leaves)
        leaves, inner = np.flatnonzero(wanted[:count]), np.flatnonzero(wanted[count:])
        leaves = leaves[np.argsort(run.vectors.cache.positions(self._leaves["text_key"].take(leaves)))]
        with run.progress.bar("publish", len(leaves) + len(inner)) as advance:
            for table in self._assembled(
                partial(chunk_rows, self._chunks, run.vectors), self._leaf_task, leaves
            ):
                yield Nodes(table.select(NODES.names), vectors := to_matrix(table["vector"]), vectors)
                advance(len(table))
            if not len(inner):
                return
            cache_centroids(run)
            run.release_vectors()
            self._cache_scopes()
            abstracts = lookup(run.table("abstracts").drop_columns("key"), "id", self._tree["id"].take(inner))
            task = partial(self._abstract_task, abstracts.combine_chunks(), inner)
            for table in self._assembled(
                partial(abstract_rows, self._abstract_vectors, run.centroids), task, inner
            ):
                yield Nodes(
                    table.select(NODES.names), to_matrix(table["vector"]), to_matrix(table["centroid"])
                )
                advance(len(table))

    def _assembled(
        self, stage: Callable[[Any], pa.Table], task: Callable[[Ints], Any], rows: Ints
    ) -> Iterator[pa.Table]:
        """A few tasks at a time, the next ones while the last are stored."""
        engine = self._run.engine.for_work(_ROW_SECONDS * len(rows))
        tasks = (task(rows[start : start + _BATCH]) for start in range(0, len(rows), _BATCH))

        def some() -> list[pa.Table]:
            return list(
                engine.map(stage, list(islice(tasks, min(engine.workers, _MOST_TASKS))), holds_gil=True)
            )

        with ThreadPoolExecutor(1, "assemble") as ahead:
            coming = ahead.submit(some) if len(rows) else None
            while coming and (tables := coming.result()):
                coming = ahead.submit(some)
                yield from tables

    def _keyed(self, table: pa.Table, rows: Ints) -> pa.Table:
        return table.append_column("key", [self.keys[rows]]).append_column("root", [self._edges.roots[rows]])

    def _leaf_task(self, rows: Ints) -> tuple[pa.Table, Places]:
        return self._keyed(self._leaves.take(rows), rows), self._places_of(rows)

    def _abstract_task(self, abstracts: pa.Table, wanted: Ints, inner: Ints) -> pa.Table:
        rows, keys = inner + len(self._leaves), self.scope_keys.take(inner)
        scopes = lookup(scopes_cache(self._run).get(keys), "key", keys).drop_columns("key")
        parts = abstracts.take(wanted.searchsorted(inner)), self._tree.take(inner), scopes
        columns = {name: part[name] for part in parts for name in part.column_names}
        return self._keyed(
            pa.table(columns | {"size": self._sizes[inner], "label": self._labels.take(inner)}), rows
        )

    def _places_of(self, leaves: Ints) -> Places:
        counts = self._starts[leaves + 1] - self._starts[leaves]
        places = self._places.take(spans(self._starts[leaves], counts))
        holders = places["document"].to_numpy()
        held = self._documents.drop_columns("metadata").take(holders)
        held = held.rename_columns({"id": "document_id", "key": "document"})
        columns = {name: (held if name in held.column_names else places)[name] for name in OCCURRENCE.names}
        columns["first"] = places["start"].to_numpy() == self._beginnings[holders]
        return Places(counts.tolist(), pa.table(columns), self._documents.take(np.unique(holders)))

    def _cache_scopes(self) -> None:
        """Bottom up. An abstract has every audience beneath it, and the facets that all beneath share."""
        cache, count = scopes_cache(self._run), len(self._leaves)
        missing = np.flatnonzero(cache.positions(self.scope_keys) < 0)
        for layer in self._edges.layers(missing):
            for start in range(0, len(layer), _BATCH):
                children = self._edges.children[inner := layer[start : start + _BATCH]]
                below = np.unique(children.indices).astype(np.int64)
                shared: list[_Shared] = []
                for own, facets in self._places_of(below[below < count]).by_leaf():
                    readers = any_readers(place["readers"] for place in own)
                    shared.append((set() if readers is None else {tuple(readers)}, Facets.of_all(facets)))
                keys = self.scope_keys.take(below[below >= count] - count)
                shared += map(_shared, lookup(cache.get(keys), "key", keys).to_pylist())
                rows = []
                for key, held in zip(
                    self.scope_keys.take(inner),
                    np.split(children.indices, children.indptr[1:-1]),
                    strict=True,
                ):
                    audiences, each = zip(*(shared[at] for at in below.searchsorted(held)), strict=True)
                    rows.append({"key": key, **scope_columns(set().union(*audiences), Facets.of_all(each))})
                cache.put(pa.Table.from_pylist(rows, _SCOPES))


def _shared(row: dict[str, Any]) -> _Shared:
    bounds = {bound["field"]: (bound["at_least"], bound["at_most"]) for bound in row["bounds"]}
    return set(map(tuple, row["audiences"])), Facets(frozenset(row["tags"]), bounds)
