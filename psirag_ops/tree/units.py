"""What the corpus tree is built over: chunks, and the nodes of documents that have several."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Floats, Ints
from psirag_ops.keys import digest
from psirag_ops.pairs.score import Hashes
from psirag_ops.pairs.vectors import add_runs, permute_rows, unit
from psirag_ops.tree.grow import Tree
from psirag_ops.tree.rebalance import rebalance
from psirag_ops.tree.rows import NodeRows
from psirag_ops.tree.split import Limits

_BATCH_UNITS = 8192


@dataclass(frozen=True)
class Units:
    """Sorted by partition and key. A key depends on the unit's text alone, and determines its vector."""

    keys: pa.Array
    partitions: Ints
    leaves: Ints
    """Rows of the leaves' table: each unit's in turn, in reading order."""
    sizes: Ints

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @classmethod
    def of(cls, leaves: pa.Table, *, group_documents: bool) -> "Units":
        """`leaves` has the LEAVES schema."""
        count, partitions = len(leaves), numbered(leaves["partition"])
        keys = leaves["text_key"].combine_chunks()
        owners = partitions * count + numbered(leaves["content"]) if group_documents else np.arange(count)
        _, first, owners, sizes = np.unique(
            owners, return_index=True, return_inverse=True, return_counts=True
        )
        if len(first) == count:
            return cls(keys, partitions, np.arange(count), sizes)

        reading = np.lexsort((leaves["start"].to_numpy(), owners))
        texts, ends = keys.to_numpy(zero_copy_only=False)[reading].tolist(), np.cumsum(sizes).tolist()
        runs = zip([0, *ends], ends, strict=False)
        keys = pa.array([texts[a] if b - a == 1 else digest(*texts[a:b]) for a, b in runs], pa.string())
        table = pa.table({"partition": partitions[first], "key": keys})
        order = pc.sort_indices(table, [("partition", "ascending"), ("key", "ascending")]).to_numpy()
        reading = reading[np.argsort(np.argsort(order)[owners[reading]], kind="stable")]
        return cls(keys.take(order), partitions[first][order], reading, sizes[order])

    @contextmanager
    def vectors_in(self, matrix: Floats) -> Iterator[Floats]:
        """The units' vectors, as the first rows of the leaves' `matrix`, which is put back afterwards.

        A matrix of their own would double the memory when most documents are one chunk.
        """
        if len(self.sizes) == len(matrix):
            yield matrix
            return
        starts, several = self.starts, np.flatnonzero(self.sizes > 1)
        firsts = self.leaves[starts]
        order, saved = np.append(firsts, np.delete(self.leaves, starts)), matrix[firsts[several]]
        for units in np.array_split(several, len(several) // _BATCH_UNITS + 1):
            sizes = self.sizes[units]
            runs = np.cumsum(sizes) - sizes
            members = self.leaves[np.repeat(starts[units] - runs, sizes) + np.arange(sizes.sum())]
            matrix[firsts[units]] = unit(add_runs(matrix, members, runs))
        permute_rows(matrix, order)
        try:
            yield matrix[: len(firsts)]
        finally:
            permute_rows(matrix, np.argsort(order))
            matrix[firsts[several]] = saved

    def add_documents(self, rows: NodeRows, vectors: Floats, tokens: Ints, limits: Limits) -> list[int]:
        """Give each unit of several leaves a tree of consecutive runs, and return every unit's node."""
        several = self.sizes > 1
        if not several.any():
            return list(self.leaves.tolist())
        count, documents = len(self.leaves), int(several.sum())
        parents, places = np.full(count + documents, -1), np.empty(count, np.uint64)
        parents[self.leaves] = np.repeat(np.where(several, count + np.cumsum(several) - 1, -1), self.sizes)
        places[self.leaves] = np.arange(count)
        flat = Tree(parents, np.repeat([0, 1], [count, documents]))
        tree = rebalance(flat, vectors, places, tokens, limits, in_order=True)
        return rows.add_tree(tree, list(range(count)), places)


def key_hashes(keys: pa.Array) -> Hashes:
    """The first 64 bits of each digest."""
    whole = np.frombuffer(bytes.fromhex("".join(keys.to_numpy(zero_copy_only=False))), ">u8")
    return whole[::2].astype(np.uint64)


def numbered(column: pa.ChunkedArray) -> Ints:
    """Each value's number, by first appearance."""
    numbers: Ints = column.combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
    return numbers
