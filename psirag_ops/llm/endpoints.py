"""Spreads calls over the servers that answer, and gives none more than it can serve in time."""

import math
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

_REST_SECONDS = 5.0


@dataclass(eq=False)
class Endpoint:
    url: str
    window: float
    """How many calls it may have at once."""
    calls: int = 0
    served: int = 0
    resting_until: float = -math.inf
    """After a failure it gets calls only if every other endpoint has failed too."""
    closed_until: float = -math.inf
    """It has asked to get no calls before this time."""
    narrowed: float = -math.inf
    """When a rate limit last halved its window."""


class Endpoints:
    """Thread-safe."""

    def __init__(self, urls: Sequence[str], concurrency: int) -> None:
        self.all = [Endpoint(url, concurrency) for url in urls]
        self._concurrency = concurrency
        self._changed = threading.Condition()
        self._failing_since: float | None = None

    @contextmanager
    def slot(self, tried: Collection[Endpoint]) -> Iterator[Endpoint]:
        """Waits for room at the least busy endpoint; if there is a choice, one that is not in `tried`."""
        with self._changed:
            while not (endpoint := self._free(tried)):
                self._changed.wait(_REST_SECONDS)
            endpoint.calls += 1
        try:
            yield endpoint
        finally:
            with self._changed:
                endpoint.calls -= 1
                self._changed.notify_all()

    def answered(self, endpoint: Endpoint) -> None:
        with self._changed:
            self._failing_since, endpoint.resting_until = None, -math.inf
            endpoint.served += 1
            endpoint.window = min(self._concurrency, endpoint.window + 1 / endpoint.window)

    def failed(self, endpoint: Endpoint) -> None:
        with self._changed:
            endpoint.resting_until = time.monotonic() + _REST_SECONDS

    def timed_out(self, endpoint: Endpoint, served_before: int) -> None:
        """A slow server queues calls until they all time out. It can take what it served meanwhile."""
        with self._changed:
            endpoint.window = max(1, min(endpoint.window, (endpoint.served - served_before) / 2))

    def throttled(self, endpoint: Endpoint, sent: float, seconds: float) -> None:
        """A call met a rate limit. Calls that were in flight together halve the window only once."""
        with self._changed:
            now = time.monotonic()
            endpoint.closed_until = max(endpoint.closed_until, now + seconds)
            if sent > endpoint.narrowed:
                endpoint.window, endpoint.narrowed = max(1, min(endpoint.window, endpoint.calls) / 2), now

    def outage(self) -> float:
        """Notes that a call found no server, and returns for how many seconds none has."""
        with self._changed:
            if self._failing_since is None:
                self._failing_since = time.monotonic()
            return time.monotonic() - self._failing_since

    def _free(self, tried: Collection[Endpoint]) -> Endpoint | None:
        now = time.monotonic()
        untried = [endpoint for endpoint in self.all if endpoint not in tried] or self.all
        rested = [each for each in untried if max(each.resting_until, each.closed_until) <= now] or untried
        free = [endpoint for endpoint in rested if endpoint.calls + 1 <= endpoint.window]
        return min(free, key=lambda endpoint: (endpoint.calls, endpoint.served), default=None)
