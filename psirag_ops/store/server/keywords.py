"""BM25 over one version and scope, from OpenSearch."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import orjson

from psirag_ops.arrays import Floats, Ints
from psirag_ops.errors import UnavailableError
from psirag_ops.store.protocol import Kind, Ranking
from psirag_ops.store.scope import Scope
from psirag_ops.store.server.opensearch import Json, OpenSearch
from psirag_ops.store.server.scopes import search_filters

MOST_HITS = 1_000_000
_CLAUSES = 700  # OpenSearch allows 1,024 in a query, and the scope needs some
_CANDIDATES = 500
_WANTED = (
    "error",
    "status",
    "timed_out",
    "_shards",
    "hits.total",
    "hits.hits.sort",
    "hits.hits.matched_queries",
)


def index_name(corpus: str, token: str) -> str:
    return f"psirag-{corpus}-{token}"


class Keywords:
    def __init__(self, search: OpenSearch, index: str, step: int, pin: int, scope: Scope) -> None:
        self._search = search
        self._index = index
        self._filters = [{"term": {"versions": step}}, *search_filters(scope)]
        self._marker = {"term": {"pins": pin}}

    def matching(self, terms: Sequence[str], k: int, kind: Kind) -> Ranking:
        """A query too long for one request is cut into parts, and the best of each are scored by all."""
        distinct = list(dict.fromkeys(terms)) if k > 0 else []
        count = -(-len(distinct) // _CLAUSES)
        parts = [[{"term": {kind: term}} for term in distinct[part::count]] for part in range(count)]
        among = None
        if count > 1:
            best = self._hits([self._body(part, k + _CANDIDATES, None) for part in parts])
            among = np.unique(np.array([hit["sort"][1] for hit in best], np.int64))
        size = k if among is None else len(among)
        totals = Counter[int]()
        for hit in self._hits([self._body(part, size, among) for part in parts]):
            totals[hit["sort"][1]] += hit["sort"][0]
        refs, scores = np.fromiter(totals, np.int64), np.fromiter(totals.values(), np.float32)
        order = np.lexsort((refs, -scores))[:k]
        return Ranking(refs[order], scores[order])

    def term_scores(self, terms: Sequence[str], refs: Ints) -> Floats:
        scores = np.zeros((len(refs), len(terms)), np.float32)
        if not scores.size:
            return scores
        named = [{"term": {"chunks": {"value": term, "_name": str(at)}}} for at, term in enumerate(terms)]
        body = self._body(named, len(refs) + 1, refs)
        # A multi-search cannot report these scores, so here the marker is one more hit, which has no name.
        body["query"] = {"bool": {"should": [body["query"], self._marker]}}
        path = f"/{self._index}/_search?include_named_queries_score=true&filter_path={','.join(_WANTED)}"
        hits = _listed(self._search.request("POST", path, body) or {})
        if all("matched_queries" in hit for hit in hits):
            raise self._lost()
        by_ref = {hit["sort"][1]: hit.get("matched_queries", {}) for hit in hits}
        for row, ref in enumerate(refs.tolist()):
            for name, score in by_ref.get(ref, {}).items():
                scores[row, int(name)] = score
        return scores

    def _body(self, clauses: Sequence[Json], size: int, among: Ints | None) -> Json:
        filters = self._filters if among is None else [*self._filters, {"terms": {"ref": among.tolist()}}]
        return {
            "query": {"bool": {"must": {"bool": {"should": clauses}}, "filter": filters}},
            "size": min(size, MOST_HITS),
            "sort": ["_score", {"ref": "asc"}],
            "stored_fields": "_none_",
            "track_total_hits": False,
        }

    def _hits(self, bodies: Sequence[Json]) -> list[Json]:
        """Of all the searches together. An index that lost the version would otherwise just find nothing."""
        if not bodies:
            return []
        marker = {"size": 0, "query": self._marker}
        lines = b"".join(b"{}\n%b\n" % orjson.dumps(body) for body in (*bodies, marker))
        path = f"/{self._index}/_msearch?filter_path={','.join(f'responses.{part}' for part in _WANTED)}"
        answer = self._search.request("POST", path, lines)
        *searches, marked = answer["responses"] if answer else [{"status": 404}]
        if marked["status"] == 404 or not self._search.whole(marked)["hits"]["total"]["value"]:
            raise self._lost()
        return [hit for search in searches for hit in _listed(self._search.whole(search))]

    def _lost(self) -> UnavailableError:
        return UnavailableError(
            f"OpenSearch does not hold this version in {self._index}; "
            "check that its URL is the publisher's, or run `psirag index` to write it again"
        )


def _listed(answer: Json) -> list[Json]:
    """`filter_path` leaves out what is empty."""
    return list(answer.get("hits", {}).get("hits", ()))
