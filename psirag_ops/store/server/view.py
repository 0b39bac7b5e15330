"""`store.protocol.View` over one version's rows, of either format. Nearly every call is one statement.

Lookups are lateral joins with a limit, which leaves the planner one choice whatever its statistics say.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pgvector import HalfVector

from psirag_ops.arrays import Floats, Ints
from psirag_ops.errors import DamagedError
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Node, read_nodes
from psirag_ops.store.protocol import Branches, Kind, Ranking
from psirag_ops.store.scope import Scope
from psirag_ops.store.server.keywords import Keywords, index_name
from psirag_ops.store.server.opensearch import OpenSearch
from psirag_ops.store.server.pool import Pool, Row
from psirag_ops.store.server.postgres import bigints, packed, unpack
from psirag_ops.store.server.scopes import filters, ref_of
from psirag_ops.store.server.vectors import indexed
from psirag_ops.user_cache import is_whole, user_cache

_ID = re.compile(r"[0-9a-f]{32}")
_KIND = {"chunks": "n.layer = 0", "abstracts": "n.layer > 0"}
_SCORE = "-(v.embedding <#> %(vector)s)"
_BODY = "LATERAL (SELECT * FROM bodies b WHERE b.key = n.key LIMIT 1) b"
# Most metadata is small and comes with its nodes. The rest is fetched only if a node is really read.
_SMALL_METADATA = """(SELECT json_object_agg(key, metadata) FROM documents
    WHERE key = ANY(b.documents[:8]) AND octet_length(metadata) < 4096)"""
_SCAN_ROWS = 1000
FEW = 2000


class Evidence(NamedTuple):
    refs: Ints
    cosines: Floats
    terms: Sequence[str]
    documents: Sequence[str]
    node: Callable[[int], Node]


class Version(NamedTuple):
    step: int
    pin: int
    vectors: str
    """Its table of vectors."""
    manifest: str
    token: str
    """Ends the name of its OpenSearch index."""


class ServerView:
    """Holds no connection. A version never changes, so what it learns serves all callers in its scope."""

    def __init__(self, pool: Pool, search: OpenSearch, name: str, version: Version, scope: Scope) -> None:
        self.manifest = Manifest.parse(version.manifest)
        self._totals = {"chunks": self.manifest.leaves, "abstracts": self.manifest.abstracts}
        self._pool, self._scope, self._vectors = pool, scope, version.vectors
        tests = list(filters(scope))
        self._in_scope = " AND ".join(["true", *(test.sql for test in tests)])
        index = index_name(name, version.token)
        self._keywords = Keywords(search, index, version.step, version.pin, [test.search for test in tests])
        self._held, self._kept = f"n.versions @> {version.step}", f"still_kept({version.pin})"
        self._metadata = _SMALL_METADATA if self.manifest.format > 1 else "NULL"
        self._few_of: dict[Kind, Ints | None] = {}
        self._crowded: dict[int, int] = {}
        """By link key, a limit that it was found to exceed."""

    def encoder_file(self) -> Path | None:
        if not (name := self.manifest.encoder_file):
            return None
        if not is_whole(Path((copies := user_cache()).child(name := Path(name).name))):
            query = f"""SELECT content FROM encoder_files
                WHERE (name, part) = (%(name)s, %(part)s) AND {self._kept}"""
            with copies.writing(name) as file:
                for ((content,),) in takewhile(
                    bool, (self._fetch(query, name=name, part=n) for n in count())
                ):
                    file.write(content)
                if not file.tell():
                    raise DamagedError("The encoder that is stored in Postgres")
        return Path(copies.child(name))

    def nearest(self, vector: Floats, k: int, *, kind: Kind = "chunks", among: Ints | None = None) -> Ranking:
        if among is not None:
            nodes = f"unnest(%(refs)s) r, {self._node(f'n.ref = r AND {_KIND[kind]}')}, {self._vector()}"
            return self._best(nodes, vector, k, refs=np.unique(bigints(among)))
        if (few := self._few(kind)) is not None:
            nodes = f"unnest(%(refs)s, %(vectors)s) n(ref, vector), {self._vector()}"
            return self._best(nodes, vector, k, refs=few[1], vectors=few[2])
        dimensions, length = self.manifest.encoder.dimensions, max(2 * k, 100)
        shortlist = f"""
            (SELECT n.ref, v.embedding FROM {self._vectors} v, {self._node("n.vector = v.key")}
             WHERE {"" if kind == "chunks" else "NOT"} v.chunk
             AND (SELECT set_config('hnsw.ef_search', %(effort)s, true)) IS NOT NULL
             ORDER BY {indexed("v.embedding", dimensions)} <#> {indexed("%(vector)s", dimensions)}
             LIMIT %(length)s) v"""
        # Recall at a fixed effort falls as the graph grows. pgvector allows at most 1,000.
        effort = min(max(200, math.isqrt(2 * self._totals[kind])), 1000)
        found = self._best(shortlist, vector, length, length=length, effort=str(effort))
        if len(found.refs) == length:
            return Ranking(found.refs[: max(k, 0)], found.scores[: max(k, 0)])
        # The index gave up before it had met enough nodes in scope.
        everything = f"({self._all(kind)}) n JOIN {self._vectors} v ON v.key = n.vector"
        return self._best(everything, vector, k)

    def matching(self, terms: Sequence[str], k: int, *, kind: Kind = "chunks") -> Ranking:
        return self._keywords.matching(terms, k, kind)

    def keywords(self, terms: Sequence[str], k: int) -> tuple[Ranking, Floats]:
        return self._keywords.with_rarity(terms, k)

    def evidence(self, refs: Ints, vector: Floats, crowd: Ints, k: int) -> Evidence:
        def scored(parameter: str) -> str:
            return f"""SELECT n.key, n.ref, {_SCORE} AS score
                FROM unnest(%({parameter})s) r, {self._node("n.ref = r AND n.layer = 0")}, {self._vector()}"""

        rows = self._fetch(
            f"""SELECT n.ref, b.node, {self._metadata}, score, b.search
                FROM ({scored("refs")} UNION ({scored("crowd")} ORDER BY score DESC, ref LIMIT %(k)s)) n,
                {_BODY} WHERE {self._kept}""",
            **{"refs": bigints(refs), "crowd": np.unique(bigints(crowd)), "k": max(k, 0)},
            vector=HalfVector(vector),
        )
        if self._scope.conditions:
            nodes = self._read(rows)
            rows = [row for row in rows if row[0] in nodes]
            documents = [nodes[row[0]].occurrences[0].document_id for row in rows]
        else:
            readable, places = self._scope.can_read, (row[1]["occurrences"] for row in rows)
            documents = [
                next(each["document_id"] for each in own if readable(each["readers"])) for own in places
            ]
        return Evidence(
            bigints(row[0] for row in rows),
            np.array([row[3] for row in rows], np.float32),
            [row[4]["chunks"] for row in rows],
            documents,
            lambda number: self._read([rows[number]])[rows[number][0]],
        )

    def term_scores(self, terms: Sequence[str], refs: Ints) -> Floats:
        return self._keywords.term_scores(terms, refs)

    def linked(self, keys: Any, limit: int | None = None) -> Mapping[int, Ints]:
        limits = keys if limit is None else dict.fromkeys(keys, limit)
        wanted = {key: limit for key, limit in limits.items() if self._crowded.get(key, -1) < limit}
        holders, among = f"links l, {self._node('n.key = l.node')} WHERE l.link = wanted", {}
        # A narrow scope would have to read most holders of a common key to find the few that it may see.
        if (few := self._few("chunks")) is not None and len(few[0]) < self.manifest.leaves / 10:
            holders, among = f"{holders} AND l.node = ANY(%(nodes)s)", {"nodes": few[0]}
        found = {}
        for key, stored in self._fetch(
            f"""SELECT wanted, {packed("ref")} FROM unnest(%(keys)s, %(limits)s) w(wanted, most),
                LATERAL (SELECT n.ref FROM {holders} LIMIT most + 1) h WHERE {self._kept} GROUP BY wanted""",
            **{"keys": bigints(wanted), "limits": bigints(wanted.values()), **among},
        ):
            if len(refs := unpack(stored)[0]) <= wanted[key]:
                found[key] = np.sort(refs)
            else:
                self._crowded[key] = wanted[key]
        return found

    def branches(
        self, parents: Ints | None, vector: Floats | None = None, *, centroids: bool = True
    ) -> Branches:
        nodes, score, values = (
            f"(SELECT * FROM nodes n WHERE n.root AND {self._held}) n",
            "0",
            dict[str, Any](),
        )
        if parents is not None:
            values["parents"] = bigints(parents)
            nodes = f"""(SELECT DISTINCT unnest(n.children) AS child
                FROM unnest(%(parents)s) parent, {self._node("n.ref = parent", scoped=False)}) c,
                {self._node("n.ref = child", scoped=False)}"""
        if vector is not None:
            nodes, values["vector"] = f"{nodes}, {self._vector()}", HalfVector(vector)
            score = (
                _SCORE.replace("v.embedding", "coalesce(v.centroid, v.embedding)") if centroids else _SCORE
            )
        query = f"SELECT n.ref, {score}, n.layer, ({self._in_scope}) IS TRUE FROM {nodes} WHERE {self._kept}"
        return Branches(*_columns(self._fetch(query, **values), np.int64, np.float32, np.int64, np.bool_))

    def parents(self, refs: Collection[int]) -> Mapping[int, Ints]:
        rows = self._fetch(
            f"""SELECT child, {packed("n.ref")} FROM unnest(%(refs)s) child, LATERAL (
                    SELECT ref FROM nodes n WHERE n.layer > 0 AND n.children @> ARRAY[child]
                    AND {self._held} AND ({self._in_scope}) IS TRUE OFFSET 0) n
                WHERE {self._kept} GROUP BY child""",
            refs=np.unique(bigints(refs)),
        )
        return {child: np.sort(unpack(parents)[0]) for child, parents in rows}

    def refs(self, ids: Collection[str]) -> Mapping[str, int]:
        wanted = set(filter(_ID.fullmatch, ids))
        return {
            body["id"]: ref
            for ref, body, _ in self._bodies(list(map(ref_of, wanted)))
            if body["id"] in wanted
        }

    def nodes(self, refs: Collection[int]) -> Mapping[int, Node]:
        found = self._read(self._bodies(refs))
        return {ref: found[ref] for ref in map(int, refs) if ref in found}

    def scan(self) -> Iterator[Node]:
        refs, layers = unpack(self._fetch(f"SELECT {packed('ref', 'layer')} FROM ({self._all()}) n")[0][0], 2)
        refs = refs[np.lexsort((refs, layers))]
        for start in range(0, len(refs), _SCAN_ROWS):
            yield from self.nodes(refs[start : start + _SCAN_ROWS].tolist()).values()

    def _few(self, kind: Kind) -> Ints | None:
        """The keys, refs and vectors' keys of a scope's nodes, if it has few.

        Scoring m of n nodes costs about m, and finding them through the index about n / m.
        """
        if kind not in self._few_of:
            most = max(FEW, math.isqrt(500 * self._totals[kind]))
            listing = f"SELECT {packed('key', 'ref', 'vector')} FROM ({self._all(kind)} LIMIT {most + 1}) n"
            few = unpack(self._fetch(listing)[0][0], 3)
            self._few_of[kind] = few[:, np.argsort(few[0])] if len(few[0]) <= most else None
        return self._few_of[kind]

    def _all(self, kind: Kind | None = None) -> str:
        of_kind = _KIND[kind] if kind else "true"
        return f"SELECT * FROM nodes n WHERE {of_kind} AND {self._held} AND {self._in_scope} AND {self._kept}"

    def _node(self, test: str, *, scoped: bool = True) -> str:
        """IS TRUE hides the scope from the planner, which must use the index that `test` names."""
        scope = f"AND ({self._in_scope}) IS TRUE" if scoped else ""
        return f"LATERAL (SELECT * FROM nodes n WHERE {test} AND {self._held} {scope} LIMIT 1) n"

    def _vector(self) -> str:
        return f"LATERAL (SELECT * FROM {self._vectors} v WHERE v.key = n.vector LIMIT 1) v"

    def _best(self, source: str, vector: Floats, k: int, **values: Any) -> Ranking:
        query = f"""SELECT ref, {_SCORE} AS score FROM {source} WHERE {self._kept}
            ORDER BY score DESC, ref LIMIT %(k)s"""
        rows = self._fetch(query, vector=HalfVector(vector), k=max(k, 0), **values)
        return Ranking(*_columns(rows, np.int64, np.float32))

    def _bodies(self, refs: Collection[int]) -> list[Row]:
        nodes = f"unnest(%(refs)s) r, {self._node('n.ref = r')}, {_BODY}"
        return self._fetch(
            f"SELECT n.ref, b.node, {self._metadata} FROM {nodes} WHERE {self._kept}", refs=bigints(refs)
        )

    def _read(self, rows: Sequence[Row]) -> dict[int, Node]:
        """Each row begins with a ref, a body, and the metadata that came with it."""

        def metadata(keys: list[int]) -> dict[int, str]:
            known = {int(key): stored for row in rows for key, stored in (row[2] or {}).items()}
            if lacking := set(keys) - known.keys():
                query = f"SELECT key, metadata FROM documents WHERE key = ANY(%(keys)s) AND {self._kept}"
                known.update(self._fetch(query, keys=bigints(lacking)))
                if lacking - known.keys():
                    raise DamagedError("A document's row in Postgres")
            return known

        return read_nodes({row[0]: row[1] for row in rows}, self._scope, metadata)

    def _fetch(self, query: str, **values: Any) -> list[Row]:
        return self._pool.fetch(query, values)


def _columns(rows: list[Row], *types: type[np.generic]) -> list[Any]:
    return [np.array([row[place] for row in rows], dtype) for place, dtype in enumerate(types)]
