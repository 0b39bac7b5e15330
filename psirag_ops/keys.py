"""Content hashes. Stored indexes depend on them, so changing one is a format change."""

import hashlib
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray


def digest(*parts: str) -> str:
    """128 bits of SHA-256 over `parts`, in hex: the id of a node and the key of a cache entry."""
    return hashlib.sha256("".join([f"{len(part)}:{part}" for part in parts]).encode()).hexdigest()[:32]


def hash63(text: str) -> int:
    """A fast hash that fits a signed 64-bit column: the key of a term, link or tag."""
    return xxhash.xxh3_64_intdigest(text.encode()) >> 1


def mixed(*columns: NDArray[Any]) -> NDArray[np.int64]:
    """A 63-bit hash of each row of some columns of integers, by SplitMix64's finaliser."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
    return (state >> np.uint64(1)).astype(np.int64)
