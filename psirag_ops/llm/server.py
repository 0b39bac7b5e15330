"""Gets one request to a model server and its reply back, through outages and the loss of endpoints."""

import math
import random
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

import httpx2
import orjson
from pydantic import ValidationError

from psirag_ops.errors import InputError, PsiragError, UnavailableError
from psirag_ops.llm.endpoints import Endpoint, Endpoints
from psirag_ops.llm.errors import RejectedError
from psirag_ops.llm.meter import Meter
from psirag_ops.llm.wire import Failure, Fault, Models, ServedModel
from psirag_ops.settings.llm import ServerSettings

_CONNECT_SECONDS = 5.0
_FIRST_CONTACT_SECONDS = 3.0  # an address that has never answered is more likely wrong than restarting
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 8.0
_THROTTLED_PATIENCE = 10  # times `patience`: a server that limits calls is up, and limits go by the minute
_RELIST_SECONDS = 1.0
_MAX_REPLY_BYTES = 16 << 20


class Spending(Protocol):
    @property
    def tokens(self) -> tuple[int, int]:
        """Of the prompt and of the reply."""


Answer = TypeVar("Answer", bound=Spending)
Parse = Callable[[bytes, bytes], Answer | Failure]
"""Takes the body of a reply, and that of its request. It may raise ValueError."""


class Server:
    """All the endpoints of `settings`, as one. Thread-safe."""

    def __init__(self, settings: ServerSettings, model: str, meter: Meter) -> None:
        self._flag = f"--{settings.section}"
        if not settings.url:
            raise InputError(
                f"no model server is set; give {self._flag}-url, such as http://localhost:8000/v1"
            )
        self._settings = settings
        self._model = model
        self._meter = meter
        self._endpoints = Endpoints(settings.urls, settings.concurrency)
        self._key = settings.api_key.get_secret_value() if settings.api_key else ""
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=2),
        )
        self._stopped = threading.Event()
        self._reached = False
        self._listing = threading.Lock()
        self._list_again = -math.inf
        self._models: dict[Endpoint, list[ServedModel]] = {}

    def served(self) -> list[ServedModel]:
        """What each endpoint that lists the model says about it."""
        return [model for models in self._list().values() for model in models if self._is_ours(model)]

    def context_length(self) -> int | None:
        """The least that an endpoint reports for the model."""
        return min(filter(None, [model.context_length for model in self.served()]), default=None)

    def send(
        self, path: str, body: Mapping[str, Any], parse: Parse[Answer], most_tokens: int = 0
    ) -> Answer | Failure:
        """A failure is this request's own; those of the servers are retried, and in the end raised."""
        content = orjson.dumps({"model": self._model, **body})
        tried, rounds = dict[Endpoint, Failure](), 0
        while True:
            with self._endpoints.slot(tried) as endpoint:
                result = (
                    self._wrong_model(endpoint)
                    or self._wait_as_asked(endpoint)
                    or self._post(endpoint, path, content, parse, most_tokens)
                )
                if not isinstance(result, Failure):
                    self._endpoints.answered(endpoint)
                    return result
                if result.fault in (Fault.TOO_LONG, Fault.OUT_OF_TOKENS):
                    return result
                self._endpoints.failed(endpoint)
            tried[endpoint] = result
            if len(tried) == len(self._endpoints.all):
                if own := [failure for failure in tried.values() if failure.fault is Fault.REQUEST]:
                    return own[0]
                self._give_up_or_wait(tried, rounds)
                tried, rounds = {}, rounds + 1

    def pause(self, rounds: int, at_least: float = 0.0) -> None:
        backoff = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(rounds, 16)) * random.uniform(0.5, 1)
        self._stopped.wait(max(backoff, at_least))

    def stop(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        self.stop()
        self._http.close()

    def _give_up_or_wait(self, tried: Mapping[Endpoint, Failure], rounds: int) -> None:
        said = "; ".join(f"{endpoint.url}: {failure.message}" for endpoint, failure in tried.items())
        if all(failure.fault is Fault.REJECTED for failure in tried.values()):
            names = sorted({model.id for models in self._list().values() for model in models})
            self._list_again = min(self._list_again, time.monotonic() + _RELIST_SECONDS)
            offered = f" It offers {', '.join(names[:8])}." if names else ""
            raise RejectedError(
                f"the model server refuses calls to {self._model} ({said}).{offered} Check {self._flag}-url "
                f"(it ends in /v1), {self._flag}-model and {self._settings.key_variable()}"
            )
        if waits := [failure.retry_after for failure in tried.values() if failure.fault is Fault.THROTTLED]:
            if self._endpoints.outage() + min(waits) >= _THROTTLED_PATIENCE * self._settings.patience:
                asked = f" and asks for a wait of {min(waits):,.0f} s" if min(waits) else ""
                raise UnavailableError(
                    f"the model server keeps limiting calls{asked} ({said}). Try again later, or raise "
                    f"{self._settings.section}.patience"
                )
            self.pause(rounds, min(waits) if len(waits) == len(tried) else 0.0)
            return
        patience = min(self._settings.patience, math.inf if self._reached else _FIRST_CONTACT_SECONDS)
        if (left := patience - self._endpoints.outage()) <= 0:
            raise UnavailableError(
                f"the model server is unavailable ({said}). Check it and {self._flag}-url, then try again"
            )
        self.pause(rounds if left > _LONGEST_WAIT else min(rounds, 3))

    def _wait_as_asked(self, endpoint: Endpoint) -> Failure | None:
        """`Retry-After` holds for every call, not only for the one that got it."""
        wait = endpoint.closed_until - time.monotonic()
        if wait > 0 and (
            len(self._endpoints.all) > 1 or wait > _THROTTLED_PATIENCE * self._settings.patience
        ):
            return Failure(Fault.THROTTLED, "it has asked for a wait", wait)
        self._stopped.wait(max(wait, 0))
        return None

    def _post(
        self, endpoint: Endpoint, path: str, content: bytes, parse: Parse[Answer], most_tokens: int
    ) -> Answer | Failure:
        self._meter.reserve(most_tokens)
        spent: tuple[int, int] | None = (0, 0)
        served, sent = endpoint.served, time.monotonic()
        try:
            if self._stopped.is_set():
                raise PsiragError("the call was cancelled")
            body = self._fetch("POST", f"{endpoint.url}/{path}", self._settings.timeout, content)
            answer = body if isinstance(body, Failure) else parse(body, content)
            if not isinstance(answer, Failure):
                spent = answer.tokens
            elif answer.fault is Fault.THROTTLED:
                self._endpoints.throttled(endpoint, sent, answer.retry_after)
            elif answer.fault is Fault.OUT_OF_TOKENS:
                spent = None
            return answer
        except ValueError:
            return Failure(Fault.REQUEST, f"the reply is not that of an OpenAI-style /{path}")
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            return Failure(Fault.OUTAGE, f"cannot connect: {error}")
        except httpx2.TimeoutException:
            spent = None
            self._endpoints.timed_out(endpoint, served)
            limit = f"{self._settings.section}.timeout, {self._settings.timeout:g} s"
            return Failure(Fault.OUTAGE, f"no reply within {limit}")
        except httpx2.RequestError as error:
            spent = None
            return Failure(Fault.OUTAGE, f"the connection broke: {error}")
        finally:
            self._meter.settle(most_tokens, spent)

    def _fetch(self, method: str, url: str, seconds: float, content: bytes | None = None) -> bytes | Failure:
        deadline, body = time.monotonic() + seconds, bytearray()
        timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        headers = {"Content-Type": "application/json"}
        with self._http.stream(method, url, content=content, headers=headers, timeout=timeout) as response:
            self._reached = True
            for part in response.iter_bytes():  # the client's own timeout starts again with every byte
                body += part
                if time.monotonic() > deadline or len(body) > _MAX_REPLY_BYTES:
                    raise httpx2.ReadTimeout("the reply does not end")
        if response.is_success:
            return bytes(body)
        text = body.decode(errors="replace")
        text = text.replace(self._key, "***") if self._key else text
        return Failure.of(response.status_code, text, response.headers)

    def _list(self) -> Mapping[Endpoint, list[ServedModel]]:
        """What each endpoint offers. It is asked again only if none was up, or all have refused."""
        with self._listing:
            if time.monotonic() > self._list_again:
                with ThreadPoolExecutor(len(self._endpoints.all)) as pool:
                    listed = zip(self._endpoints.all, pool.map(self._ask, self._endpoints.all), strict=True)
                    self._models = {endpoint: models for endpoint, models in listed if models is not None}
                self._list_again = math.inf if self._models else time.monotonic() + _RELIST_SECONDS
            return self._models

    def _ask(self, endpoint: Endpoint) -> list[ServedModel] | None:
        try:
            answer = self._fetch(
                "GET", f"{endpoint.url}/models", min(self._settings.timeout, _CONNECT_SECONDS)
            )
            if isinstance(answer, bytes):
                return Models.model_validate_json(answer).data
            return None if answer.fault in (Fault.OUTAGE, Fault.THROTTLED) else []
        except ValidationError:
            return []
        except httpx2.RequestError:
            self._endpoints.failed(endpoint)
            return None

    def _wrong_model(self, endpoint: Endpoint) -> Failure | None:
        """llama-server answers with whichever model it has, whose results would be cached as another's."""
        models = self._list().get(endpoint, [])
        if any(model.on_llama_server for model in models) and not any(map(self._is_ours, models)):
            return Failure(Fault.REJECTED, "it has another model loaded")
        return None

    def _is_ours(self, model: ServedModel) -> bool:
        return model.id == self._model or (model.on_llama_server and model.goes_by(self._model))
