"""What search needs from a store."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from psirag_ops.arrays import Floats, Ints, Mask
from psirag_ops.store.manifest import Manifest, Status
from psirag_ops.store.nodes import Node
from psirag_ops.store.scope import Scope

Kind = Literal["chunks", "abstracts"]
BM25_K1, BM25_B = 1.2, 0.75
PLACES_READ = 22
"""Occurrences of a chunk that a search reads: a hit's own, 20 to list, and one to show if there are more."""


class Ranking(NamedTuple):
    """Best first; equal scores by ref."""

    refs: Ints
    scores: Floats


class Evidence(NamedTuple):
    """What ranking needs of some chunks, in no order. Each has an occurrence in scope."""

    refs: Ints
    cosines: Floats
    terms: Sequence[str]
    """As they are stored: in order, joined by spaces."""
    documents: Sequence[str]
    """The document of each one's first occurrence in scope."""
    node: Callable[[int], Node]
    """Of the chunk at an index here, with `PLACES_READ` occurrences at most. It costs no round trip."""


class Branches(NamedTuple):
    """Distinct nodes in no order, those out of scope included, so that a descent can pass through them."""

    refs: Ints
    scores: Floats
    layers: Ints
    visible: Mask


class View(Protocol):
    """One version as one caller sees it. Apart from `branches` and `saved`, nothing out of scope is returned.

    A ref is the store's handle on a node within this version. Within a layer, refs sort as ids do.
    """

    @property
    def manifest(self) -> Manifest: ...

    def encoder_file(self) -> Path | None:
        """A local copy of the converted encoder that was published with the version, if one was."""

    def saved(self, name: str) -> bytes:
        """A file that a kept version's manifest names, whatever the scope. Empty if it is lost."""

    def nearest(self, vector: Floats, k: int, *, kind: Kind = "chunks") -> Ranking:
        """The `k` highest cosines."""

    def matching(self, terms: Sequence[str], k: int, *, kind: Kind = "chunks") -> Ranking:
        """The `k` highest BM25 scores (Lucene's formula, each distinct term once) above zero."""

    def keywords(self, terms: Sequence[str], k: int) -> tuple[Ranking, Floats]:
        """`matching` over chunks, and the IDF of each of `terms`, which are distinct, within the scope."""

    def evidence(self, refs: Ints, vector: Floats, crowd: Ints, k: int) -> Evidence:
        """Of the chunks `refs`, and of the `k` in `crowd` that are nearest to `vector`."""

    def linked(self, limits: Mapping[int, int]) -> Mapping[int, Ints]:
        """The chunks that hold each link key. A key that none hold, or more than its limit, is left out."""

    def branches(
        self, parents: Ints | None, vector: Floats | None = None, *, centroids: bool = True
    ) -> Branches:
        """The children of `parents`, or the roots for None, scored against `vector` (0 without one).

        An abstract is scored by its centroid, or else by its own text's vector.
        """

    def parents(self, refs: Collection[int]) -> Mapping[int, Ints]:
        """Each node's parents; a node with none in scope is left out."""

    def refs(self, ids: Collection[str]) -> Mapping[str, int]:
        """Unknown ids are left out."""

    def nodes(self, refs: Collection[int], places: int | None = None) -> Mapping[int, Node]:
        """In the order asked for, each with its first `places` occurrences in scope, or all."""

    def scan(self) -> Iterator[Node]:
        """Every node, by layer and id."""


class Store(Protocol):
    """Read-only and thread-safe. Raises `UnavailableError` when it cannot be reached."""

    def status(self) -> Status:
        """Raises `PsiragError` if nothing is published."""

    def view(self, scope: Scope) -> AbstractContextManager[View]:
        """Pins the live version: neither a publish nor `gc` disturbs the view until it is closed."""

    def close(self) -> None: ...
