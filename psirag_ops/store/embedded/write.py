"""Works out the files of one version, which `files.py` describes, and writes them."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import list_rows
from psirag_ops.folder import Folder
from psirag_ops.store.embedded.bm25 import Bm25
from psirag_ops.store.embedded.codes import Codes
from psirag_ops.store.embedded.files import TABLE
from psirag_ops.store.embedded.postings import Postings, hashed
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Parts
from psirag_ops.store.signs import Signs

_File = tuple[str, Any]

# Up to here a scan of the bytes takes less time than encoding the query, and misses next to nothing.
_SIEVED_ROWS = 250_000


def write_version(folder: Folder, manifest: Manifest, nodes: Parts) -> None:
    _write_all(folder, _from_table(manifest, nodes.table))
    pa.default_memory_pool().release_unused()
    _write_all(folder, _from_vectors(nodes))


def _write_all(folder: Folder, files: Iterable[_File]) -> None:
    with ThreadPoolExecutor(1) as disk:  # the next is worked out while the last is written
        writes: list[Future[None]] = [disk.submit(_write, folder, *file) for file in files]
    for write in writes:
        write.result()


def _write(folder: Folder, name: str, value: Any) -> None:
    if isinstance(value, pa.Table):
        with folder.writing(name) as file, pa.ipc.new_file(file, value.schema) as writer:
            writer.write_table(value, max_chunksize=65_536)
    elif isinstance(value, Postings | Codes | Signs):
        for key, part in value._asdict().items():
            _write(folder, f"{name}-{key}", part)
    else:
        with folder.writing(f"{name}.npy") as file:
            np.save(file, value)


def _from_vectors(nodes: Parts) -> Iterator[_File]:
    yield "vectors", nodes.vectors
    yield "centroids", nodes.centroids
    yield "codes", Codes.of(nodes.vectors)
    if len(nodes.vectors) > _SIEVED_ROWS:
        yield "signs", Signs.of(nodes.vectors)


def _from_table(manifest: Manifest, table: pa.Table) -> Iterator[_File]:
    import pyarrow.compute as pc

    everyone = np.arange(len(table))
    yield TABLE, table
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
