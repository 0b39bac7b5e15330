"""Keeping the OpenSearch index equal to the rows in Postgres.

Only committed rows are sent, so sending any again is harmless. A marker document, written last, says
which step the index has caught up with and which versions it holds whole. Readers ask for it every time.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from psirag_ops.arrays import Ints
from psirag_ops.errors import UnavailableError
from psirag_ops.store.protocol import BM25_B, BM25_K1
from psirag_ops.store.server.keywords import MOST_HITS, index_name
from psirag_ops.store.server.opensearch import OpenSearch
from psirag_ops.store.server.postgres import Connection

_BULK_BYTES = 2 << 20
_SENDERS = 2

_TERMS = {"type": "text", "analyzer": "whitespace", "index_options": "freqs"}
_KEYS = {"type": "keyword", "doc_values": False}
_DEFINITION = {
    "settings": {
        "auto_expand_replicas": "0-1",
        "refresh_interval": -1,
        "max_result_window": MOST_HITS,
        "max_terms_count": MOST_HITS,
        "mapping.nested_objects.limit": MOST_HITS,
        "similarity.default": {"type": "BM25", "k1": BM25_K1, "b": BM25_B},
    },
    "mappings": {
        "dynamic": "strict",
        "properties": {
            "ref": {"type": "long"},
            "versions": {"type": "integer_range", "doc_values": False},
            # A field for each kind, so that each has its own BM25 statistics.
            "chunks": _TERMS,
            "abstracts": _TERMS,
            "readers": _KEYS,
            "audiences": {"type": "nested", "properties": {"readers": _KEYS}},
            "tags": _KEYS,
            "at_least": _KEYS,
            "at_most": _KEYS,
            # The marker's.
            "through": {"type": "integer"},
            "pins": _KEYS,
        },
    },
}
_CHANGED = """
    COPY (
        SELECT key, search, (
            SELECT json_agg(json_build_object('gte', lower(r), 'lt', upper(r))) FROM unnest(versions) r)
        FROM nodes JOIN bodies USING (key) WHERE changed > %s AND NOT isempty(versions)
    ) TO STDOUT BINARY
"""


class Mirror:
    def __init__(self, connection: Connection, search: OpenSearch, name: str) -> None:
        self._connection = connection
        self._search = search
        self._index = index_name(name, connection.value("SELECT token FROM corpus"))

    def catch_up(self) -> None:
        """Send what the index lacks. If it is then not as it should be, build it again."""
        last = self._connection.value("SELECT last_step FROM corpus")
        kept = dict[int, int](
            self._connection.execute("SELECT step, pin FROM versions ORDER BY step").fetchall()
        )
        marker = (self._search.request("GET", f"/{self._index}/_doc/marker") or {}).get("_source")
        # A marker from the future means that Postgres was restored from a backup.
        if not (marker and marker["through"] <= last and self._send(marker["through"], kept)):
            self.drop()
            self._search.request("PUT", f"/{self._index}", _DEFINITION)
            if not self._send(0, kept):
                raise UnavailableError(
                    f"OpenSearch lost documents of {self._index} while they were written; "
                    "check its health, then run `psirag index` again"
                )
        elif marker == {"through": last, "pins": list(kept.values())}:
            return
        marker = {"through": last, "pins": list(kept.values())}
        self._search.request("PUT", f"/{self._index}/_doc/marker?refresh=true", marker)

    def count(self, step: int) -> int:
        answer = self._search.request(
            "POST", f"/{self._index}/_count", {"query": {"term": {"versions": step}}}
        )
        return int(answer["count"]) if answer else 0

    def delete(self, keys: Ints) -> None:
        self._bulk(b'{"delete":{"_id":"%d"}}\n' % key for key in keys)

    def drop(self) -> None:
        self._search.request("DELETE", f"/{self._index}")

    def _send(self, since: int, steps: Iterable[int]) -> bool:
        """Whether both servers then count the same nodes in each of `steps`."""
        with self._connection.cursor().copy(_CHANGED, (since,)) as copy:
            copy.set_types(["int8", "bytea", "bytea"])
            self._bulk(
                b'{"index":{"_id":"%d"}}\n{"versions":%b,%b\n' % (key, versions, document[1:])
                for key, document, versions in copy.rows()
            )
        counting = "SELECT count(*) FROM nodes WHERE versions @> %s::integer"
        return all(self.count(step) == self._connection.value(counting, step) for step in steps)

    def _bulk(self, actions: Iterable[bytes]) -> None:
        with ThreadPoolExecutor(_SENDERS) as senders:
            sending = deque[Future[None]]()
            for batch in _batches(actions):
                sending.append(senders.submit(self._search.bulk, self._index, batch))
                if len(sending) > _SENDERS:
                    sending.popleft().result()
            for sent in sending:
                sent.result()
        self._search.request("POST", f"/{self._index}/_refresh")


def _batches(actions: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for action in actions:
        batch.append(action)
        size += len(action)
        if size > _BULK_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
