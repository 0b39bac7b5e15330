"""BM25 over one version and scope, from OpenSearch."""

import secrets
from collections import Counter
from collections.abc import Sequence

import numpy as np
import orjson

from psirag_ops.arrays import Floats, Ints
from psirag_ops.errors import UnavailableError
from psirag_ops.store.embedded.bm25 import idf
from psirag_ops.store.protocol import Kind, Ranking
from psirag_ops.store.server.opensearch import Json, OpenSearch

MOST_HITS = 1_000_000
PRIMARY = {"preference": "_primary"}
"""Under segment replication, a replica lags behind the primary even after a refresh."""

_CLAUSES = 700  # OpenSearch allows 1,024 in a query, and the scope needs some
_CANDIDATES = 500
_TERMS_KEPT = 20_000
_WANTED = ",".join(
    f"responses.{part}"
    for part in ("error", "status", "timed_out", "_shards", "hits.total", "hits.hits.sort")
)


def index_name(corpus: str, token: str) -> str:
    return f"psirag-{corpus}-{token}"


class Keywords:
    def __init__(self, search: OpenSearch, index: str, step: int, pin: int, filters: Sequence[Json]) -> None:
        self._search = search
        self._index = index
        self._filters = [{"term": {"versions": step}}, *filters]
        self._marker = {"size": 0, "query": {"term": {"pins": pin}}}
        self._holders: dict[str, int] = {}
        """How many chunks in scope hold each term. The empty term stands for them all."""

    def matching(self, terms: Sequence[str], k: int, kind: Kind) -> Ranking:
        """A query too long for one request is cut into parts, and the best of each are scored by all."""
        distinct = list(dict.fromkeys(terms)) if k > 0 else []
        count = -(-len(distinct) // _CLAUSES)
        parts, size, among = [distinct[part::count] for part in range(count)], k, None
        if count > 1:
            among = _summed(self._ask([self._best(part, k + _CANDIDATES, kind) for part in parts])).refs
            size = len(among)
        refs, scores = _summed(self._ask([self._best(part, size, kind, among) for part in parts]))
        return Ranking(refs[:k], scores[:k])

    def with_rarity(self, terms: Sequence[str], k: int) -> tuple[Ranking, Floats]:
        """`View.keywords`, in one request."""
        holders = self._holders = self._holders if len(self._holders) < _TERMS_KEPT else {}
        unknown = [term for term in ("", *terms) if term not in holders]
        tests = [{"term": {"chunks": term}} if term else {"exists": {"field": "chunks"}} for term in unknown]
        counting = [
            {"size": 0, "track_total_hits": True, "query": {"bool": {"filter": [test, *self._filters]}}}
            for test in tests
        ]
        answers = self._ask(counting + ([self._best(terms, k, "chunks")] if terms and k > 0 else []))
        holders.update(
            (term, each["hits"]["total"]["value"]) for term, each in zip(unknown, answers, strict=False)
        )
        counts = np.array([holders[term] for term in terms], np.int64)
        return _summed(answers[len(unknown) :]), idf(counts, holders[""])

    def _best(self, terms: Sequence[str], size: int, kind: Kind, among: Ints | None = None) -> Json:
        filters = self._filters if among is None else [*self._filters, {"terms": {"ref": among.tolist()}}]
        clauses = [{"term": {kind: term}} for term in terms]
        return {
            "query": {"bool": {"must": {"bool": {"should": clauses}}, "filter": filters}},
            "size": min(size, MOST_HITS),
            "sort": ["_score", {"ref": "asc"}],
            "stored_fields": "_none_",
            "track_total_hits": False,
        }

    def _ask(self, bodies: Sequence[Json]) -> list[Json]:
        """With the marker, from the same copy of the index: one that lacks the version would find nothing."""
        if not bodies:
            return []
        for header in ({"preference": secrets.token_hex(4)}, PRIMARY):
            lines = b"\n".join(
                orjson.dumps(line) for body in (*bodies, self._marker) for line in (header, body)
            )
            answer = self._search.request(
                "POST", f"/{self._index}/_msearch", f"{lines.decode()}\n", filter_path=_WANTED
            )
            *searches, marked = answer["responses"] if answer else [{"status": 404}]
            if marked["status"] != 404 and self._search.whole(marked)["hits"]["total"]["value"]:
                return list(map(self._search.whole, searches))
        raise UnavailableError(
            f"OpenSearch does not hold this version in {self._index}; "
            "check that its URL is the publisher's, or run `psirag index` to write it again"
        )


def _summed(answers: Sequence[Json]) -> Ranking:
    totals = Counter[int]()
    for answer in answers:
        for hit in answer.get("hits", {}).get("hits", ()):  # `filter_path` leaves out what is empty
            totals[hit["sort"][1]] += hit["sort"][0]
    refs, scores = np.fromiter(totals, np.int64), np.fromiter(totals.values(), np.float32)
    order = np.lexsort((refs, -scores))
    return Ranking(refs[order], scores[order])
