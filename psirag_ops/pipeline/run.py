"""One refresh: its settings, its folder, and the caches that it reads and fills.

A run's folder holds keys and counts; text and vectors stay in the caches. Nothing is kept in memory
between stages, so each may run in another process on another machine.
"""

import uuid
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from psirag_ops.embed.describe import describe_encoder
from psirag_ops.engine.protocol import Engine
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.progress import Progress
from psirag_ops.settings.load import Settings
from psirag_ops.store.manifest import EncoderInfo, Manifest, Usage
from psirag_ops.tables import CHUNKS, DOCUMENTS
from psirag_ops.work.cache import Cache, lookup
from psirag_ops.work.lease import Lease
from psirag_ops.work.vectors import VectorCache
from psirag_ops.work.words import VERSIONS, WORDS

CHUNKER_VERSION = "1"  # raise it when the same document would be cut otherwise


@dataclass(frozen=True)
class Run:
    id: str
    work: Folder
    settings: Settings
    engine: Engine
    progress: Progress
    live: Manifest | None
    """The version that was live when the run began."""
    confirmed: bool = False
    """The user has said to go ahead where a gate would refuse."""
    detached: bool = False
    """Its stages are separate processes, as in the DAG."""

    @property
    def folder(self) -> Folder:
        return self.work / "runs" / self.id

    @property
    def lease(self) -> Lease:
        return Lease(self.work, self.id, self.detached)

    @property
    def previous(self) -> Folder | None:
        """The folder of the run that made the live version."""
        return self.work / "runs" / self.live.run if self.live else None

    @cached_property
    def before(self) -> pa.Table:
        """The live version's DOCUMENTS."""
        return self.previous.read_table("documents.parquet") if self.previous else DOCUMENTS.empty_table()

    @property
    def pins(self) -> Folder:
        return self.work / "encoders"

    @cached_property
    def encoder(self) -> EncoderInfo:
        return describe_encoder(self.settings.embed, self.pins)

    @property
    def chunk_tokens(self) -> int:
        return min(self.settings.chunk.max_tokens, self.encoder.max_tokens)

    def cache(self, kind: str, schema: pa.Schema, *depends_on: str) -> Cache:
        """The cache of one kind of result, made with the settings `depends_on`."""
        return Cache(self.work / "cache" / f"{kind}-{digest(*depends_on)[:12]}", schema)

    @property
    def chunks(self) -> Cache:
        """CHUNKS, by content key."""
        encoder = self.encoder
        depends_on = (CHUNKER_VERSION, encoder.revision, encoder.document_prompt, str(self.chunk_tokens))
        return self.cache("chunks", CHUNKS, *depends_on)

    @property
    def vectors(self) -> VectorCache:
        encoder = self.encoder
        schema = VectorCache.schema(encoder.dimensions)
        return VectorCache(self.cache("vectors", schema, encoder.revision, encoder.document_prompt), encoder)

    @property
    def words(self) -> Cache:
        """WORDS, by text key."""
        return self.cache("words", WORDS, *VERSIONS)

    @property
    def abstract_words(self) -> Cache:
        """WORDS, by text key. Abstracts have no links."""
        return self.cache("terms", WORDS, *VERSIONS)

    def leaf_texts(self, leaves: pa.Table) -> pa.ChunkedArray:
        """The embedded text of each row of `leaves`, which has the LEAVES schema."""
        chunks = self.chunks.get(leaves["content"], ["text_key", "text"])
        return lookup(chunks, "text_key", leaves["text_key"])["text"]

    def layers(self) -> tuple[int, ...]:
        """How many nodes each layer of the run's tree has."""
        leaves = len(self.folder.read_table("leaves.parquet", ["tokens"]))
        above = np.bincount(self.folder.read_table("tree.parquet", ["layer"])["layer"].to_numpy())[1:]
        return (leaves, *above.tolist()) if leaves else ()

    def spend(self, usage: Usage) -> None:
        """Add to the work that this run has done, from any of its tasks."""
        if usage != Usage():
            (self.folder / "usage").write(f"{uuid.uuid4().hex}.json", usage.model_dump_json())

    def usage(self) -> Usage:
        spent = self.folder / "usage"
        names = [name for name in spent.names() if name.endswith(".json")]
        return sum((Usage.model_validate_json(spent.read(name)) for name in names), Usage())
