"""Neighbour lists kept from one run to the next, so that only changed rows are compared with the rest."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Ints, to_column, to_matrix
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.pairs.neighbours import EMPTY, Neighbours
from psirag_ops.pairs.score import Pairs

VERSION = "1"  # raise it when scores or lists change their meaning
_BATCH_ROWS = 65_536  # so that no step holds a second copy of all the lists


@dataclass(frozen=True)
class NeighbourCache:
    previous: Folder | None
    current: Folder
    origin: str
    """Names where the vectors come from: within one origin, a key always has the same vector."""
    keys: pa.Array
    partitions: pa.Array
    """Of each row of the matrix."""

    def load(self, rows: Ints, *, exact: bool) -> tuple[Neighbours, Pairs] | None:
        """The previous lists and tree, less deleted rows. Approximate ones never serve an exact tree."""
        if self.previous is None:
            return None
        for name in dict.fromkeys([self._name(rows, exact=True), self._name(rows, exact=exact)]):
            edges = self.previous.read_optional_table(f"spanning-{name}")
            if edges is None or (stored := self.previous.read_optional_table(f"neighbours-{name}")) is None:
                continue
            moved = pc.index_in(stored["key"], self.keys.take(rows)).fill_null(EMPTY).to_numpy()
            lists, start = Neighbours.unknown(len(rows), stored["others"].type.list_size), 0
            for part in stored.to_batches(_BATCH_ROWS):
                old = Neighbours(to_matrix(part["others"]), to_matrix(part["scores"]))
                lists.carry_over(old, moved[start : start + len(part)], moved)
                start += len(part)
            del stored, part
            pa.default_memory_pool().release_unused()
            tree = Pairs.from_table(edges).renumbered(moved.astype(np.int64))
            whole = (tree.first != EMPTY) & (tree.second != EMPTY)
            return lists, Pairs(*(column[whole] for column in tree))
        return None

    def save_lists(self, rows: Ints, lists: Neighbours, *, exact: bool) -> None:
        columns = {"others": to_column(lists.others), "scores": to_column(lists.scores)}
        self._write(
            f"neighbours-{self._name(rows, exact=exact)}", pa.table({"key": self.keys.take(rows), **columns})
        )

    def save_tree(self, rows: Ints, tree: Pairs, *, exact: bool) -> None:
        self._write(f"spanning-{self._name(rows, exact=exact)}", tree.to_table())

    def _write(self, name: str, table: pa.Table) -> None:
        # Nothing here compresses, and trying takes most of the time.
        options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
        self.current.write_table(name, table, row_group_size=_BATCH_ROWS, **options)

    def _name(self, rows: Ints, *, exact: bool) -> str:
        whose = digest(VERSION, self.origin, self.partitions[int(rows[0])].as_py())
        return f"{whose}-{'exact' if exact else 'approximate'}.parquet"
