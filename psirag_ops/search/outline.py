"""The tree as one caller may see it: its top nodes, an outline from them, one node, and its statistics."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from psirag_ops.arrays import Ints
from psirag_ops.errors import InputError
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import PLACES_READ, View

SHORT_ID = 8
LEAST_TOPICS, MOST_TOPICS = 8, 20
_TOPIC_SHARE, _MOST_SHARE = 0.01, 0.15  # of the chunks in scope
_ID_PREFIX = re.compile("[0-9a-f]{4,}")
_READ_NODES = 2000  # at a time, and the most roots that an outline reads to find the largest


@dataclass(frozen=True)
class Outline:
    """Some nodes that stand side by side, largest first, each with an outline of its children."""

    entries: tuple[tuple[Node, "Outline"], ...]
    omitted: int

    def to_json(self) -> dict[str, Any]:
        nodes = [node_json(node) | {"outline": below.to_json()} for node, below in self.entries]
        return {"nodes": nodes, "omitted": self.omitted}


@dataclass(frozen=True)
class LayerStatistics:
    layer: int
    nodes: int
    mean_children: float
    most_children: int
    mean_chunks: float
    writers: dict[str, int]


def tops(view: View) -> Ints:
    """The nodes in scope that have no parent in scope, by falling layer and then by ref."""
    refs, layers = _descend(view, below_visible=False)
    refs = refs[np.argsort(-layers, kind="stable")]
    if view.manifest.builder == "raptor":  # a node under a hidden parent may have a visible one too
        refs = refs[~np.isin(refs, list(view.parents(refs.tolist())))]
    return refs


def topics(view: View, highest: Iterable[Node] | None = None) -> list[Node]:
    """Nodes that divide all that is in scope among them, largest first.

    From the `highest` nodes down, the largest gives way to its children until 8 hold a real share, and
    none holds far more than the others. Smaller ones come last, and may be many.
    """
    found = {node.id: node for node in (_read(view, tops(view)) if highest is None else highest)}
    total, passed = sum(node.size for node in found.values()), set[str]()
    least = _TOPIC_SHARE * total
    while inner := [node for node in found.values() if node.layer]:
        largest = max(inner, key=lambda node: (node.size, node.id))
        real = sum(node.size >= least for node in found.values())
        if real >= LEAST_TOPICS and largest.size <= _MOST_SHARE * total:
            break
        below = view.nodes(children(view, largest), PLACES_READ)
        parts = sum(node.layer > 0 and node.size >= least for node in below.values())
        crowded = real >= LEAST_TOPICS and real + parts - 1 > MOST_TOPICS and largest.size <= total / 3
        if not parts or crowded:
            break
        passed.add(found.pop(largest.id).id)
        found |= {node.id: node for node in below.values() if node.id not in passed}
    return sorted(found.values(), key=lambda node: (-node.size, node.id))


def layers(view: View) -> dict[int, Ints]:
    """The refs in scope, ascending, by layer. No node is read."""
    refs, numbers = _descend(view, below_visible=True)
    return {layer: refs[numbers == layer] for layer in np.unique(numbers).tolist()}


def outline(view: View, refs: Sequence[int], depth: int, width: int, first: int = 0) -> Outline:
    """`depth` levels below `refs`, with at most `width` nodes side by side, or `first` at the top."""
    shown = max(width, first)
    read = sorted(view.nodes(refs[: max(shown, _READ_NODES)]).values(), key=lambda node: -node.size)
    entries = tuple(
        (
            node,
            outline(view, children(view, node), depth - 1, width)
            if depth
            else Outline((), len(node.children)),
        )
        for node in read[:shown]
    )
    return Outline(entries, len(refs) - len(entries))


def children(view: View, node: Node) -> list[int]:
    """In the node's own order."""
    refs = view.refs(node.children) if node.children else {}
    return [refs[child] for child in node.children if child in refs]


def find_node(view: View, prefix: str) -> Node:
    """The node whose id begins so. One that is hidden gets the same error as one that does not exist."""
    found = list(view.nodes(view.refs([prefix]).values()).values()) if _ID_PREFIX.fullmatch(prefix) else []
    if not found and _ID_PREFIX.fullmatch(prefix):
        for refs in layers(view).values():  # within a layer, refs sort as ids do
            first = bisect_left(refs, prefix, key=lambda ref: view.nodes([int(ref)])[int(ref)].id)
            found += [
                n for n in view.nodes(refs[first : first + 2].tolist()).values() if n.id.startswith(prefix)
            ]
    if not found:
        raise InputError(f"no node that you may read has the id {prefix!r}; take one from `psirag tree`")
    if len(found) > 1:
        raise InputError(f"several ids begin with {prefix!r}; give more of it, from `psirag tree --json`")
    return found[0]


def statistics(view: View) -> list[LayerStatistics]:
    """Highest layer first. Reads every abstract in scope."""
    result = []
    for layer, refs in sorted(layers(view).items(), reverse=True):
        if layer == 0:
            result.append(LayerStatistics(0, len(refs), 0.0, 0, 1.0, {}))
            continue
        facts = [(len(node.children), node.size, node.writer or "") for node in _read(view, refs)]
        widths, sizes, writers = zip(*facts, strict=True)
        means = sum(widths) / len(facts), sum(sizes) / len(facts)
        result.append(
            LayerStatistics(layer, len(facts), means[0], max(widths), means[1], dict(Counter(writers)))
        )
    return result


def node_json(node: Node) -> dict[str, Any]:
    """Without its ref, which means nothing outside the view."""
    return {name: value for name, value in asdict(node).items() if name not in ("ref", "readers")}


def _read(view: View, refs: Ints) -> Iterator[Node]:
    for start in range(0, len(refs), _READ_NODES):
        yield from view.nodes(refs[start : start + _READ_NODES].tolist(), PLACES_READ).values()


def _descend(view: View, *, below_visible: bool) -> tuple[Ints, Ints]:
    """The refs in scope, ascending, and their layers, reached through hidden nodes or through all."""
    levels = [view.branches(None)]
    while len(onward := (last := levels[-1]).refs[(last.layers > 0) & (below_visible | ~last.visible)]):
        levels.append(view.branches(onward))
    refs, first = np.unique(
        np.concatenate([level.refs[level.visible] for level in levels]), return_index=True
    )
    return refs, np.concatenate([level.layers[level.visible] for level in levels]).astype(np.int64)[first]
