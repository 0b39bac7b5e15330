"""An opensearch-py client from a URL, and its failures as errors that say what to do."""

import ssl
import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

import orjson

from psirag_ops.errors import InputError, PsiragError, UnavailableError, needs_extra

T = TypeVar("T")
Json = dict[str, Any]

_OPTIONS = ("ca_certs", "client_cert", "client_key", "aws_region")
_BUSY = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_BULK: Json = {"max_retries": 18, "initial_backoff": _FIRST_PAUSE, "max_backoff": _LONGEST_PAUSE}
_BULK |= {"chunk_size": 10_000, "max_chunk_bytes": 5 << 20}  # small managed instances refuse 10 MB
_BULK |= {"expand_action_callback": tuple, "raise_on_error": False, "yield_ok": False}
_BULK |= {"filter_path": "items.*.status,items.*.error"}


class OpenSearch:
    """`timeout` bounds each reply, and `patience` the time spent retrying a server that says it is busy."""

    def __init__(self, url: str, *, timeout: float, patience: float) -> None:
        try:
            parts = urlsplit(url)
            login, _, hosts = parts.netloc.rpartition("@")
            self._options, prefix = dict(parse_qsl(parts.query)), parts.path.rstrip("/")
            port = {"http": 80, "https": 443}[parts.scheme]
            self._hosts = [
                {"host": each.hostname, "port": each.port or port, "url_prefix": prefix}
                for each in (urlsplit(f"//{host}") for host in hosts.split(","))
            ]
            stray = "@" in parts.path + parts.query + parts.fragment or self._options.keys() - _OPTIONS
            if stray or not all(each["host"] for each in self._hosts):
                raise ValueError
        except (ValueError, KeyError):
            raise InputError(
                "cannot read the OpenSearch URL; write https://USER:PASSWORD@HOST:PORT, and percent-encode "
                f"any of @ : / ? # % in the password. Its options are {', '.join(_OPTIONS)}"
            ) from None
        self._address, self._login = f"{parts.scheme}://{hosts}{prefix}", unquote(login)
        self._timeout, self._patience = timeout, patience

    def request(self, method: str, path: str, body: Json | str | None = None, **options: str) -> Json | None:
        """None if the index or the document does not exist. Every request must be safe to repeat."""
        answer = self._call(lambda: self._client.transport.perform_request(method, path, options, body))
        return answer and self.whole(answer)

    def bulk(self, index: str, actions: Sequence[tuple[str, str | None]]) -> None:
        """Each action is its line and its document. Only those turned away for load are sent again."""
        from opensearchpy.helpers import streaming_bulk

        def send() -> list[tuple[bool, Json]]:
            return list(streaming_bulk(self._client, actions, index=index, **_BULK))

        for _, item in self._call(send) or ():
            if "error" in (outcome := item.popitem()[1]):  # deleting what is not there is no error
                raise self._failure(outcome["status"], outcome["error"])

    def whole(self, answer: Json) -> Json:
        """OpenSearch answers 200 with whatever the shards that worked could give."""
        if "error" in answer:
            raise self._failure(answer["status"], answer["error"])
        shards = answer.get("_shards", {})
        # Only a search has `skipped`. A write also counts replicas that have no node to live on.
        offline = "skipped" in shards and shards["successful"] < shards["total"]
        if answer.get("timed_out") or shards.get("failed") or offline:
            raise self._failure(503, "only some shards answered")
        return answer

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    @cached_property
    def _client(self) -> Any:
        """Made on first use, because opensearch-py takes a third of a second to import."""
        import opensearchpy

        class Quiet(opensearchpy.Urllib3HttpConnection):
            def log_request_fail(self, *_: Any, **__: Any) -> None:
                """A failure is raised or retried here, so it need not be logged with a traceback as well."""

        options, login, tls = self._options, self._login, None
        if self._address.startswith("https"):
            try:
                tls = ssl.create_default_context(cafile=options.get("ca_certs"))
                if "client_cert" in options:
                    tls.load_cert_chain(options["client_cert"], options.get("client_key"))
            except OSError as error:
                raise InputError(f"cannot read a TLS file of the OpenSearch URL: {error}") from None
        return opensearchpy.OpenSearch(
            self._hosts,
            http_auth=_signer(options["aws_region"]) if "aws_region" in options else None,
            headers={"Authorization": f"Basic {b64encode(login.encode()).decode()}"} if login else None,
            connection_class=Quiet,
            use_ssl=bool(tls),
            ssl_context=tls,
            serializer=_Orjson(),
            timeout=self._timeout,
            pool_maxsize=64,
            max_retries=len(self._hosts),  # each host, and once more for a connection that was cut while idle
            retry_on_status=(),
            retry_on_timeout=len(self._hosts) > 1,
        )

    def _call(self, call: Callable[[], T]) -> T | None:
        from opensearchpy import exceptions

        deadline, pause = time.monotonic() + self._patience, _FIRST_PAUSE
        while True:
            try:
                return call()
            except exceptions.NotFoundError:
                return None
            except exceptions.ConnectionError as error:
                advice = "Check the server and its URL, then try again"
                if isinstance(error, exceptions.SSLError):
                    advice = "Check https or http, and name a private authority with ?ca_certs=FILE"
                raise UnavailableError(
                    f"OpenSearch at {self._address} is unavailable: {error.error}. {advice}"
                ) from None
            except exceptions.SerializationError:
                raise self._failure(200, "a reply that is not JSON") from None
            except exceptions.TransportError as error:
                if error.status_code not in _BUSY or time.monotonic() > deadline:
                    said = (
                        error.info.get("error", error.error) if isinstance(error.info, dict) else error.error
                    )
                    raise self._failure(int(error.status_code), said) from None
            time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))

    def _failure(self, status: int, error: Any) -> PsiragError:
        if isinstance(error, dict):
            error = (error.get("root_cause") or [error])[0]
            error = f"{error.get('type')}: {error.get('reason')}"
        said = f"OpenSearch at {self._address} answered {status} ({str(error)[:300]})"
        if status in (404, 429) or status >= 500:
            return UnavailableError(f"{said}. Check its health and its URL, then try again")
        return PsiragError(
            f"{said}. Check the user and password in PSIRAG_OPENSEARCH, and `psirag docs stores`"
        )


class _Orjson:
    mimetype = "application/json"
    loads = staticmethod(orjson.loads)

    @staticmethod
    def dumps(value: Any) -> str:
        return value if isinstance(value, str) else orjson.dumps(value).decode()


def _signer(region: str) -> Any:
    from opensearchpy import Urllib3AWSV4SignerAuth

    with needs_extra("aws"):
        from botocore.session import Session
    if not (credentials := Session().get_credentials()):
        raise InputError("the OpenSearch URL has aws_region, but there are no AWS credentials to sign with")
    return Urllib3AWSV4SignerAuth(credentials, region)
