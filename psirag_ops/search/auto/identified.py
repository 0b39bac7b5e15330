"""The documents that a question names by their id or file name. They come first, whatever else matches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from psirag_ops.arrays import Floats
from psirag_ops.search.auto.named import Named
from psirag_ops.search.pool import Pool
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import PLACES_READ, View
from psirag_ops.text.links import document_names
from psirag_ops.text.names import plain

_TRIED = 3  # documents for each name, since one that only has it as a heading may match better


class Identified(NamedTuple):
    row: int
    """The document's best chunk."""
    node: Node
    """With that document as its first occurrence."""


def identified(view: View, pool: Pool, named: list[Named], odds: Floats) -> Iterator[Identified]:
    for name in {name.spelling: name for name in reversed(named) if name.may_identify}.values():
        rows, best = pool.rows(name.refs), dict[int, int]()
        for row in sorted(rows[rows >= 0].tolist(), key=lambda row: -odds[row]):
            best.setdefault(int(pool.documents[row]), row)
        for row in list(best.values())[:_TRIED]:
            if node := _at_named_place(view, pool.node(row), plain(name.spelling)):
                yield Identified(row, node)
                break


def _at_named_place(view: View, node: Node, name: str) -> Node | None:
    if len(node.occurrences) == PLACES_READ:
        node = view.nodes([node.ref])[node.ref]
    for at, place in enumerate(node.occurrences):
        if name in document_names(place.document_id, "", place.source):
            return replace(node, occurrences=(place, *node.occurrences[:at], *node.occurrences[at + 1 :]))
    return None
