"""One refresh: its settings, its folder, and the caches that it reads and fills.

A run's folder holds keys and counts; text and vectors stay in the caches. Each stage finds all that it
needs there, so it may run in another process on another machine.
"""

import ctypes
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Floats, Ints, prefixes
from psirag_ops.embed.describe import describe_encoder
from psirag_ops.engine.protocol import Engine
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.pipeline.choose_encoder import default_model
from psirag_ops.pipeline.retention import uses_of
from psirag_ops.progress import Progress
from psirag_ops.settings.load import Settings
from psirag_ops.store.connect import open_publisher
from psirag_ops.store.manifest import EncoderInfo, Manifest, Usage
from psirag_ops.store.publisher import Publisher
from psirag_ops.store.rows import document_keys
from psirag_ops.tables import CHUNKS, DOCUMENTS, TEXTS
from psirag_ops.work.cache import Cache, chunk_texts
from psirag_ops.work.lease import Lease
from psirag_ops.work.vectors import VectorCache

CHUNKER_VERSION = "1"  # raise it when the same document would be cut otherwise
_SAMPLE = 300  # documents, from whose language the encoder is chosen


def give_back_memory() -> None:
    """Allocators keep what is freed, and a large array that comes next cannot use it."""
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError, TypeError):  # only glibc has it, and needs it
        ctypes.CDLL(None).malloc_trim(0)


@dataclass(frozen=True)
class Run:
    id: str
    work: Folder
    settings: Settings
    engine: Engine
    progress: Progress
    live: Manifest | None
    """The version that was live when the run began, even if its store has since lost it."""
    confirmed: bool = False
    """The user has said to go ahead where a gate would refuse."""
    detached: bool = False
    """Its stages are separate processes, as in the DAG."""
    foreign: bool = False
    """Another work folder published `live`."""
    records: Mapping[str, Iterable[Mapping[str, Any]]] = field(default_factory=dict)
    """Given from Python, by the name of their source."""
    _stores: list[Publisher] = field(default_factory=list)
    _loaded: list[Floats] = field(default_factory=list, init=False)

    @property
    def folder(self) -> Folder:
        return self.work / "runs" / self.id

    @property
    def lease(self) -> Lease:
        return Lease(self.work, self.id, self.detached)

    @contextmanager
    def store(self) -> Iterator[Publisher]:
        """Blocks may nest, although the servers allow one publisher."""
        with nullcontext(self._stores[0]) if self._stores else open_publisher(self.settings) as store:
            self._stores.append(store)
            try:
                yield store
            finally:
                self._stores.pop()

    @property
    def previous(self) -> Folder | None:
        """The folder of the run that made the live version. Any file there may be lost."""
        return self.work / "runs" / self.live.run if self.live else None

    @cached_property
    def before(self) -> pa.Table:
        """The live version's DOCUMENTS."""
        return self.documents_of(self.live) if self.live else DOCUMENTS.empty_table()

    @cached_property
    def before_keys(self) -> Ints:
        return document_keys(self.before)

    def documents_of(self, manifest: Manifest) -> pa.Table:
        """A kept version's DOCUMENTS, from the folder of its run, or else from the store."""
        folder = self.work / "runs" / manifest.run
        with suppress(DamagedError):
            documents = folder.read_table("documents.parquet")
            if "own" not in documents.column_names:  # format 1 has it in a table apart
                own = folder.read_table("carried.parquet").filter(pc.field("own"))["id"]
                documents = documents.append_column("own", pc.is_in(documents["id"], own))
            return documents
        with self.store() as store:
            return store.documents(manifest.version)

    @property
    def pins(self) -> Folder:
        return self.work / "encoders"

    @cached_property
    def encoder(self) -> EncoderInfo:
        """Settled by the first stage that asks, and then the same for all."""
        with suppress(FileNotFoundError, ValueError):
            return EncoderInfo.model_validate_json(self.folder.read("encoder.json"))
        embed, live = self.settings.embed, self.live.encoder if self.live else None
        if not (embed.model or embed.url):  # a new index, whose sources have been read
            contents = pc.unique(self.table("documents", "content")["content"])
            sample = self.texts.get(contents.take(np.argsort(prefixes(contents))[:_SAMPLE]), ["text"])
            embed = embed.model_copy(update={"model": default_model(sample["text"].to_pylist())})
        encoder = describe_encoder(embed, self.pins, live)
        self.folder.write("encoder.json", encoder.model_dump_json())
        return encoder

    @property
    def chunk_tokens(self) -> int:
        return min(self.settings.chunk.max_tokens, self.encoder.max_tokens)

    def cache(self, kind: str, schema: pa.Schema, *depends_on: str) -> Cache:
        """The cache of one kind of result, made with the settings `depends_on`."""
        return Cache(self.work / "cache" / f"{kind}-{digest(*depends_on)[:12]}", schema)

    @property
    def texts(self) -> Cache:
        """TEXTS, by content key."""
        return self.cache("texts", TEXTS)

    @property
    def chunks(self) -> Cache:
        """CHUNKS, by content key."""
        encoder = self.encoder
        depends_on = (CHUNKER_VERSION, encoder.revision, encoder.document_prompt, str(self.chunk_tokens))
        return self.cache("chunks", CHUNKS, *depends_on)

    @property
    def vectors(self) -> VectorCache:
        """By text key."""
        return self._vectors("vectors")

    @property
    def centroids(self) -> VectorCache:
        """By the id of an inner node."""
        return self._vectors("centroids")

    def _vectors(self, kind: str) -> VectorCache:
        encoder = self.encoder
        schema = VectorCache.schema(encoder.dimensions)
        cache = self.cache(kind, schema, encoder.revision, encoder.document_prompt)
        return VectorCache(cache, encoder, self.settings.embed)

    def leaf_vectors(self) -> Floats:
        """A row for each leaf. They are loaded once, and stay until `release_vectors`."""
        if not self._loaded:
            self._loaded.append(self.vectors.load(self.table("leaves", "text_key")["text_key"]))
        return self._loaded[0]

    def release_vectors(self) -> None:
        self._loaded.clear()

    def release_tables(self) -> None:
        """Between stages, so that the memory of one is not added to the next one's."""
        vars(self).pop("before", None)
        give_back_memory()

    def leaf_texts(self, leaves: pa.Table) -> pa.ChunkedArray:
        """The embedded text of each row of `leaves`, which has the LEAVES schema."""
        return chunk_texts(self.chunks, leaves)

    def table(self, name: str, *columns: str) -> pa.Table:
        return self.folder.read_table(f"{name}.parquet", columns or None)

    def reusable(self, name: str, *columns: str) -> pa.Table | None:
        """A table of the live version's run, if that run used the same chunks and vectors as this one."""
        caches = {self.chunks.folder.name, self.vectors.cache.folder.name}
        if not (
            self.previous
            and self.live
            and self.live.fingerprint
            and caches <= {*(uses_of(self.previous) or ())}
        ):
            return None
        return self.previous.read_optional_table(f"{name}.parquet", columns)

    def layers(self) -> tuple[int, ...]:
        """How many nodes each layer of the run's tree has."""
        leaves = len(self.table("leaves", "tokens"))
        above = np.bincount(self.table("tree", "layer")["layer"].to_numpy())[1:]
        return (leaves, *above.tolist()) if leaves else ()

    def spend(self, usage: Usage) -> None:
        """Add to the work that this run has done, from any of its tasks."""
        if usage != Usage():
            (self.folder / "usage").write(f"{uuid.uuid4().hex}.json", usage.model_dump_json())

    def usage(self) -> Usage:
        spent = self.folder / "usage"
        names = [name for name in spent.names() if name.endswith(".json")]
        return sum((Usage.model_validate_json(spent.read(name)) for name in names), Usage())

    def met_damage(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self.folder / "damage").write(digest(path), path)

    def damage(self) -> list[str]:
        """The damaged files that this run has met."""
        noted = self.folder / "damage"
        return sorted(noted.read(name).decode() for name in noted.names() if "." not in name)
