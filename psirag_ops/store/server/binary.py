"""NumPy arrays in Postgres's binary formats, without a Python object for each element."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from psycopg import postgres, pq
from psycopg.abc import AdaptContext
from psycopg.adapt import Dumper

from psirag_ops.arrays import Floats, Ints

_BIGINT = postgres.types["int8"]
_ELEMENT = np.dtype([("length", ">i4"), ("value", ">i8")])
_COPY_START, _COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_COPY_ROWS = 100_000


class HalfVector(bytes):
    """pgvector's `halfvec`. Its type number differs between databases, so a query must cast it."""

    @classmethod
    def of(cls, vector: Floats) -> "HalfVector":
        return cls(struct.pack(">HH", len(vector), 0) + vector.astype(">f2").tobytes())


def bigints(values: Iterable[int]) -> Ints:
    """A `bigint[]` parameter."""
    return np.fromiter(values, np.int64)


def packed(*columns: str) -> str:
    """SQL that aggregates bigint columns into one value, for `unpack`."""
    return f"string_agg({' || '.join(f'int8send({column})' for column in columns)}, '')"


def unpack(value: bytes | None) -> Ints:
    return np.frombuffer(value or b"", ">i8").astype(np.int64)


def copy_pairs(first: Ints, second: Ints) -> Iterator[bytes]:
    """A whole binary COPY of two bigint columns."""
    yield _COPY_START
    for start in range(0, len(first), _COPY_ROWS):
        part = slice(start, start + _COPY_ROWS)
        rows = np.full(len(first[part]), np.array((2, 8, 0, 8, 0), ">i2, >i4, >i8, >i4, >i8"))
        rows["f2"], rows["f4"] = first[part], second[part]
        yield rows.tobytes()
    yield _COPY_END


class _BigintsDumper(Dumper):
    """Takes arrays as parameters, and also lists for a COPY's `int8[]` columns."""

    format = pq.Format.BINARY
    oid = _BIGINT.array_oid

    def dump(self, values: Any) -> bytes:
        elements = np.empty(len(values), _ELEMENT)
        elements["length"], elements["value"] = 8, values
        return struct.pack(">5i", 1, 0, _BIGINT.oid, len(values), 1) + elements.tobytes()


class _HalfVectorDumper(Dumper):
    format = pq.Format.BINARY

    def dump(self, vector: HalfVector) -> bytes:
        return vector


def register_dumpers(context: AdaptContext) -> None:
    context.adapters.register_dumper(np.ndarray, _BigintsDumper)
    context.adapters.register_dumper(HalfVector, _HalfVectorDumper)
