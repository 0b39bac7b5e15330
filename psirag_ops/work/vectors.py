"""Each distinct text's vector, computed once."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import Floats, Ints, to_column, to_matrix
from psirag_ops.embed.encoder import document_encoder
from psirag_ops.errors import DamagedError
from psirag_ops.keys import digest
from psirag_ops.progress import Advance
from psirag_ops.settings.embed import EmbedSettings
from psirag_ops.store.manifest import EncoderInfo
from psirag_ops.work.cache import FLUSH_SECONDS, Cache, Keys, key_array

_FIRST_STEP, _FIRST_GPU_STEP = 16_000, 4_000_000  # characters
_READERS, _READ_BYTES = 3, 24 << 20


@dataclass(frozen=True)
class VectorCache:
    cache: Cache
    encoder: EncoderInfo
    server: EmbedSettings | None = None
    """How to reach an encoder that is behind a URL."""

    @staticmethod
    def schema(dimensions: int) -> pa.Schema:
        return pa.schema([("key", pa.string()), ("vector", pa.list_(pa.float32(), dimensions))])

    def embed(self, texts: Sequence[str], advance: Advance = lambda _: None) -> int:
        """Encode and store those that are new, and return how many. If none is, no model is loaded."""
        by_key = {digest(text): text for text in texts}
        missing = sorted(self.cache.missing(by_key), key=lambda key: len(by_key[key]))
        advance(len(texts) - len(missing))
        if not missing:
            return 0
        lengths = [len(by_key[key]) for key in missing]
        encoder, ends = document_encoder(self.encoder, sum(lengths), self.server), np.cumsum(lengths)
        start, step = 0, float(_FIRST_GPU_STEP if encoder.on_gpu else _FIRST_STEP)
        with self.cache.writer() as writer:
            while start < len(missing):
                began = time.monotonic()
                keys = missing[start : np.searchsorted(ends, ends[start] + step, side="right")]
                vectors = encoder.documents([by_key[key] for key in keys])
                writer.add(pa.table({"key": keys, "vector": to_column(vectors)}))
                advance(len(keys))
                start += len(keys)
                # Whatever the hardware, a step is about as much work as a crash may lose.
                step *= min(4.0, FLUSH_SECONDS / (time.monotonic() - began + 1e-3))
        return len(missing)

    def load(self, keys: Keys) -> Floats:
        """One row for each key, in order."""
        wanted = key_array(keys)
        positions = self.cache.positions(wanted)
        if (positions < 0).any():
            raise DamagedError(str(self.cache.folder))
        order, vectors = np.argsort(positions), np.empty((len(wanted), self.encoder.dimensions), np.float32)

        def fill(own: Ints) -> None:
            """The cache gives one row for each distinct key, in the order of their positions."""
            stored = to_matrix(self.cache.get(wanted.take(own), ["vector"])["vector"])
            rows = np.cumsum(np.diff(positions[own], prepend=-1) != 0) - 1
            vectors[own] = stored if len(stored) == len(own) else stored[rows]

        with ThreadPoolExecutor(_READERS, "vectors") as threads:
            list(threads.map(fill, np.array_split(order, vectors.nbytes // _READ_BYTES + 1)))
        return vectors
