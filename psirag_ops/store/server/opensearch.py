"""The few OpenSearch requests that the store makes. opensearch-py takes half a second to import."""

import base64
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import orjson
import urllib3
from urllib3.exceptions import HTTPError, ProtocolError, SSLError

from psirag_ops.errors import InputError, PsiragError, UnavailableError

Json = dict[str, Any]

_TLS_OPTIONS = {"ca_certs": "ca_certs", "client_cert": "cert_file", "client_key": "key_file"}
_BUSY = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


class OpenSearch:
    """`timeout` bounds each reply, and `patience` the time spent retrying a server that says it is busy."""

    def __init__(self, url: str, *, timeout: float, patience: float) -> None:
        try:
            parts = urlsplit(url)
            options = {_TLS_OPTIONS[name]: value for name, value in parse_qsl(parts.query)}
            stray = "@" in parts.path + parts.query + parts.fragment
            if stray or parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except (ValueError, KeyError):
            raise InputError(
                "cannot read the OpenSearch URL; write https://USER:PASSWORD@HOST:PORT, and percent-encode "
                f"any of @ : / ? # % in the password. Its options are {', '.join(_TLS_OPTIONS)}"
            ) from None
        self._address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._patience = patience
        headers = {"Content-Type": "application/json"}
        if parts.username:
            credentials = unquote(f"{parts.username}:{parts.password or ''}").encode()
            headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
        self._http = urllib3.PoolManager(
            1,
            headers,
            maxsize=64,
            timeout=urllib3.Timeout(connect=min(timeout, 5), read=timeout),
            retries=False,
            **options,
        )

    def request(self, method: str, path: str, body: Json | bytes | None = None) -> Json | None:
        """None if the index or the document does not exist. Every request must be safe to repeat."""
        payload = orjson.dumps(body) if isinstance(body, dict) else body
        pauses = self._pauses()
        while (reply := self._send(method, path, payload)).status in _BUSY and pauses:
            time.sleep(pauses.pop(0))
        if reply.status == 404:
            return None
        try:
            answer: Json = orjson.loads(reply.data)
        except orjson.JSONDecodeError:
            raise self.failure(reply.status, "a reply that is not JSON") from None
        if reply.status not in (200, 201):
            raise self.failure(reply.status, answer.get("error"))
        return self.whole(answer)

    def bulk(self, index: str, actions: Sequence[bytes]) -> None:
        """Each action is its own lines. Only those turned away for load are sent again."""
        pauses = self._pauses()
        while actions:
            path = f"/{index}/_bulk?filter_path=errors,items.*.status,items.*.error"
            answer = self.request("POST", path, b"".join(actions))
            if answer is None:
                raise self.failure(404, "no such index")
            outcomes = [outcome for item in answer["items"] for outcome in item.values()]
            failed = [pair for pair in zip(actions, outcomes, strict=True) if "error" in pair[1]]
            for _, outcome in failed:
                if outcome["status"] not in _BUSY or not pauses:
                    raise self.failure(outcome["status"], outcome["error"])
            if actions := [action for action, _ in failed]:
                time.sleep(pauses.pop(0))

    def whole(self, answer: Json) -> Json:
        """OpenSearch answers 200 with whatever the shards that worked could give."""
        if "error" in answer:
            raise self.failure(answer["status"], answer["error"])
        shards = answer.get("_shards", {})
        if answer.get("timed_out") or shards.get("failed"):
            raise self.failure(503, "only some shards answered")
        if "hits" in answer and shards["successful"] < shards["total"]:
            raise self.failure(503, "some shards are offline")
        return answer

    def failure(self, status: int, error: Json | str | None) -> PsiragError:
        if isinstance(error, dict):
            error = (error.get("root_cause") or [error])[0]
            error = f"{error.get('type')}: {error.get('reason')}"
        said = f"OpenSearch at {self._address} answered {status} ({str(error)[:300]})"
        if status in (404, 429) or status >= 500:
            return UnavailableError(f"{said}. Check its health and its URL, then try again")
        return PsiragError(f"{said}. Check the URL, its user and password, and the rights in docs/stores.md")

    def close(self) -> None:
        self._http.clear()

    def _send(self, method: str, path: str, payload: bytes | None) -> urllib3.BaseHTTPResponse:
        send = partial(self._http.request, method, self._address + path, body=payload, redirect=False)
        try:
            with suppress(ProtocolError):  # a kept connection may have been cut while it was idle
                return send()
            return send()
        except HTTPError as error:
            advice = (
                "Check https or http, and name a private authority with ?ca_certs=FILE"
                if isinstance(error, SSLError)
                else "Check the server and its URL, then try again"
            )
            raise UnavailableError(
                f"OpenSearch at {self._address} is unavailable: {error}. {advice}"
            ) from None

    def _pauses(self) -> list[float]:
        pauses = [_FIRST_PAUSE]
        while sum(pauses) < self._patience:
            pauses.append(min(2 * pauses[-1], _LONGEST_PAUSE))
        return pauses
