"""Neighbour lists kept from one run to the next, so that only changed rows are compared with the rest."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from psirag_ops.arrays import Ints
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.pairs.neighbours import Neighbours

VERSION = "1"  # raise it when scores or lists change their meaning


@dataclass(frozen=True)
class Memory:
    previous: Folder | None
    current: Folder
    origin: str
    """Names where the vectors come from: within one origin, a key always has the same vector."""
    keys: pa.Array
    partitions: pa.Array
    """Of each row of the matrix."""

    def recall(self, rows: Ints, *, exact: bool) -> tuple[Neighbours, Ints] | None:
        """As `Neighbours.carried_over`. Exact lists serve an approximate tree, but not the reverse."""
        for name in (self._name(rows, exact=True), self._name(rows, exact=exact)):
            if self.previous and self.previous.exists(name):
                return Neighbours.carried_over(self.previous.read_table(name), self.keys.take(rows))
        return None

    def keep(self, rows: Ints, lists: Neighbours, *, exact: bool) -> None:
        with self.current.writing(self._name(rows, exact=exact)) as file:
            table = lists.to_table(self.keys.take(rows))
            pq.write_table(table, file, use_dictionary=False, compression="none", write_statistics=False)

    def _name(self, rows: Ints, *, exact: bool) -> str:
        whose = digest(VERSION, self.origin, self.partitions[int(rows[0])].as_py())
        return f"neighbours-{whose}-{'exact' if exact else 'approximate'}.parquet"
