"""The files of one version: written once, then only mapped into memory."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints, list_rows
from psirag_ops.folder import Folder
from psirag_ops.store.embedded.bm25 import Bm25
from psirag_ops.store.embedded.codes import Codes
from psirag_ops.store.embedded.postings import Postings, hashed
from psirag_ops.store.embedded.shortlist import SIEVED_ROWS
from psirag_ops.store.embedded.signs import Signs
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Nodes
from psirag_ops.store.protocol import Kind

_TABLE = "nodes.arrow"


@dataclass(frozen=True)
class VersionFiles:
    """A node's ref is its row. Mapped files outlive their names, so removing the version harms no reader."""

    manifest: Manifest
    table: pa.Table
    vectors: Floats
    centroids: Floats
    codes: Codes
    signs: Signs | None
    """Only a large version has them."""
    layers: Ints
    roots: Ints
    ids: Postings
    children: Postings
    parents: Postings
    links: Postings
    tags: Postings
    terms: dict[Kind, Bm25]
    """Rows count from the first of their kind."""
    members: Postings
    """By group, the audiences that it is in."""
    audience_rows: Ints
    """By audience, the node that has it."""
    bounds: Postings
    """By field, the places in the three arrays below."""
    bound_rows: Ints
    at_least: NDArray[np.float64]
    at_most: NDArray[np.float64]

    def rows(self, kind: Kind) -> slice:
        leaves = self.manifest.leaves
        return slice(0, leaves) if kind == "chunks" else slice(leaves, len(self.layers))


def write_version(folder: Folder, manifest: Manifest, nodes: Nodes) -> None:
    def write_table() -> None:
        with folder.writing(_TABLE) as file, pa.ipc.new_file(file, nodes.table.schema) as writer:
            writer.write_table(nodes.table, max_chunksize=65_536)

    def write_array(name: str, array: NDArray[Any]) -> None:
        with folder.writing(f"{name}.npy") as file:
            np.save(file, array)

    with ThreadPoolExecutor(1) as disk:  # the next array is worked out while the last is written
        writes = [disk.submit(write_table)]
        for name, value in _arrays(manifest, nodes):
            if isinstance(value, Postings | Codes | Signs):
                writes += [
                    disk.submit(write_array, f"{name}-{key}", part) for key, part in value._asdict().items()
                ]
            else:
                writes.append(disk.submit(write_array, name, value))
    for write in writes:
        write.result()


def _arrays(manifest: Manifest, nodes: Nodes) -> Iterator[tuple[str, Any]]:
    """One at a time, so that each can be dropped once it is written."""
    import pyarrow.compute as pc

    table, everyone = nodes.table, np.arange(len(nodes.table))
    yield "vectors", nodes.vectors
    yield "centroids", nodes.centroids
    yield "codes", Codes.of(nodes.vectors)
    if len(table) > SIEVED_ROWS:
        yield "signs", Signs.of(nodes.vectors)
    yield "layers", table["layer"].to_numpy().astype(np.int64)
    yield "ids", Postings.of(hashed(table["id"]), everyone)

    child_ids, parent_rows = list_rows(table["children"])
    child_rows = pc.index_in(child_ids, table["id"]).to_numpy().astype(np.int64)
    by_child = np.argsort(child_rows, kind="stable")
    yield "children", Postings.of(parent_rows[by_child], child_rows[by_child])
    yield "parents", Postings.of(child_rows, parent_rows)
    yield "roots", np.setdiff1d(everyone, child_rows)

    for name in ("links", "tags"):
        keys, rows = list_rows(table[name])
        yield name, Postings.of(keys.to_numpy(), rows)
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


def open_version(folder: Folder, manifest: Manifest) -> VersionFiles:
    with _on_disk(folder) as path:

        def array(name: str) -> NDArray[Any]:
            return np.asarray(np.load(path / f"{name}.npy", mmap_mode="r"))

        def parts(name: str, fields: Sequence[str]) -> list[NDArray[Any]]:
            return [array(f"{name}-{field}") for field in fields]

        def postings(name: str) -> Postings:
            return Postings(*parts(name, Postings._fields))

        kinds: tuple[Kind, ...] = ("chunks", "abstracts")
        return VersionFiles(
            manifest=manifest,
            table=pa.ipc.open_file(pa.memory_map(str(path / _TABLE))).read_all(),
            vectors=array("vectors"),
            centroids=array("centroids"),
            codes=Codes(*parts("codes", Codes._fields)),
            signs=Signs(*parts("signs", Signs._fields)) if (path / "signs-words.npy").exists() else None,
            layers=array("layers"),
            roots=array("roots"),
            ids=postings("ids"),
            children=postings("children"),
            parents=postings("parents"),
            links=postings("links"),
            tags=postings("tags"),
            terms={kind: Bm25(postings(f"{kind}-terms"), array(f"{kind}-weights")) for kind in kinds},
            members=postings("members"),
            audience_rows=array("audience-rows"),
            bounds=postings("bounds"),
            bound_rows=array("bound-rows"),
            at_least=array("at-least"),
            at_most=array("at-most"),
        )


def count_nodes(folder: Folder) -> dict[str, int]:
    """From the files' own headers."""
    with folder.fs.open(folder.child(_TABLE)) as file:
        source = pa.memory_map(folder.child(_TABLE)) if folder.local else file
        reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=[1]))
        rows = reader.read_all().num_rows
    with folder.fs.open(folder.child("vectors.npy")) as file:
        np.lib.format.read_magic(file)
        shape, _, _ = np.lib.format.read_array_header_1_0(file)
    return {"folder nodes": rows, "folder vectors": shape[0]}


@contextmanager
def _on_disk(folder: Folder) -> Iterator[Path]:
    if folder.local:
        yield Path(folder.path)
        return
    with tempfile.TemporaryDirectory(prefix="psirag-") as copy:
        for name in folder.names():
            folder.fs.get_file(folder.child(name), f"{copy}/{name}")
        yield Path(copy)
