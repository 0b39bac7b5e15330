"""`store.protocol.View` over one version's rows.

Lookups are lateral joins with a limit, which leaves the planner one choice whatever its statistics say.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from psirag_ops.arrays import Floats, Ints
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Node, read_node
from psirag_ops.store.protocol import Branches, Kind, Ranking
from psirag_ops.store.scope import Scope
from psirag_ops.store.server.binary import HalfVector, bigints, packed, unpack
from psirag_ops.store.server.keywords import Keywords
from psirag_ops.store.server.opensearch import OpenSearch
from psirag_ops.store.server.pool import Pool
from psirag_ops.store.server.scopes import ref_of, sql_condition
from psirag_ops.store.server.sketch import Sketch, Sketches
from psirag_ops.store.server.vectors import indexed
from psirag_ops.store.signs import sieve

_ID = re.compile(r"[0-9a-f]{32}")
_KIND = {"chunks": "n.layer = 0", "abstracts": "n.layer > 0"}
_HELD = "n.versions @> %(step)s::integer"
_KEPT = "still_kept(%(pin)s)"
_SCORE = "-(v.embedding <#> %(vector)s::halfvec)"
_SCAN_ROWS = 1000
FEW = 2000
_MOST_SIEVED = 50_000


@dataclass(frozen=True)
class Version:
    step: int
    pin: int
    vectors: str
    """Its table of vectors."""
    manifest: str
    index: str
    """Its OpenSearch index."""


class Few(NamedTuple):
    """All the nodes of one kind in a scope that has few."""

    keys: Ints
    refs: Ints
    vectors: Ints


class ServerView:
    """Holds no connection. A version never changes, so what it learns serves all callers in its scope."""

    def __init__(
        self, pool: Pool, search: OpenSearch, sketches: Sketches, version: Version, scope: Scope
    ) -> None:
        self.manifest = Manifest.parse(version.manifest)
        self._totals = {"chunks": self.manifest.leaves, "abstracts": self.manifest.abstracts}
        self._pool = pool
        self._scope = scope
        self._sketch = partial(sketches.of, version.pin)
        self._vectors = version.vectors
        self._keywords = Keywords(search, version.index, version.step, version.pin, scope)
        self._in_scope, parameters = sql_condition(scope)
        self._parameters = parameters | {"step": version.step, "pin": version.pin}
        self._few_of: dict[Kind, Few | None] = {}
        self._crowded: dict[int, int] = {}
        """By link key, a limit that it was found to exceed."""

    def nearest(self, vector: Floats, k: int, *, kind: Kind = "chunks", among: Ints | None = None) -> Ranking:
        scored = f"{self._vector('n.vector')} WHERE {_KEPT}"
        if among is not None:
            nodes = f"unnest(%(refs)s) r, {self._node(f'n.ref = r AND {_KIND[kind]}')}"
            return self._best(f"{nodes}, {scored}", vector, k, refs=np.unique(bigints(among)))
        if few := self._few(kind):
            nodes = "unnest(%(refs)s, %(vectors)s) n(ref, vector)"
            return self._best(f"{nodes}, {scored}", vector, k, refs=few.refs, vectors=few.vectors)
        if (sketch := self._sketch()) and (found := self._sieved(sketch, vector, k, kind)) is not None:
            return found
        return self._through_index(vector, k, kind)

    def _sieved(self, sketch: Sketch, vector: Floats, k: int, kind: Kind) -> Ranking | None:
        leaves = self.manifest.leaves
        rows = slice(0, leaves) if kind == "chunks" else slice(leaves, None)
        refs, keys = sketch.refs[rows], sketch.vectors[rows]

        def rank(places: Ints, best: int) -> Ranking:
            """The scope is tested from the best down, so only for a few."""
            found = self._fetch(
                f"""SELECT place, score FROM (
                        SELECT place, ref, {_SCORE} AS score
                        FROM unnest(%(places)s, %(refs)s, %(keys)s) c(place, ref, key),
                        {self._vector("c.key")} ORDER BY score DESC, ref) c, {self._node("n.ref = c.ref")}
                    WHERE {_KEPT} ORDER BY score DESC, c.ref LIMIT %(best)s""",
                places=places,
                refs=refs[places],
                keys=keys[places],
                vector=HalfVector.of(vector),
                best=best,
            )
            return Ranking(*_columns(found, np.int64, np.float32))

        found = sieve(sketch.signs.distances(vector, rows), rank, max(k, 0), _MOST_SIEVED)
        return None if found is None else found._replace(refs=refs[found.refs])

    def _through_index(self, vector: Floats, k: int, kind: Kind) -> Ranking:
        dimensions = self.manifest.encoder.dimensions
        shortlist = f"""
            (SELECT n.ref, v.embedding FROM {self._vectors} v, {self._node("n.vector = v.key")}
             WHERE {"" if kind == "chunks" else "NOT"} v.chunk
             AND (SELECT set_config('hnsw.ef_search', %(effort)s, true)) IS NOT NULL
             ORDER BY {indexed("v.embedding", dimensions)} <#> {indexed("%(vector)s::halfvec", dimensions)}
             LIMIT %(shortlist)s) v WHERE {_KEPT}"""
        length = max(2 * k, 100)
        # Recall at a fixed effort falls as the graph grows. pgvector allows at most 1,000.
        effort = min(max(200, math.isqrt(2 * self._totals[kind])), 1000)
        found = self._best(shortlist, vector, length, shortlist=length, effort=str(effort))
        if len(found.refs) == length:
            return Ranking(found.refs[: max(k, 0)], found.scores[: max(k, 0)])
        # The index gave up before it had met enough nodes in scope.
        everything = f"""nodes n JOIN {self._vectors} v ON v.key = n.vector
            WHERE {_KIND[kind]} AND {_HELD} AND {self._in_scope} AND {_KEPT}"""
        return self._best(everything, vector, k)

    def matching(self, terms: Sequence[str], k: int, *, kind: Kind = "chunks") -> Ranking:
        return self._keywords.matching(terms, k, kind)

    def term_scores(self, terms: Sequence[str], refs: Ints) -> Floats:
        return self._keywords.term_scores(terms, refs)

    def linked(self, keys: Collection[int], limit: int) -> Mapping[int, Ints]:
        wanted = bigints({key for key in keys if self._crowded.get(key, -1) < limit})
        holders = f"links l, {self._node('n.key = l.node')} WHERE l.link = wanted"
        among = {}
        # A narrow scope would have to read most holders of a common key to find the few that it may see.
        if (few := self._few("chunks")) and len(few.keys) < self.manifest.leaves / 10:
            holders, among = f"{holders} AND l.node = ANY(%(nodes)s)", {"nodes": np.sort(few.keys)}
        found = {}
        for key, stored in self._fetch(
            f"""SELECT wanted, {packed("ref")} FROM unnest(%(keys)s) wanted,
                LATERAL (SELECT n.ref FROM {holders} LIMIT %(most)s) h WHERE {_KEPT} GROUP BY wanted""",
            keys=wanted,
            most=limit + 1,
            **among,
        ):
            if len(refs := unpack(stored)) <= limit:
                found[key] = np.sort(refs)
            else:
                self._crowded[key] = limit
        return found

    def branches(
        self, parents: Ints | None, vector: Floats | None = None, *, centroids: bool = True
    ) -> Branches:
        nodes, values = f"(SELECT * FROM nodes n WHERE n.root AND {_HELD}) n", dict[str, Any]()
        if parents is not None:
            values["parents"] = bigints(parents)
            nodes = f"""(SELECT DISTINCT unnest(n.children) AS child
                FROM unnest(%(parents)s) parent, {self._node("n.ref = parent", scoped=False)}) c,
                {self._node("n.ref = child", scoped=False)}"""
        score = "0"
        if vector is not None:
            values["vector"] = HalfVector.of(vector)
            nodes = f"{nodes}, {self._vector('n.vector')}"
            score = (
                _SCORE.replace("v.embedding", "coalesce(v.centroid, v.embedding)") if centroids else _SCORE
            )
        rows = self._fetch(
            f"SELECT n.ref, {score}, n.layer, ({self._in_scope}) IS TRUE FROM {nodes} WHERE {_KEPT}", **values
        )
        return Branches(*_columns(rows, np.int64, np.float32, np.int64, np.bool_))

    def parents(self, refs: Collection[int]) -> Mapping[int, Ints]:
        rows = self._fetch(
            f"""SELECT child, {packed("n.ref")} FROM unnest(%(refs)s) child, LATERAL (
                    SELECT ref FROM nodes n WHERE n.layer > 0 AND n.children @> ARRAY[child]
                    AND {_HELD} AND ({self._in_scope}) IS TRUE OFFSET 0) n
                WHERE {_KEPT} GROUP BY child""",
            refs=np.unique(bigints(refs)),
        )
        return {child: np.sort(unpack(parents)) for child, parents in rows}

    def refs(self, ids: Collection[str]) -> Mapping[str, int]:
        wanted = set(filter(_ID.fullmatch, ids))
        stored = self._bodies([ref_of(name) for name in wanted])
        return {row["id"]: ref for ref, row in stored.items() if row["id"] in wanted}

    def nodes(self, refs: Collection[int]) -> Mapping[int, Node]:
        stored = self._bodies(refs)
        nodes = (read_node(ref, stored[ref], self._scope) for ref in map(int, refs) if ref in stored)
        return {node.ref: node for node in nodes if node}

    def scan(self) -> Iterator[Node]:
        listing = f"""SELECT {packed("ref", "layer")} FROM nodes n
            WHERE {_HELD} AND {self._in_scope} AND {_KEPT}"""
        refs, layers = unpack(self._fetch(listing)[0][0]).reshape(-1, 2).T
        refs = refs[np.lexsort((refs, layers))]
        for start in range(0, len(refs), _SCAN_ROWS):
            yield from self.nodes(refs[start : start + _SCAN_ROWS].tolist()).values()

    def _few(self, kind: Kind) -> Few | None:
        """Scoring m of n nodes costs about m, and finding them through the index about n / m."""
        if kind not in self._few_of:
            most = max(FEW, math.isqrt(500 * self._totals[kind]))
            listing = f"""SELECT {packed("key", "ref", "vector")} FROM (
                SELECT key, ref, vector FROM nodes n
                WHERE {_KIND[kind]} AND {_HELD} AND {self._in_scope} AND {_KEPT} LIMIT {most + 1}) n"""
            few = Few(*unpack(self._fetch(listing)[0][0]).reshape(-1, 3).T)
            self._few_of[kind] = few if len(few.keys) <= most else None
        return self._few_of[kind]

    def _node(self, test: str, *, scoped: bool = True) -> str:
        """IS TRUE hides the scope from the planner, which must use the index that `test` names."""
        scope = f"AND ({self._in_scope}) IS TRUE" if scoped else ""
        return f"LATERAL (SELECT * FROM nodes n WHERE {test} AND {_HELD} {scope} LIMIT 1) n"

    def _vector(self, key: str) -> str:
        return f"LATERAL (SELECT * FROM {self._vectors} v WHERE v.key = {key} LIMIT 1) v"

    def _best(self, source: str, vector: Floats, k: int, **values: Any) -> Ranking:
        query = f"SELECT ref, {_SCORE} AS score FROM {source} ORDER BY score DESC, ref LIMIT %(k)s"
        rows = self._fetch(query, vector=HalfVector.of(vector), k=max(k, 0), **values)
        return Ranking(*_columns(rows, np.int64, np.float32))

    def _bodies(self, refs: Collection[int]) -> dict[int, Any]:
        rows = self._fetch(
            f"""SELECT n.ref, (SELECT node::text FROM bodies b WHERE b.key = n.key)
                FROM unnest(%(refs)s) r, {self._node("n.ref = r")} WHERE {_KEPT}""",
            refs=bigints(refs),
        )
        return {ref: orjson.loads(body) for ref, body in rows}

    def _fetch(self, query: str, **values: Any) -> list[tuple[Any, ...]]:
        parameters = self._parameters | values
        return self._pool.run(
            lambda connection: connection.execute(query, parameters, binary=True).fetchall()
        )


def _columns(rows: list[tuple[Any, ...]], *types: type[np.generic]) -> list[Any]:
    return [np.array([row[place] for row in rows], dtype) for place, dtype in enumerate(types)]
