"""`store.protocol.View` over one version's files."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from psirag_ops.arrays import Floats, Ints, Mask
from psirag_ops.keys import hash63
from psirag_ops.store.embedded.files import VersionFiles
from psirag_ops.store.embedded.shortlist import shortlist
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Node, read_nodes
from psirag_ops.store.protocol import Branches, Kind, Ranking
from psirag_ops.store.rows import READ_COLUMNS
from psirag_ops.store.scope import OneOf, Scope
from psirag_ops.store.top import top

_EXACT_ROWS = 2000  # up to here a shortlist saves nothing
_SCAN_ROWS = 1024


class EmbeddedView:
    def __init__(self, files: VersionFiles, scope: Scope) -> None:
        self._files = files
        self._scope = scope

    @property
    def manifest(self) -> Manifest:
        return self._files.manifest

    def encoder_file(self) -> Path | None:
        return self._files.encoder_file()

    def nearest(self, vector: Floats, k: int, *, kind: Kind = "chunks", among: Ints | None = None) -> Ranking:
        files, refs, count = self._files, self._candidates(kind, among), 2 * k + 100
        if among is None and len(refs) > max(_EXACT_ROWS, count):
            refs = shortlist(files.codes, files.signs, vector, files.rows(kind), refs, count)
        return top(_cosines(files.vectors[refs], vector), k, refs)

    def matching(self, terms: Sequence[str], k: int, *, kind: Kind = "chunks") -> Ranking:
        rows, refs = self._files.rows(kind), self._in_scope[kind]
        scores = self._files.terms[kind].scores(terms, rows.stop - rows.start)
        return top(scores if len(refs) == len(scores) else scores[refs - rows.start], k, refs, above=0.0)

    def term_scores(self, terms: Sequence[str], refs: Ints) -> Floats:
        scores: Floats = self._files.terms["chunks"].term_scores(terms, refs) * self._visible[refs]
        return scores.T

    def linked(self, keys: Collection[int], limit: int) -> Mapping[int, Ints]:
        links, found = self._files.links, {}
        everything = len(self._in_scope["chunks"]) == self.manifest.leaves
        for key, span in links.spans(keys).items():
            refs = links.rows[span]
            if not everything:
                refs = refs[self._visible[refs]]
            if 0 < len(refs) <= limit:
                found[key] = refs.astype(np.int64)
        return found

    def branches(
        self, parents: Ints | None, vector: Floats | None = None, *, centroids: bool = True
    ) -> Branches:
        files = self._files
        refs = files.roots if parents is None else np.unique(files.children.union(parents))
        scores = np.zeros(len(refs), np.float32)
        if vector is not None:
            own = refs.searchsorted(self.manifest.leaves) if centroids else len(refs)
            scores[:own] = _cosines(files.vectors[refs[:own]], vector)
            scores[own:] = _cosines(files.centroids[refs[own:] - self.manifest.leaves], vector)
        return Branches(refs, scores, files.layers[refs], self._visible[refs])

    def parents(self, refs: Collection[int]) -> Mapping[int, Ints]:
        above = {ref: self._admit(self._files.parents.union([ref])) for ref in map(int, refs)}
        return {ref: parents for ref, parents in above.items() if len(parents)}

    def refs(self, ids: Collection[str]) -> Mapping[str, int]:
        wanted = set(ids)
        refs = self._admit(self._files.ids.union(map(hash63, wanted))).tolist()
        stored = zip(self._files.nodes.take(refs, ["id"]), refs, strict=True)
        return {row["id"]: ref for row, ref in stored if row["id"] in wanted}

    def nodes(self, refs: Collection[int]) -> Mapping[int, Node]:
        wanted = [ref for ref in map(int, refs) if 0 <= ref < len(self._visible) and self._visible[ref]]
        rows = dict(zip(wanted, self._files.nodes.take(wanted, READ_COLUMNS), strict=True))
        return read_nodes(rows, self._scope, self._files.metadata)

    def scan(self) -> Iterator[Node]:
        visible = (pair for pair in enumerate(self._files.nodes.scan(READ_COLUMNS)) if self._visible[pair[0]])
        while rows := dict(islice(visible, _SCAN_ROWS)):
            yield from read_nodes(rows, self._scope, self._files.metadata).values()

    def _candidates(self, kind: Kind, among: Ints | None) -> Ints:
        if among is None:
            return self._in_scope[kind]
        rows, refs = self._files.rows(kind), np.unique(np.asarray(among, np.int64))
        return self._admit(refs[(refs >= rows.start) & (refs < rows.stop)])

    def _admit(self, refs: Ints) -> Ints:
        return refs[self._visible[refs]]

    @cached_property
    def _in_scope(self) -> dict[Kind, Ints]:
        refs = np.flatnonzero(self._visible)
        cut = refs.searchsorted(self.manifest.leaves)
        return {"chunks": refs[:cut], "abstracts": refs[cut:]}

    @cached_property
    def _visible(self) -> Mask:
        files, scope = self._files, self._scope
        visible = np.ones(len(files.layers), bool)
        if scope.groups is not None:
            excluding = np.ones(len(files.audience_rows), bool)
            excluding[files.members.union(map(hash63, scope.groups))] = False
            visible[files.audience_rows[excluding]] = False
        for condition in scope.conditions:
            if isinstance(condition, OneOf):
                rows = files.tags.union(condition.tags)
            else:
                places = files.bounds.union([condition.field])
                within = (files.at_least[places] >= condition.low) & (files.at_most[places] <= condition.high)
                rows = files.bound_rows[places[within]]
            holds = np.zeros(len(visible), bool)
            holds[rows] = True
            visible &= holds
        return visible


def _cosines(vectors: Floats, vector: Floats) -> Floats:
    """Row by row, so a score does not depend on its neighbours, and no BLAS threads fight the encoder's."""
    cosines: Floats = np.vecdot(vectors, vector.astype(np.float32, copy=False))
    return cosines
