"""What the corpus tree is built over: chunks, and the nodes of documents that have several."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Floats, Ints
from psirag_ops.keys import digest
from psirag_ops.pairs.score import Hashes
from psirag_ops.pairs.vectors import add_runs, unit
from psirag_ops.tree.grow import Tree
from psirag_ops.tree.rebalance import rebalance
from psirag_ops.tree.rows import NodeRows
from psirag_ops.tree.split import Limits


@dataclass(frozen=True)
class Units:
    """Sorted by partition and key. A key depends on the unit's text alone, and determines its vector."""

    keys: pa.Array
    partitions: Ints
    vectors: Floats
    leaves: Ints
    """Rows of the leaves' table: each unit's in turn, in reading order."""
    sizes: Ints

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @classmethod
    def of(cls, leaves: pa.Table, vectors: Floats, *, group_documents: bool) -> "Units":
        """`leaves` has the LEAVES schema, and `vectors` a row for each."""
        count, partitions = len(leaves), numbered(leaves["partition"])
        keys = leaves["text_key"].combine_chunks()
        owners = partitions * count + numbered(leaves["content"]) if group_documents else np.arange(count)
        _, first, owners, sizes = np.unique(
            owners, return_index=True, return_inverse=True, return_counts=True
        )
        if len(first) == count:
            return cls(keys, partitions, vectors, np.arange(count), sizes)

        reading = np.lexsort((leaves["start"].to_numpy(), owners))
        texts, ends = keys.to_numpy(zero_copy_only=False)[reading].tolist(), np.cumsum(sizes).tolist()
        runs = zip([0, *ends], ends, strict=False)
        keys = pa.array([texts[a] if b - a == 1 else digest(*texts[a:b]) for a, b in runs], pa.string())
        table = pa.table({"partition": partitions[first], "key": keys})
        order = pc.sort_indices(table, [("partition", "ascending"), ("key", "ascending")]).to_numpy()
        reading = reading[np.argsort(np.argsort(order)[owners[reading]], kind="stable")]
        sizes = sizes[order]
        sums = add_runs(vectors, reading, np.cumsum(sizes) - sizes)
        for rows in np.array_split(np.flatnonzero(sizes > 1), len(sums) // 8192 + 1):
            sums[rows] = unit(sums[rows])
        return cls(keys.take(order), partitions[first][order], sums, reading, sizes)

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
