"""`store.protocol.View` over one version's files."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import Floats, Ints, Mask
from psirag_ops.keys import hash63
from psirag_ops.store.embedded.bm25 import idf
from psirag_ops.store.embedded.files import VersionFiles
from psirag_ops.store.embedded.shortlist import shortlist
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Node, read_nodes
from psirag_ops.store.protocol import PLACES_READ, Branches, Evidence, Kind, Ranking
from psirag_ops.store.rows import READ_COLUMNS
from psirag_ops.store.scope import OneOf, Scope
from psirag_ops.store.top import top

_EXACT_ROWS = 2000  # up to here a shortlist saves nothing
_SCAN_ROWS = 1024
_OWN_COLUMNS = [name for name in READ_COLUMNS if name != "occurrences"]


class EmbeddedView:
    def __init__(self, files: VersionFiles, scope: Scope) -> None:
        self._files = files
        self._scope = scope

    @property
    def manifest(self) -> Manifest:
        return self._files.manifest

    def encoder_file(self) -> Path | None:
        return self._files.encoder_file()

    def saved(self, name: str) -> bytes:
        folder, name = self._files.index / "files", Path(name).name
        return folder.read(name) if folder.exists(name) else b""

    def nearest(self, vector: Floats, k: int, *, kind: Kind = "chunks") -> Ranking:
        files, refs, count = self._files, self._in_scope[kind], 2 * k + 100
        if len(refs) > max(_EXACT_ROWS, count):
            refs = shortlist(files.codes, files.signs, vector, files.rows(kind), refs, count)
        return top(_cosines(files.vectors[refs], vector), k, refs)

    def matching(self, terms: Sequence[str], k: int, *, kind: Kind = "chunks") -> Ranking:
        rows, refs = self._files.rows(kind), self._in_scope[kind]
        scores = self._files.terms[kind].scores(terms, rows.stop - rows.start)
        return top(scores if len(refs) == len(scores) else scores[refs - rows.start], k, refs, above=0.0)

    def keywords(self, terms: Sequence[str], k: int) -> tuple[Ranking, Floats]:
        postings, chunks = self._files.terms["chunks"].postings, len(self._in_scope["chunks"])
        keys = list(map(hash63, terms))
        spans = postings.spans(keys)
        rows = [postings.rows[spans.get(key, slice(0))] for key in keys]
        everything = chunks == self.manifest.leaves
        counts = np.array([len(own) if everything else self._visible[own].sum() for own in rows])
        return self.matching(terms, k), idf(counts, chunks)

    def evidence(self, refs: Ints, vector: Floats, crowd: Ints, k: int) -> Evidence:
        crowd = self._chunks(crowd)
        nearest = top(_cosines(self._files.vectors[crowd], vector), k, crowd).refs
        wanted = self._chunks(np.concatenate([refs, nearest])).tolist()
        terms = {
            ref: row["terms"]
            for ref, row in zip(wanted, self._files.nodes.take(wanted, ["terms"]), strict=True)
        }
        stored = {ref: self._occurrences(ref) for ref in wanted}
        copied = self.nodes([ref for ref in wanted if len(stored[ref]) > 1], PLACES_READ)
        kept = [ref for ref in wanted if ref in copied or len(stored[ref]) == 1]
        return Evidence(
            np.array(kept, np.int64),
            _cosines(self._files.vectors[kept], vector),
            [terms[ref] for ref in kept],
            [
                copied[ref].occurrences[0].document_id if ref in copied else stored[ref].field(0)[0].as_py()
                for ref in kept
            ],
            lambda at: copied.get(kept[at]) or self.nodes([kept[at]], PLACES_READ)[kept[at]],
        )

    def linked(self, limits: Mapping[int, int]) -> Mapping[int, Ints]:
        links, found = self._files.links, {}
        everything = len(self._in_scope["chunks"]) == self.manifest.leaves
        for key, span in links.spans(limits).items():
            refs = links.rows[span]
            if not everything:
                refs = refs[self._visible[refs]]
            if 0 < len(refs) <= limits[key]:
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

    def nodes(self, refs: Collection[int], places: int | None = None) -> Mapping[int, Node]:
        wanted = [ref for ref in map(int, refs) if 0 <= ref < len(self._visible) and self._visible[ref]]
        rows = {
            ref: row | {"occurrences": _as_needed(self._occurrences(ref))}
            for ref, row in zip(wanted, self._files.nodes.take(wanted, _OWN_COLUMNS), strict=True)
        }
        return read_nodes(rows, self._scope, self._files.metadata, places)

    def scan(self) -> Iterator[Node]:
        refs = np.flatnonzero(self._visible)
        for start in range(0, len(refs), _SCAN_ROWS):
            yield from self.nodes(refs[start : start + _SCAN_ROWS].tolist()).values()

    def _occurrences(self, ref: int) -> pa.StructArray:
        """Not copied, since a chunk may have thousands. `take` must have verified the row."""
        return self._occurrence_column[ref].values

    @cached_property
    def _occurrence_column(self) -> pa.ChunkedArray:
        return self._files.nodes.whole["occurrences"]

    def _chunks(self, refs: Ints) -> Ints:
        """The distinct chunks in scope among `refs`, ascending."""
        distinct = np.unique(np.asarray(refs, np.int64))
        return self._admit(distinct[(distinct >= 0) & (distinct < self.manifest.leaves)])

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


def _as_needed(occurrences: pa.StructArray) -> Iterator[dict[str, Any]]:
    for start in range(0, len(occurrences), PLACES_READ):
        yield from occurrences.slice(start, PLACES_READ).to_pylist()


def _cosines(vectors: Floats, vector: Floats) -> Floats:
    """Row by row, so a score does not depend on its neighbours, and no BLAS threads fight the encoder's."""
    cosines: Floats = np.vecdot(vectors, vector.astype(np.float32, copy=False))
    return cosines
