"""Blocking work off the event loop, with a bounded queue and a deadline."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from psirag_ops.errors import UnavailableError

T = TypeVar("T")


class Lane:
    """Threads for one kind of work, so that a slow kind cannot starve a quick one."""

    def __init__(self, name: str, *, threads: int, capacity: int, timeout: float) -> None:
        self.name = name
        self.pending = 0
        """Running or waiting. Work that outlives its deadline counts until its thread is free again."""
        self._capacity = capacity
        self._timeout = timeout
        self._threads = ThreadPoolExecutor(threads, f"serve-{name}")
        self._counting = threading.Lock()

    async def run(self, work: Callable[[], T]) -> T:
        """Raises `UnavailableError` when the lane is full or the deadline passes."""
        with self._counting:
            if self.pending >= self._capacity:
                raise UnavailableError(
                    f"the server is busy with {self.pending} {self.name}; try again shortly"
                )
            self.pending += 1
        future = self._threads.submit(work)
        future.add_done_callback(self._leave)
        try:
            async with asyncio.timeout(self._timeout):
                return await asyncio.wrap_future(future)  # cancelling this drops work that has not begun
        except TimeoutError:
            raise UnavailableError(
                f"no answer within {self._timeout:g} s: a store or the model is slow or down; try again"
            ) from None

    def _leave(self, _: Future[T]) -> None:
        with self._counting:
            self.pending -= 1

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
