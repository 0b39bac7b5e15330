"""Writes the files of one version, which `files.py` describes: an earlier version's rows, and new ones."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import Floats, Ints, list_rows, rows_of
from psirag_ops.store.embedded import checksums
from psirag_ops.store.embedded.binary import BinaryVectors
from psirag_ops.store.embedded.bm25 import Bm25
from psirag_ops.store.embedded.files import DOCUMENT_TABLE, NODE_TABLE, VersionFiles
from psirag_ops.store.embedded.int8 import Int8Vectors
from psirag_ops.store.embedded.postings import Postings, hashed
from psirag_ops.store.embedded.table import BATCH_ROWS, MappedTable, gather
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.rows import NODES, STORED_DOCUMENTS, Rows

_File = tuple[str, Any]

# Up to here a scan of the int8 vectors takes less time than encoding the query, and misses next to nothing.
_BINARY_ROWS = 250_000
_COPIED_ROWS = 65_536


def write_version(path: Path, manifest: Manifest, rows: Rows, base: VersionFiles | None) -> None:
    """`base` is a sound version of this format, whose rows need not be assembled again."""
    everything = np.ones(len(rows.document_keys), bool)
    _write_table(path / DOCUMENT_TABLE, STORED_DOCUMENTS, rows.documents(everything))
    keys = MappedTable(path / DOCUMENT_TABLE).whole["key"].to_numpy()
    _write(path, "documents", Postings.of(keys, np.arange(len(keys))))
    _write_all(path, _from_vectors(*_merge(path, manifest, rows, base)))
    _write_all(path, _from_table(manifest, MappedTable(path / NODE_TABLE).whole))
    sums = checksums.Checksums(files={file.name: checksums.FileSum.of(file) for file in path.iterdir()})
    (path / checksums.NAME).write_text(sums.model_dump_json())
    for file in path.iterdir():
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())


def _merge(path: Path, manifest: Manifest, rows: Rows, base: VersionFiles | None) -> tuple[Floats, Floats]:
    """Write the table of nodes, and return their vectors and the abstracts' centroids."""
    keys, leaves, width = rows.keys, manifest.leaves, manifest.encoder.dimensions
    vectors, centroids = (np.empty((count, width), np.float32) for count in (len(keys), len(keys) - leaves))
    sources = rows_of(keys, base.nodes.whole["key"].to_numpy()) if base else np.full(len(keys), -1)
    if base and (sources >= 0).any():  # with another encoder, none is kept and their width may differ
        for kept in np.array_split(np.flatnonzero(sources >= 0), len(keys) // _COPIED_ROWS + 1):
            vectors[kept], inner = base.vectors[sources[kept]], kept[kept >= leaves]
            centroids[inner - leaves] = base.centroids[sources[inner] - base.manifest.leaves]

    def added(wanted: Any, start: int) -> Iterator[pa.Table]:
        order = np.argsort(keys)
        for nodes in rows.nodes(wanted):
            own: Ints = order[keys.searchsorted(nodes.table["key"].to_numpy(), sorter=order)]
            vectors[own], sources[own] = nodes.vectors, start + np.arange(len(own))
            centroids[own[own >= leaves] - leaves] = nodes.centroids[own >= leaves]
            start += len(own)
            yield nodes.table

    # The new rows come in no order, so they wait on disk until all are there.
    spill, batches = path / "added.arrow", base.nodes.batches if base else []
    _write_table(spill, NODES, added(sources < 0, sum(map(len, batches))), _COPIED_ROWS)
    _write_table(
        path / NODE_TABLE, NODES, gather(batches + MappedTable(spill).batches, sources[sources >= 0])
    )
    spill.unlink()
    return vectors, centroids


def _write_table(path: Path, schema: pa.Schema, parts: Iterable[pa.Table], batch: int = BATCH_ROWS) -> None:
    with path.open("wb") as file, pa.ipc.new_file(file, schema) as writer:
        for part in parts:
            writer.write_table(part, max_chunksize=batch)


def _write_all(path: Path, files: Iterable[_File]) -> None:
    with ThreadPoolExecutor(1) as disk:  # the next is worked out while the last is written
        writes = [disk.submit(_write, path, *file) for file in files]
    for write in writes:
        write.result()


def _write(path: Path, name: str, value: Any) -> None:
    if isinstance(value, Postings | Int8Vectors | BinaryVectors):
        for key, part in value._asdict().items():
            _write(path, f"{name}-{key}", part)
    else:
        np.save(path / f"{name}.npy", value)


def _from_vectors(vectors: Floats, centroids: Floats) -> Iterator[_File]:
    yield "vectors", vectors
    yield "centroids", centroids
    yield "codes", Int8Vectors.of(vectors)
    if len(vectors) > _BINARY_ROWS:
        yield "signs", BinaryVectors.of(vectors)


def _from_table(manifest: Manifest, table: pa.Table) -> Iterator[_File]:
    import pyarrow.compute as pc

    everyone = np.arange(len(table))
    yield "layers", table["layer"].to_numpy().astype(np.int64)
    yield "ids", Postings.of(hashed(table["id"]), everyone)

    child_ids, parent_rows = list_rows(table["children"])
    child_rows = pc.index_in(child_ids, table["id"]).to_numpy().astype(np.int64)
    yield "children", Postings.of(parent_rows, child_rows)
    yield "parents", Postings.of(child_rows, parent_rows)
    yield "roots", np.setdiff1d(everyone, child_rows)

    for name in ("links", "tags"):
        yield name, Postings.of_lists(table[name])
    for kind, terms in (
        ("chunks", table["terms"][: manifest.leaves]),
        ("abstracts", table["terms"][manifest.leaves :]),
    ):
        yield from zip((f"{kind}-terms", f"{kind}-weights"), Bm25.of(terms), strict=True)

    audiences, audience_rows = list_rows(table["audiences"])
    groups, numbers = list_rows(audiences)
    yield "members", Postings.of(hashed(groups), numbers)
    yield "audience-rows", audience_rows

    bounds, bound_rows = list_rows(table["bounds"])
    yield "bounds", Postings.of(pc.struct_field(bounds, "field").to_numpy(), np.arange(len(bounds)))
    yield "bound-rows", bound_rows
    yield "at-least", pc.struct_field(bounds, "at_least").to_numpy()
    yield "at-most", pc.struct_field(bounds, "at_most").to_numpy()
