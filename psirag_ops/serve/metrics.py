"""Prometheus metrics. Labels come from the routes and lanes, never from a request, so they are few."""

import math
import time
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from psirag_ops.serve.lanes import Lane
from psirag_ops.store.manifest import Status

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self, lanes: Iterable[Lane]) -> None:
        self._registry = own = CollectorRegistry()
        self._lanes = tuple(lanes)
        ProcessCollector(registry=own)
        self.requests = Counter("psirag_requests", "Requests answered.", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "psirag_request_seconds", "Time to the last byte.", ["route"], buckets=_BUCKETS, registry=own
        )
        self._pending = Gauge("psirag_pending", "Requests running or waiting.", ["lane"], registry=own)
        self._version = Gauge("psirag_live_version", "NaN while the store is down.", registry=own)
        self._refreshed = Gauge(
            "psirag_refreshed_timestamp_seconds", "When the last good refresh ended.", registry=own
        )

    def render(self, status: Status | None) -> bytes:
        for lane in self._lanes:
            self._pending.labels(lane.name).set(lane.pending)
        self._version.set(status.live if status else math.nan)
        self._refreshed.set(status.refreshed.timestamp() if status else math.nan)
        return generate_latest(self._registry)


class Measured:
    """ASGI middleware that counts and times every request."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        status, start = 500, time.perf_counter()

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, watch)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
