"""Neighbour lists kept from one run to the next, so that only changed rows are compared with the rest."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import Ints, prefixes, rows_of, to_column, to_matrix
from psirag_ops.errors import DamagedError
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
            with suppress(DamagedError):
                return self._read(self.previous, name, rows)
        return None

    def _read(self, folder: Folder, name: str, rows: Ints) -> tuple[Neighbours, Pairs]:
        edges, keys = folder.read_table(f"spanning-{name}"), folder.read_table(f"neighbours-{name}", ["key"])
        moved = rows_of(prefixes(keys["key"]), prefixes(self.keys)[rows]).astype(np.int32)
        moved[moved < 0] = EMPTY
        start = 0
        with folder.parquet(f"neighbours-{name}") as file:
            lists = Neighbours.unknown(len(rows), file.schema_arrow.field("others").type.list_size)
            for group in range(file.num_row_groups):
                part = file.read_row_group(group, ["others", "scores"])
                old = Neighbours(to_matrix(part["others"]), to_matrix(part["scores"]))
                lists.carry_over(old, moved[start : start + len(part)], moved)
                start += len(part)
        tree = Pairs.from_table(edges).renumbered(moved.astype(np.int64))
        whole = (tree.first != EMPTY) & (tree.second != EMPTY)
        return lists, Pairs(*(column[whole] for column in tree))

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
