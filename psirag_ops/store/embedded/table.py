"""An Arrow file that is mapped into memory and read by row, each batch verified when it is first read."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from psirag_ops.arrays import Ints
from psirag_ops.errors import DamagedError

BATCH_ROWS = 1024
_GATHERED_ROWS = 64 * BATCH_ROWS


class MappedTable:
    def __init__(self, path: Path, checksums: Sequence[str] = (), name: str = "") -> None:
        """`checksums` has one for each batch, or none. `name` is the file's in an error."""
        file = pa.ipc.open_file(pa.memory_map(str(path)))
        self.batches = [file.get_batch(number) for number in range(file.num_record_batches)]
        self.whole = pa.Table.from_batches(self.batches, file.schema)
        """Not verified."""
        self._starts = np.cumsum([0, *map(len, self.batches)])
        self._unverified, self._name = dict(enumerate(checksums)), name

    def take(self, rows: Iterable[int], columns: Sequence[str]) -> list[dict[str, Any]]:
        """These `rows`, in the order given."""
        wanted = np.fromiter(rows, np.int64)
        numbers = self._starts.searchsorted(wanted, side="right") - 1
        batches = {number: self._verified(number).select(columns) for number in set(numbers.tolist())}
        places = zip(numbers.tolist(), (wanted - self._starts[numbers]).tolist(), strict=True)
        slices = [batches[number].slice(row, 1) for number, row in places]
        return list(pa.Table.from_batches(slices).to_pylist()) if slices else []

    def scan(self, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        for number in range(len(self.batches)):
            yield from self._verified(number).select(columns).to_pylist()

    def _verified(self, number: int) -> pa.RecordBatch:
        if expected := self._unverified.get(number):
            if checksum(self.batches[number]) != expected:
                raise DamagedError(self._name)
            self._unverified.pop(number, None)
        return self.batches[number]


def checksum(batch: pa.RecordBatch) -> str:
    hasher = xxhash.xxh3_64()
    for buffer in filter(None, (buffer for column in batch.columns for buffer in column.buffers())):
        hasher.update(buffer)
    return hasher.hexdigest()


def gather(batches: Sequence[pa.RecordBatch], rows: Ints) -> Iterator[pa.Table]:
    """These `rows` of all `batches` together. Arrow's own `take` would first copy every batch into one."""
    starts = np.cumsum([0, *map(len, batches)])
    for at in range(0, len(rows), _GATHERED_ROWS):
        order = np.argsort(part := rows[at : at + _GATHERED_ROWS])
        shares = np.split(part[order], part[order].searchsorted(starts[1:-1]))
        taken = [batches[number].take(own - starts[number]) for number, own in enumerate(shares) if len(own)]
        yield pa.Table.from_batches(taken).take(np.argsort(order))
