"""Which of a tree's nodes have an abstract, and which can be written next.

A node's cache key needs its children's abstracts, so keys become known from the bottom up. They are always
made from what the cache holds, not from what this process wrote: of two writers, the first wins.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from psirag_ops.abstract.entries import from_entries, to_entries
from psirag_ops.abstract.writer import Abstract, Child
from psirag_ops.arrays import Ints, list_rows, prefixes, rows_of
from psirag_ops.keys import digest
from psirag_ops.tables import ABSTRACTS
from psirag_ops.work.cache import Cache, key_array, lookup


class Job(NamedTuple):
    node: int
    key: str
    children: Callable[[], list[Child]]


class Frontier:
    """A node is its row in `nodes`. A child is a node, or, numbered on from there, a leaf or one of `given`.

    `given` is the abstracts, by id, of children that are not among `nodes`. With `weighted`, an abstract also
    depends on how many chunks each child stands for, to the nearest power of two. `earlier` has the `id`,
    `key` and `text_key` of another tree's abstracts in this cache; the nodes that it shares cost no work.
    """

    def __init__(
        self,
        cache: Cache,
        nodes: pa.Table,
        leaves: pa.Table,
        leaf_texts: Callable[[pa.Table], pa.ChunkedArray],
        given: Mapping[str, Abstract],
        *,
        weighted: bool = False,
        earlier: pa.Table | None = None,
    ) -> None:
        self.cache = cache
        self.nodes = nodes
        self.leaves = leaves
        self.given = list(given.values())
        self.aside: dict[str, Abstract] = {}
        """Abstracts that stand in for cached ones here, and are not stored."""
        self._leaf_texts, count = leaf_texts, len(nodes)
        ids = np.concatenate([prefixes(key_array(each)) for each in (nodes["id"], leaves["id"], given)])
        children, parents = list_rows(nodes["children"])
        self._children = children = rows_of(prefixes(children), ids)
        self._starts = parents.searchsorted(np.arange(count + 1))
        self._sizes = _chunks_beneath(children, parents, count) if weighted else []

        known = lookup(_still_true(earlier, cache), "id", nodes["id"])
        self.keys: list[str] = _strings(known["key"])
        """Empty until all the node's children have abstracts."""
        self._text_keys = _strings(known["text_key"]) + _strings(leaves["text_key"])
        self._text_keys += [digest(abstract.text) for abstract in self.given]
        unknown = known["key"].is_null().to_numpy()
        blocking = np.append(unknown, False).take(children, mode="clip")
        self._parents = defaultdict[int, list[int]](list)
        for child, parent in zip(children[blocking].tolist(), parents[blocking].tolist(), strict=True):
            self._parents[child].append(parent)
        self._blockers = np.bincount(parents[blocking], minlength=count)
        self._ready: list[int] = np.flatnonzero(unknown & (self._blockers == 0)).tolist()
        self._waiting: dict[str, list[int]] = {}

    def children(self, node: int) -> list[int]:
        return list(self._children[self._starts[node] : self._starts[node + 1]].tolist())

    def inner_children(self, node: int) -> list[int]:
        count = len(self.keys)
        return [child for child in self.children(node) if child < count]

    def unwritten(self) -> list[int]:
        """Children before their parents."""
        return [node for node in range(len(self.keys)) if not self._text_keys[node]]

    def advance(self, finished: Collection[str] = ()) -> list[int]:
        """Take in the keys that are now cached or set aside, and return a node for each new key to write."""
        asked, wanted = list(finished), []
        while asked or self._ready:
            for node in self._ready:
                children = self.children(node)
                sizes = [str(self._size(child)) for child in children if child < len(self._sizes)]
                key = self.keys[node] = digest(*[self._text_keys[child] for child in children], *sizes)
                if key not in self._waiting:
                    asked.append(key)
                self._waiting.setdefault(key, []).append(node)
            self._ready = []
            found = self._find(asked)
            for key in asked:
                if key in found:
                    self._settle(key, found[key])
                else:
                    wanted.append(self._waiting[key][0])
            asked = []
        return wanted

    def jobs(self, nodes: Sequence[int]) -> Iterator[Job]:
        """Reads these nodes' children, and no other text. Chunks stay in Arrow until their job runs."""
        count, needed = len(self.keys), {child for node in nodes for child in self.children(node)}
        abstracts = self._abstracts({self.keys[child] for child in needed if child < count})
        end = count + len(self.leaves)
        rows = {child: row for row, child in enumerate(child for child in needed if count <= child < end)}
        leaves = self.leaves.take(np.fromiter(rows, np.int64) - count)
        texts, tokens = self._leaf_texts(leaves) if rows else [], leaves["tokens"].to_numpy()

        def read(child: int) -> Child:
            if child in rows:
                return Child(texts[rows[child]].as_py(), int(tokens[rows[child]]))
            abstract = abstracts[self.keys[child]] if child < count else self.given[child - end]
            return abstract.as_child(self._size(child))

        def children(node: int) -> list[Child]:
            return [read(child) for child in self.children(node)]

        return (Job(node, self.keys[node], partial(children, node)) for node in nodes)

    def _size(self, child: int) -> int:
        return 1 << round(math.log2(self._sizes[child])) if child < len(self._sizes) else 1

    def _abstracts(self, keys: Collection[str]) -> Mapping[str, Abstract]:
        cached = dict(from_entries(self.cache.get(keys))) if keys else {}
        return cached | {key: self.aside[key] for key in keys if key in self.aside}

    def table(self, nodes: Sequence[int]) -> pa.Table:
        """ABSTRACTS, for nodes that have one."""
        keys = [self.keys[node] for node in nodes]
        entries = lookup(pa.concat_tables([to_entries(self.aside), self.cache.get(keys)]), "key", keys)
        ids = self.nodes["id"].take(np.array(nodes, np.int64))
        return entries.append_column("id", ids).select(ABSTRACTS.names)

    def _find(self, keys: list[str]) -> dict[str, str]:
        cached = self.cache.get(keys, ["key", "text_key"])
        found = dict(zip(cached["key"].to_pylist(), cached["text_key"].to_pylist(), strict=True))
        return found | {key: digest(self.aside[key].text) for key in keys if key in self.aside}

    def _settle(self, key: str, text_key: str) -> None:
        for node in self._waiting.pop(key):
            self._text_keys[node] = text_key
            for parent in self._parents.pop(node, ()):
                self._blockers[parent] -= 1
                if not self._blockers[parent]:
                    self._ready.append(parent)


def _chunks_beneath(children: Ints, parents: Ints, count: int) -> list[int]:
    """Each pass settles one more layer."""
    sizes = np.zeros(count, np.int64)
    while True:
        beneath = np.bincount(parents, np.append(sizes, 1).take(children, mode="clip"), count)
        if np.array_equal(beneath, sizes):
            return list(sizes.tolist())
        sizes = beneath.astype(np.int64)


def _still_true(earlier: pa.Table | None, cache: Cache) -> pa.Table:
    """All of it or none: an abstract that was lost, or written again, changes the keys above it."""
    if earlier:
        cached = lookup(cache.get(earlier["key"], ["key", "text_key"]), "key", earlier["key"])
        if cached["text_key"].equals(earlier["text_key"]):
            return earlier
    return ABSTRACTS.empty_table().select(["id", "key", "text_key"])


def _strings(column: pa.ChunkedArray) -> list[str]:
    return list(column.fill_null("").to_pylist())
