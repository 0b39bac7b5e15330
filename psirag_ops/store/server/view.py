"""`store.protocol.View` over one version's rows, of either format. Nearly every call is one statement.

Lookups are lateral joins with a limit, which leaves the planner one choice whatever its statistics say.
"""

import math
import re
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from pgvector import HalfVector

from psirag_ops.arrays import Floats, Ints, Mask
from psirag_ops.errors import DamagedError
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Node, read_nodes
from psirag_ops.store.protocol import PLACES_READ, Branches, Evidence, Kind, Ranking
from psirag_ops.store.scope import Scope
from psirag_ops.store.server.codes import Codes
from psirag_ops.store.server.keywords import Keywords, index_name
from psirag_ops.store.server.opensearch import OpenSearch
from psirag_ops.store.server.pool import Connections, Row
from psirag_ops.store.server.postgres import bigints, packed, unpack
from psirag_ops.store.server.scopes import filters, refs_of
from psirag_ops.user_cache import is_whole, user_cache

_ID = re.compile(r"[0-9a-f]{32}")
_KIND = {"chunks": "n.layer = 0", "abstracts": "n.layer > 0"}
_SCORE = "-(v.embedding <#> %(vector)s)"
_BODY = "LATERAL (SELECT * FROM bodies b WHERE b.key = n.key LIMIT 1) b"
# Most metadata is small and comes with its nodes. The rest is fetched only if a node is really read.
_SMALL_METADATA = f"""(SELECT json_object_agg(key, metadata) FROM documents
    WHERE key = ANY(b.documents[:{PLACES_READ}]) AND octet_length(metadata) < 4096)"""
_SCAN_ROWS = 1000
SHORTLIST = 120
_USUAL_WIDTH = 384  # narrower vectors have coarser codes, and need a longer shortlist


@dataclass
class Version:
    """What all scopes of a version share. The last five are its row of `versions`, and the index's token."""

    pool: Connections
    search: OpenSearch
    name: str
    step: int
    pin: int
    vectors: str
    manifest_json: str
    token: str

    def __post_init__(self) -> None:
        self.manifest = Manifest.parse(self.manifest_json)
        self._loading = threading.Lock()
        self._codes = cache(partial(Codes.read, self.pool, self.vectors, self.pin, self.manifest))

    def codes(self, kind: Kind) -> Codes:
        with self._loading:
            return self._codes(chunks=kind == "chunks")


class ServerView:
    """Holds no connection. A version never changes, so what it learns serves all callers in its scope."""

    def __init__(self, version: Version, scope: Scope) -> None:
        self._version, self._scope, self.manifest = version, scope, version.manifest
        tests = list(filters(scope))
        self._in_scope = " AND ".join(["true", *(test.sql for test in tests)])
        index, searched = index_name(version.name, version.token), [test.search for test in tests]
        self._keywords = Keywords(version.search, index, version.step, version.pin, searched)
        self._held, self._kept = f"n.versions @> {version.step}", f"still_kept({version.pin})"
        self._metadata = _SMALL_METADATA if self.manifest.format > 1 else "NULL"
        self._masks: dict[Kind, Mask] = {}
        """Which of the version's codes are in scope, once that has been needed."""
        self._crowded: dict[int, int] = {}
        """By link key, a limit that it was found to exceed."""

    def encoder_file(self) -> Path | None:
        if not (name := self.manifest.encoder_file):
            return None
        copies, name = user_cache(), Path(name).name
        if not is_whole(path := Path(copies.child(name))):
            with copies.writing(name) as file:
                file.writelines(self._parts(name))
            if not is_whole(path):
                raise DamagedError("The encoder that is stored in Postgres")
        return path

    def saved(self, name: str) -> bytes:
        return b"".join(self._parts(name))

    def nearest(self, vector: Floats, k: int, *, kind: Kind = "chunks") -> Ranking:
        """The codes give a shortlist, which Postgres scores. The scope is tested from the best down."""
        codes, mask, k = self._version.codes(kind), self._masks.get(kind), max(k, 0)
        keys = codes.shortlist(vector, (SHORTLIST + 4 * k) * max(1, _USUAL_WIDTH // len(vector)), mask)
        # A shortlist of all scopes is too short for this one if its hits lie far down.
        trusted = len(keys) if mask is not None or len(keys) == len(codes.keys) else 2 * k + 10
        rows = self._fetch(
            f"""SELECT n.ref, score FROM (
                    SELECT key, {_SCORE} AS score FROM {self._version.vectors} v WHERE key = ANY(%(keys)s)
                    ORDER BY score DESC LIMIT %(trusted)s) v, {self._node("n.vector = v.key")}
                WHERE {self._kept} ORDER BY score DESC, n.ref LIMIT %(k)s""",
            **{"keys": keys, "vector": HalfVector(vector), "trusted": trusted, "k": k},
        )
        if len(rows) < k and trusted < len(keys):
            (in_scope,) = self._listed("vector", kind=kind)
            self._masks[kind] = np.isin(codes.keys, in_scope, assume_unique=True)
            return self.nearest(vector, k, kind=kind)
        return Ranking(*_columns(rows, np.int64, np.float32))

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
            nodes = self._read(rows, 1)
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
            lambda number: self._read([rows[number]], PLACES_READ)[rows[number][0]],
        )

    def linked(self, limits: Mapping[int, int]) -> Mapping[int, Ints]:
        wanted = {key: limit for key, limit in limits.items() if self._crowded.get(key, -1) < limit}
        holders, among = f"links l, {self._node('n.key = l.node')} WHERE l.link = wanted", {}
        # A narrow scope would have to read most holders of a common key to find the few that it may see.
        if self._few is not None:
            holders, among = f"{holders} AND l.node = ANY(%(nodes)s)", {"nodes": self._few}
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
        nodes = f"(SELECT * FROM nodes n WHERE n.root AND {self._held}) n"
        score, values = "0", dict[str, Any]()
        if parents is not None:
            values["parents"] = bigints(parents)
            nodes = f"""(SELECT DISTINCT unnest(n.children) AS child
                FROM unnest(%(parents)s) parent, {self._node("n.ref = parent", scoped=False)}) c,
                {self._node("n.ref = child", scoped=False)}"""
        if vector is not None:
            nodes, values["vector"] = f"{nodes}, {self._vector()}", HalfVector(vector)
            score = "-(coalesce(v.centroid, v.embedding) <#> %(vector)s)" if centroids else _SCORE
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
        rows = self._bodies(refs_of(wanted).tolist())
        return {body["id"]: ref for ref, body, _ in rows if body["id"] in wanted}

    def nodes(self, refs: Collection[int], places: int | None = None) -> Mapping[int, Node]:
        found = self._read(self._bodies(refs), places)
        return {ref: found[ref] for ref in map(int, refs) if ref in found}

    def scan(self) -> Iterator[Node]:
        refs, layers = self._listed("ref", "layer")
        refs = refs[np.lexsort((refs, layers))]
        for start in range(0, len(refs), _SCAN_ROWS):
            yield from self.nodes(refs[start : start + _SCAN_ROWS].tolist()).values()

    def _parts(self, name: str) -> Iterator[bytes]:
        query, part = (
            f"SELECT content FROM files WHERE (name, part) = (%(name)s, %(part)s) AND {self._kept}",
            0,
        )
        while rows := self._fetch(query, name=name, part=part):
            yield rows[0][0]
            part += 1

    @cached_property
    def _few(self) -> Ints | None:
        """The keys of the chunks in scope, if they are under a tenth of all and few enough to send."""
        most = min(self.manifest.leaves // 10, math.isqrt(500 * self.manifest.leaves))
        (keys,) = self._listed("key", kind="chunks", limit=most + 1)
        return np.sort(keys) if len(keys) <= most else None

    def _listed(self, *columns: str, kind: Kind | None = None, limit: int | None = None) -> Ints:
        """A row for each column, of the nodes in scope."""
        tests = _KIND[kind] if kind else "true", self._held, self._in_scope, self._kept
        nodes = f"SELECT * FROM nodes n WHERE {' AND '.join(tests)} LIMIT {limit or 'ALL'}"
        return unpack(self._fetch(f"SELECT {packed(*columns)} FROM ({nodes}) n")[0][0], len(columns))

    def _node(self, test: str, *, scoped: bool = True) -> str:
        """IS TRUE hides the scope from the planner, which must use the index that `test` names."""
        scope = f"AND ({self._in_scope}) IS TRUE" if scoped else ""
        return f"LATERAL (SELECT * FROM nodes n WHERE {test} AND {self._held} {scope} LIMIT 1) n"

    def _vector(self) -> str:
        return f"LATERAL (SELECT * FROM {self._version.vectors} v WHERE v.key = n.vector LIMIT 1) v"

    def _bodies(self, refs: Collection[int]) -> list[Row]:
        nodes = f"unnest(%(refs)s) r, {self._node('n.ref = r')}, {_BODY}"
        query = f"SELECT n.ref, b.node, {self._metadata} FROM {nodes} WHERE {self._kept}"
        return self._fetch(query, refs=bigints(refs))

    def _read(self, rows: Sequence[Row], places: int | None) -> dict[int, Node]:
        """Each row begins with a ref, a body, and the metadata that came with it."""

        def metadata(keys: list[int]) -> dict[int, str]:
            known = {int(key): stored for row in rows for key, stored in (row[2] or {}).items()}
            if lacking := set(keys) - known.keys():
                query = f"SELECT key, metadata FROM documents WHERE key = ANY(%(keys)s) AND {self._kept}"
                known.update(self._fetch(query, keys=bigints(lacking)))
                if lacking - known.keys():
                    raise DamagedError("A document's row in Postgres")
            return known

        return read_nodes({row[0]: row[1] for row in rows}, self._scope, metadata, places)

    def _fetch(self, query: str, **values: Any) -> list[Row]:
        return self._version.pool.fetch(query, values)


def _columns(rows: list[Row], *types: type[np.generic]) -> list[Any]:
    return [np.array([row[place] for row in rows], dtype) for place, dtype in enumerate(types)]
