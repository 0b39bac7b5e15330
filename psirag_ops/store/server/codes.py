"""Vectors as two bits a dimension, which a query process holds to choose those that Postgres scores.

pgvector's own indexes need several times as long for the same recall. docs/benchmarks.md compares them.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints, Mask
from psirag_ops.store.embedded.binary import BinaryVectors
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.server.pool import Connections

_CODED_DIMENSIONS = 8192  # a longer code would not fit in an index entry
_PART_BYTES = 8 << 20
_LEAST_CHOSEN = 2500
_DRIFT = 0.25
_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0).astype(np.float32)


class Quantiser(NamedTuple):
    """Each dimension has four levels about its mean, a standard deviation apart."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, sample: Floats) -> "Quantiser":
        sample = sample if len(sample) else np.zeros((1, sample.shape[1]), np.float32)
        sample = sample[:, :_CODED_DIMENSIONS]
        return cls(sample.mean(axis=0), sample.std(axis=0) + np.float32(1e-6))

    @classmethod
    def parse(cls, stored: bytes) -> "Quantiser":
        return cls(*np.frombuffer(stored, "<f4").reshape(2, -1))

    def stored(self) -> bytes:
        return np.array(self, "<f4").tobytes()

    def serves_for(self, other: "Quantiser") -> bool:
        """Whether the corpus, or its encoder, has changed too little to need new codes."""
        same_width = len(self.centre) == len(other.centre)
        return same_width and np.linalg.norm(np.subtract(self, other)) <= _DRIFT * np.linalg.norm(self.spread)

    @property
    def code(self) -> list[tuple[Any, ...]]:
        """The levels' high and low bits, and the vector's exact product with the centre."""
        words = (-(-len(self.centre) // 64),)
        return [("high", "<u8", words), ("low", "<u8", words), ("central", "<f4")]

    def encode(self, vectors: Floats) -> NDArray[np.void]:
        vectors, codes = vectors[:, : len(self.centre)], np.empty(len(vectors), self.code)
        levels = ((vectors - self.centre) / self.spread + 2).clip(0, 3).astype(np.uint8)
        levels = np.pad(levels, [(0, 0), (0, -len(self.centre) % 64)])
        codes["high"], codes["low"] = (np.packbits(levels & bit, axis=1).view("<u8") for bit in (2, 1))
        codes["central"] = vectors @ self.centre
        return codes


class Codes:
    """Of the chunks, or the abstracts, in one table of vectors, which may hold other versions' too."""

    def __init__(self, quantiser: Quantiser, keys: Ints, codes: NDArray[np.void]) -> None:
        self.keys = keys
        """They ascend."""
        self._high = BinaryVectors(np.ascontiguousarray(codes["high"].T), *quantiser)
        self._low, self._central = codes["low"].copy(), codes["central"].copy()

    @classmethod
    def read(cls, pool: Connections, table: str, pin: int, manifest: Manifest, *, chunks: bool) -> "Codes":
        """Format 1 stored no codes, so they are made here from its vectors."""
        kept = f"still_kept({pin})"

        def parts(column: str, field: list[tuple[Any, ...]]) -> Iterator[NDArray[np.void]]:
            row, after = np.dtype([("key", ">i8"), ("value", field)]), -1
            most = _PART_BYTES // row.itemsize
            query = f"""SELECT string_agg(int8send(key) || value, '') FROM (
                SELECT key, {column} AS value FROM {table} WHERE chunk = {chunks} AND key > %(after)s
                ORDER BY key LIMIT {most}) v WHERE {kept}"""
            while True:
                yield (part := np.frombuffer(pool.fetch(query, {"after": after})[0][0] or b"", row))
                if len(part) < most:
                    return
                after = int(part["key"][-1])

        if manifest.format > 1:
            stored = pool.fetch(f"SELECT (SELECT quantiser FROM versions WHERE pin = {pin}) WHERE {kept}")
            quantiser = Quantiser.parse(stored[0][0])
            rows = np.concatenate(list(parts("code", quantiser.code)))
            return cls(quantiser, rows["key"].astype(np.int64), rows["value"])
        keys, codes = list[Ints](), []
        for part in parts("halfvec_send(embedding)", [("all", ">f2", (2 + manifest.encoder.dimensions,))]):
            vectors = part["value"]["all"][:, 2:].astype(np.float32)  # after a header of four bytes
            if not keys:  # keys are hashes, so the first part is a fair sample
                quantiser = Quantiser.of(vectors)
            keys.append(part["key"].astype(np.int64))
            codes.append(quantiser.encode(vectors))
        return cls(quantiser, np.concatenate(keys), np.concatenate(codes))

    def shortlist(self, vector: Floats, length: int, among: Mask | None) -> Ints:
        """The keys of the `length` vectors that seem nearest. The high bits choose, and both bits rank."""
        among = np.ones(len(self.keys), bool) if among is None else among
        if (count := np.count_nonzero(among)) <= length:
            return self.keys[among]
        centre, spread = self._high.centre, self._high.spread
        vector = vector[: len(centre)]
        along = vector @ centre / (centre @ centre + 1e-12)  # that part of the query is scored exactly
        if count > (chosen := max(10 * math.isqrt(count), 8 * length, _LEAST_CHOSEN)):
            distances = self._high.distances(vector + (1 - along) * centre, slice(None))
            sample = np.sort(distances[::8][among[::8]], kind="stable")
            among = among & (distances <= sample[: chosen // 8].max(initial=0))
        places = np.flatnonzero(among)
        weights = np.pad((vector - along * centre) * spread, (0, -len(centre) % 64))
        by_byte = np.append(2 * weights, weights).reshape(-1, 8) @ _BYTE_BITS
        codes = np.hstack([self._high.words[:, places].T, self._low[places]]).copy().view(np.uint8)
        scores = by_byte.take(codes + 256 * np.arange(len(by_byte))).sum(axis=1)
        scores += along * self._central[places]
        return self.keys[np.sort(places[np.argpartition(-scores, min(length, len(places) - 1))[:length]])]
