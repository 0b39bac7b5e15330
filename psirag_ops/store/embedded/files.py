"""The files of one version: written once, then only mapped into memory."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints
from psirag_ops.folder import Folder
from psirag_ops.store.embedded.bm25 import Bm25
from psirag_ops.store.embedded.codes import Codes
from psirag_ops.store.embedded.postings import Postings
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Nodes
from psirag_ops.store.protocol import Kind
from psirag_ops.store.signs import Signs

TABLE = "nodes.arrow"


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


def open_nodes(folder: Folder) -> Nodes:
    with _on_disk(folder, [TABLE, "vectors.npy", "centroids.npy"]) as path:
        return Nodes(_table(path), _array(path, "vectors"), _array(path, "centroids"))


def open_version(folder: Folder, manifest: Manifest) -> VersionFiles:
    with _on_disk(folder) as path:
        array = partial(_array, path)

        def parts(name: str, fields: Sequence[str]) -> list[NDArray[Any]]:
            return [array(f"{name}-{field}") for field in fields]

        def postings(name: str) -> Postings:
            return Postings(*parts(name, Postings._fields))

        kinds: tuple[Kind, ...] = ("chunks", "abstracts")
        return VersionFiles(
            manifest=manifest,
            table=_table(path),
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
    with folder.fs.open(folder.child(TABLE)) as file:
        source = pa.memory_map(folder.child(TABLE)) if folder.local else file
        reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=[1]))
        rows = reader.read_all().num_rows
    with folder.fs.open(folder.child("vectors.npy")) as file:
        np.lib.format.read_magic(file)
        shape, _, _ = np.lib.format.read_array_header_1_0(file)
    return {"folder nodes": rows, "folder vectors": shape[0]}


def _table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path / TABLE))).read_all()


def _array(path: Path, name: str) -> NDArray[Any]:
    return np.asarray(np.load(path / f"{name}.npy", mmap_mode="r"))


@contextmanager
def _on_disk(folder: Folder, names: Sequence[str] = ()) -> Iterator[Path]:
    if folder.local:
        yield Path(folder.path)
        return
    with tempfile.TemporaryDirectory(prefix="psirag-") as copy:
        for name in names or folder.names():
            folder.fs.get_file(folder.child(name), f"{copy}/{name}")
        yield Path(copy)
