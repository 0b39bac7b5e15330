"""After the tree is built: each partition has one root, which reaches every node within the limits."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Ints, Mask
from psirag_ops.checks.suite import Between, Expectation, IsTrue, Suite, Unique
from psirag_ops.settings.tree import TreeSettings

_REMEDY = "run `psirag index` again; if the same rows fail, report it as a bug, with this report"


def tree_suite(leaves: pa.Table, tree: pa.Table, limits: TreeSettings, *, one_parent: bool) -> Suite:
    """A row for each leaf, then one for each inner node."""
    columns = ["id", "partition"]
    nodes = pa.concat_tables([leaves.select(columns), tree.select(columns)]).combine_chunks()
    count, inner = len(nodes), np.arange(len(nodes)) >= len(leaves)
    layers = np.concatenate([np.zeros(len(leaves), np.int64), tree["layer"].to_numpy()])
    tokens = np.concatenate([leaves["tokens"].to_numpy(), np.full(len(tree), limits.abstract_tokens)])
    partitions = pc.index_in(nodes["partition"], nodes["partition"]).to_numpy()

    lists = tree["children"].combine_chunks()
    listers = len(leaves) + pc.list_parent_indices(lists).to_numpy()
    listed = pc.fill_null(pc.index_in(lists.flatten(), nodes["id"]), -1).to_numpy().astype(np.int64)
    parent, child = listers[listed >= 0], listed[listed >= 0]
    fan_out = np.bincount(listers, minlength=count)
    parents = np.bincount(child, minlength=count)
    highest_child = np.full(count, -1)
    np.maximum.at(highest_child, parent, layers[child])
    edges = np.sort(parent * count + child)

    def none_of(rows: Ints) -> Mask:
        return np.isin(np.arange(count), rows, invert=True)

    facts = {
        "id": nodes["id"],
        "content": pa.chunked_array([*leaves["content"].chunks, pa.nulls(len(tree), pa.string())]),
        "reachable": _reachable(_roots(partitions, layers, parents, fan_out), parent, child, count),
        "has_children": ~inner | (fan_out > 0),
        "children": fan_out,
        "child_tokens": np.bincount(parent, tokens[child], count).astype(np.int64),
        "children_exist": none_of(listers[listed < 0]),
        "children_distinct": none_of(edges[1:][edges[1:] == edges[:-1]] // max(count, 1)),
        "one_partition": none_of(parent[partitions[parent] != partitions[child]]),
        "layered": layers == highest_child + 1,
        "parents": parents,
    }
    most, budget = limits.max_children, limits.max_child_tokens
    expectations: list[Expectation] = [
        Unique("node ids are unique", "id"),
        IsTrue("every node is reachable from its partition's root", "reachable"),
        IsTrue("every inner node has a child", "has_children"),
        IsTrue("every child exists", "children_exist"),
        IsTrue("no node lists a child twice", "children_distinct"),
        IsTrue("children are in their parent's partition", "one_partition"),
        IsTrue("a node is one layer above its highest child", "layered"),
        Between(f"no node has over {most:,} children", "children", 0, most),
        Between(f"no node's children have over {budget:,} tokens", "child_tokens", 0, budget),
    ]
    if one_parent:
        expectations.append(Between("no node has two parents", "parents", 0, 1))
    return Suite("tree", pa.table(facts), expectations, _REMEDY)


def _roots(partitions: Ints, layers: Ints, parents: Ints, fan_out: Ints) -> Ints:
    """In each partition, the highest node without a parent. Any other such node counts as unreachable."""
    orphans = np.flatnonzero(parents == 0)
    orphans = orphans[np.lexsort((-fan_out[orphans], -layers[orphans]))]
    roots: Ints = orphans[np.unique(partitions[orphans], return_index=True)[1]]
    return roots


def _reachable(roots: Ints, parent: Ints, child: Ints, count: int) -> Mask:
    reached = np.zeros(count, bool)
    frontier = roots
    while len(frontier):
        reached[frontier] = True
        frontier = child[reached[parent] & ~reached[child]]
    return reached
