"""The files of one version: written once, then only mapped into memory."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
from psirag_ops.store.embedded.binary import BinaryVectors
from psirag_ops.store.embedded.bm25 import Bm25
from psirag_ops.store.embedded.checksums import Checksums, file_checksum
from psirag_ops.store.embedded.int8 import Int8Vectors
from psirag_ops.store.embedded.pointer import Pointer
from psirag_ops.store.embedded.postings import Postings
from psirag_ops.store.embedded.table import MappedTable
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.protocol import Kind
from psirag_ops.user_cache import is_whole, user_cache

NODE_TABLE, DOCUMENT_TABLE = "nodes.arrow", "documents.arrow"

# Opening a version verifies its small files, and whatever decides access. Tables are verified as they
# are read. The large arrays can only misrank, and every refresh verifies those.
_VERIFIED_BYTES = 4 << 20
_ACCESS = ("members-", "audience-")


@dataclass(frozen=True)
class VersionFiles:
    """A node's ref is its row. Mapped files outlive their names, so removing the version harms no reader."""

    manifest: Manifest
    index: Folder
    nodes: MappedTable
    documents: tuple[MappedTable, Postings] | None
    """With their rows by key. Format 1 has none."""
    vectors: Floats
    centroids: Floats
    codes: Int8Vectors
    signs: BinaryVectors | None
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

    def metadata(self, keys: Sequence[int]) -> dict[int, str]:
        """Of the documents with these keys."""
        rows = (
            self.documents[0].take(self.documents[1].union(keys), ["key", "metadata"])
            if self.documents
            else []
        )
        return {row["key"]: row["metadata"] for row in rows}

    def encoder_file(self) -> Path | None:
        folder, name = self.index / "files", self.manifest.encoder_file
        if not (name and folder.exists(name)):
            return None
        if not folder.local and not is_whole(Path((copies := user_cache()).child(name))):
            with folder.fs.open(folder.child(name)) as source, copies.writing(name) as copy:
                shutil.copyfileobj(source, copy)
        return Path((folder if folder.local else copies).child(name))


def open_version(index: Folder, manifest: Manifest, *, thorough: bool = False) -> VersionFiles:
    """Raises `DamagedError`. `thorough` reads every byte."""
    folder = Pointer(index).version(manifest.version)
    sums = Checksums.read(folder, manifest)
    with _on_disk(folder) as path:
        for name in sums.damaged(path, np.inf if thorough else _VERIFIED_BYTES):
            raise DamagedError(f"{folder}/{name}")
        for name in sums.files:
            if name.startswith(_ACCESS) and file_checksum(path / name) != sums.files[name].whole:
                raise DamagedError(f"{folder}/{name}")

        def table(name: str) -> MappedTable:
            return MappedTable(
                path / name, sums.files[name].batches if sums.files else (), f"{folder}/{name}"
            )

        def array(name: str) -> NDArray[Any]:
            return np.asarray(np.load(path / f"{name}.npy", mmap_mode="r"))

        def parts(name: str, fields: Sequence[str]) -> list[NDArray[Any]]:
            return [array(f"{name}-{field}") for field in fields]

        def postings(name: str) -> Postings:
            return Postings(*parts(name, Postings._fields))

        kinds: tuple[Kind, ...] = ("chunks", "abstracts")
        return VersionFiles(
            manifest=manifest,
            index=index,
            nodes=table(NODE_TABLE),
            documents=(table(DOCUMENT_TABLE), postings("documents")) if manifest.format > 1 else None,
            vectors=array("vectors"),
            centroids=array("centroids"),
            codes=Int8Vectors(*parts("codes", Int8Vectors._fields)),
            signs=BinaryVectors(*parts("signs", BinaryVectors._fields))
            if (path / "signs-words.npy").exists()
            else None,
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


@contextmanager
def _on_disk(folder: Folder) -> Iterator[Path]:
    """The folder, or a copy of it. A file that cannot be opened in the block is damaged."""
    try:
        if folder.local:
            yield Path(folder.path)
            return
        with tempfile.TemporaryDirectory(prefix="psirag-") as copy:
            for name in folder.names():
                folder.fs.get_file(folder.child(name), f"{copy}/{name}")
            yield Path(copy)
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise DamagedError(str(folder)) from error
