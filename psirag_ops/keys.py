"""Content hashes. Stored indexes depend on them, so changing one is a format change."""

import hashlib

import xxhash


def digest(*parts: str) -> str:
    """128 bits of SHA-256 over `parts`, in hex: the id of a node and the key of a cache entry."""
    return hashlib.sha256("".join([f"{len(part)}:{part}" for part in parts]).encode()).hexdigest()[:32]


def hash63(text: str) -> int:
    """A fast hash that fits a signed 64-bit column: the key of a term, link or tag."""
    return xxhash.xxh3_64_intdigest(text.encode()) >> 1
