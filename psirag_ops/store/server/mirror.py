"""Keeping the OpenSearch index equal to the rows in Postgres.

Only committed rows are sent, so sending any again is harmless. A marker document, written last, says
which step the index has caught up with and which versions it holds whole. Queries ask for it every time.
"""

import logging
import re
import secrets
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from psirag_ops.arrays import Ints
from psirag_ops.errors import PsiragError, UnavailableError
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.protocol import BM25_B, BM25_K1
from psirag_ops.store.server.keywords import MOST_HITS, PRIMARY, index_name
from psirag_ops.store.server.opensearch import Json, OpenSearch
from psirag_ops.store.server.postgres import Connection

_BULK_DOCUMENTS, _SENDERS = 2000, 2
_TERMS = {"type": "text", "analyzer": "whitespace", "index_options": "freqs"}
_KEYS = {"type": "keyword", "doc_values": False}
_SETTINGS = {
    "refresh_interval": -1,
    "max_result_window": MOST_HITS,
    "max_terms_count": MOST_HITS,
    "mapping.nested_objects.limit": MOST_HITS,
    "similarity.default": {"type": "BM25", "k1": BM25_K1, "b": BM25_B},
}
_FIELDS = {
    "ref": {"type": "long"},
    "versions": {"type": "integer_range", "doc_values": False},
    **dict.fromkeys(("chunks", "abstracts"), _TERMS),  # apart, so that each kind has its own BM25 statistics
    **dict.fromkeys(("readers", "tags", "at_least", "at_most", "pins"), _KEYS),
    "audiences": {"type": "nested", "properties": {"readers": _KEYS}},
    "through": {"type": "integer"},
}
_CHANGED = """
    COPY (
        SELECT key, search, (
            SELECT json_agg(json_build_object('gte', lower(r), 'lt', upper(r))) FROM unnest(versions) r)
        FROM nodes JOIN bodies USING (key) WHERE changed > %s AND NOT isempty(versions)
    ) TO STDOUT BINARY
"""
_log = logging.getLogger(__name__)


class Mirror:
    """An index names its owner, as server/database, since several databases may share a cluster."""

    def __init__(self, connection: Connection, search: OpenSearch, name: str) -> None:
        self._connection, self._search, self._name = connection, search, name
        self._server = connection.value("SELECT system_identifier || '/' FROM pg_control_system()")
        own = connection.value("SELECT oid::text FROM pg_database WHERE datname = current_database()")
        self._owner = self._server + own
        self._index = index_name(name, connection.value("SELECT token FROM corpus"))

    def catch_up(self) -> None:
        """Send what the index lacks. One that queries may be using is mended in place, and never deleted."""
        owners = self.remove_abandoned()
        if (owner := owners.get(self._index)) and owner != self._owner:  # this database is a copy of that one
            self._index = index_name(self._name, secrets.token_hex(4))
        marker = (self._request("GET", "/_doc/marker", None, **PRIMARY) or {}).get("_source")
        if not marker:
            self._create()
            self.name_others()
        elif not owner:
            self._request("PUT", "/_mapping", {"_meta": {"owner": self._owner}})

        last = self._connection.value("SELECT last_step FROM corpus")
        if (through := marker["through"] if marker else 0) < last:
            self._send(through)
        if through > last or not self._is_whole():  # a later step means that Postgres was restored
            self.mend()
        pins = self._connection.value("SELECT ARRAY(SELECT pin FROM versions ORDER BY step)")
        if marker != (current := {"through": last, "pins": pins}):
            self._request("PUT", "/_doc/marker", current, refresh="true")
            self._connection.execute("UPDATE corpus SET token = %s", (self._index.rpartition("-")[2],))

    def mend(self) -> None:
        """Send every row again under a new stamp, and delete the documents that then lack it."""
        _log.warning("OpenSearch's index %s differs from Postgres, so it is being written again", self._index)
        self._send(0, f'"through":{(stamp := -1 - secrets.randbits(30))},')
        strays = {"bool": {"must_not": [{"term": {"through": stamp}}, {"ids": {"values": ["marker"]}}]}}
        self._request("POST", "/_delete_by_query", {"query": strays}, refresh="true", **PRIMARY)
        if not self._is_whole():
            raise UnavailableError(
                f"OpenSearch lost documents of {self._index} while they were written; "
                "check its health, then run `psirag index` again"
            )

    def count(self, step: int) -> int:
        answer = self._request("POST", "/_count", {"query": {"term": {"versions": step}}}, **PRIMARY)
        return int(answer["count"]) if answer else 0

    def delete(self, keys: Ints) -> None:
        self._bulk((f'{{"delete":{{"_id":"{key}"}}}}', None) for key in keys.tolist())

    def drop(self) -> None:
        if self.remove_abandoned().get(self._index) in (None, self._owner):
            self._request("DELETE", "")

    def remove_abandoned(self) -> dict[str, str | None]:
        """Delete the indexes of this corpus's earlier schemas. Returns the owner of each that is left."""
        listing = self._search.request("GET", f"/{index_name(self._name, '*')}/_mapping") or {}
        others = {
            self._server + str(oid) for (oid,) in self._connection.execute("SELECT oid FROM pg_database")
        }
        owners = {}
        for index in filter(re.compile(index_name(self._name, "[0-9a-f]{8}")).fullmatch, listing):
            owner = listing[index]["mappings"].get("_meta", {}).get("owner")
            ours = owner and owner.startswith(self._server) and owner not in others - {self._owner}
            if ours and index != self._index:
                self._search.request("DELETE", f"/{index}")
            else:
                owners[index] = owner
        return owners

    def name_others(self) -> None:
        for index, owner in self.remove_abandoned().items():
            if index != self._index and not (owner or "").startswith(self._server):
                _log.warning(
                    "OpenSearch also holds %s; if no other Postgres server uses it, delete it", index
                )

    def _create(self, copies: int = 2) -> None:
        self._request("DELETE", "")  # it has no marker, so no query can be using it
        mappings = {"dynamic": "strict", "properties": _FIELDS, "_meta": {"owner": self._owner}}
        settings = _SETTINGS | {"auto_expand_replicas": f"0-{copies - 1}"}
        try:
            self._request("PUT", "", {"settings": settings, "mappings": mappings})
        except PsiragError as error:
            # A cluster that balances its zones takes only a copy for each, and says how many it has.
            zones = re.search(r"awareness attributes \[(\d+)\]", str(error))
            if not zones or int(zones[1]) == copies:
                raise
            self._create(int(zones[1]))

    def _is_whole(self) -> bool:
        for step, manifest in self._connection.execute("SELECT step, manifest::text FROM versions"):
            # Postgres is counted only if need be. Where it is short itself, `verify` reports that.
            held, counting = self.count(step), f"SELECT count(*) FROM nodes WHERE versions @> {step}"
            if held != sum(Manifest.parse(manifest).layers) and held != self._connection.value(counting):
                return False
        return True

    def _send(self, since: int, stamp: str = "") -> None:
        with self._connection.cursor().copy(_CHANGED, (since,)) as copy:
            copy.set_types(["int8", "text", "text"])
            self._bulk(
                (f'{{"index":{{"_id":"{key}"}}}}', f'{{{stamp}"versions":{versions},{document[1:]}')
                for key, document, versions in copy.rows()
            )

    def _bulk(self, actions: Iterable[tuple[str, str | None]]) -> None:
        actions, sending = iter(actions), list[Future[None]]()
        with ThreadPoolExecutor(_SENDERS) as senders:
            while batch := list(islice(actions, _BULK_DOCUMENTS)):
                sending.append(senders.submit(self._search.bulk, self._index, batch))
                if len(sending) > _SENDERS:
                    sending.pop(0).result()
        for sent in sending:
            sent.result()
        self._request("POST", "/_refresh")

    def _request(self, method: str, path: str, body: Json | None = None, **options: str) -> Json | None:
        return self._search.request(method, f"/{self._index}{path}", body, **options)
