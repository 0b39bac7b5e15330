"""Neighbour lists kept from one run to the next, so that only changed rows are compared with the rest."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from psirag_ops.arrays import Ints, to_column, to_matrix
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.pairs.neighbours import EMPTY, Neighbours
from psirag_ops.pairs.score import Pairs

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

    def recall(self, rows: Ints, *, exact: bool) -> tuple[Neighbours, Pairs] | None:
        """The previous lists and tree, less deleted rows. Approximate ones never serve an exact tree."""
        for name in (self._name(rows, exact=True), self._name(rows, exact=exact)):
            if self.previous and all(
                self.previous.exists(f"{kind}-{name}") for kind in ("neighbours", "spanning")
            ):
                stored = self.previous.read_table(f"neighbours-{name}")
                moved = pc.index_in(stored["key"], self.keys.take(rows)).fill_null(EMPTY).to_numpy()
                lists = Neighbours(to_matrix(stored["others"]), to_matrix(stored["scores"]))
                tree = Pairs.from_table(self.previous.read_table(f"spanning-{name}"))
                tree = tree.renumbered(moved.astype(np.int64))
                whole = (tree.first != EMPTY) & (tree.second != EMPTY)
                return lists.carried_over(moved, len(rows)), Pairs(*(column[whole] for column in tree))
        return None

    def keep_lists(self, rows: Ints, lists: Neighbours, *, exact: bool) -> None:
        columns = {"others": to_column(lists.others), "scores": to_column(lists.scores)}
        self._write(
            f"neighbours-{self._name(rows, exact=exact)}", pa.table({"key": self.keys.take(rows), **columns})
        )

    def keep_tree(self, rows: Ints, tree: Pairs, *, exact: bool) -> None:
        self._write(f"spanning-{self._name(rows, exact=exact)}", tree.to_table())

    def _write(self, name: str, table: pa.Table) -> None:
        with self.current.writing(name) as file:  # nothing here compresses, and trying takes most of the time
            pq.write_table(table, file, use_dictionary=False, compression="none", write_statistics=False)

    def _name(self, rows: Ints, *, exact: bool) -> str:
        whose = digest(VERSION, self.origin, self.partitions[int(rows[0])].as_py())
        return f"{whose}-{'exact' if exact else 'approximate'}.parquet"
