"""Gives each node to the language model as soon as its children have abstracts, whatever its layer."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from psirag_ops.abstract.fallbacks import Fallbacks
from psirag_ops.abstract.frontier import Frontier, Job
from psirag_ops.abstract.model import FaultyAbstractError, ModelWriter
from psirag_ops.abstract.writer import Abstract
from psirag_ops.errors import RefusedError
from psirag_ops.llm.errors import ReplyError
from psirag_ops.progress import Advance
from psirag_ops.work.cache import FLUSH_SECONDS

_Outcome = tuple[Job, Abstract | Exception]


@dataclass
class Schedule:
    frontier: Frontier
    writer: ModelWriter
    fallbacks: Fallbacks
    store: Callable[[Mapping[str, Abstract]], None]
    """Puts abstracts in the frontier's cache. It is called every few seconds, and last of all."""
    advance: Advance
    own: Container[int]
    """The nodes to write here; other tasks have the rest."""

    _backlog: deque[Job] = field(default_factory=deque)
    _running: int = 0
    _written: int = 0
    _outcomes: queue.SimpleQueue[_Outcome] = field(default_factory=queue.SimpleQueue)
    _unstored: dict[str, Abstract] = field(default_factory=dict)
    _finished: list[str] = field(default_factory=list)
    _stored_at: float = field(default_factory=time.monotonic)
    _failure: Exception | None = None

    def run(self, ready: list[int]) -> None:
        """However it ends, what was finished is stored. After a failure, calls in flight are waited for."""
        self._enqueue(ready)
        try:
            while self._running or (not self._failure and (self._backlog or self._finished)):
                while self._has_room():
                    self._start(self._backlog.popleft())
                if self._finished and not self._backlog and not self._failure:
                    self._store()
                    finished, self._finished = self._finished, []
                    self._enqueue(self.frontier.advance(finished))
                self._collect(wait=bool(self._running) and not self._has_room())
                if time.monotonic() - self._stored_at > FLUSH_SECONDS:
                    self._store()
        finally:
            self.writer.chat.stop()
            self._collect(wait=False)
            self._store()
        if self._failure:
            raise self._failure

    def _has_room(self) -> bool:
        return bool(self._backlog) and self._running < self.writer.slots and not self._failure

    def _enqueue(self, nodes: list[int]) -> None:
        if mine := [node for node in nodes if node in self.own]:
            self._backlog.extend(self.frontier.jobs(mine))

    def _start(self, job: Job) -> None:
        self._running += 1
        # Not a pool, whose threads the interpreter waits for: Ctrl-C must not wait for a call that hangs.
        threading.Thread(target=self._write, args=(job,), daemon=True).start()

    def _write(self, job: Job) -> None:
        try:
            self._outcomes.put((job, self.writer.write(job.children())))
        except Exception as error:
            self._outcomes.put((job, error))

    def _collect(self, *, wait: bool) -> None:
        with suppress(queue.Empty):
            self._take(*self._outcomes.get(wait, FLUSH_SECONDS / 4))
            while True:
                self._take(*self._outcomes.get_nowait())

    def _take(self, job: Job, outcome: Abstract | Exception) -> None:
        self._running -= 1
        if isinstance(outcome, FaultyAbstractError):
            outcome = self.fallbacks.reject(job, str(outcome))
        try:
            if isinstance(outcome, Abstract):
                self._unstored[job.key], self._written = outcome, self._written + 1
                self.fallbacks.check_share(self._written)
            elif isinstance(outcome, ReplyError):
                self.fallbacks.add(job, str(outcome))
            else:
                return self._fail(outcome)
        except RefusedError as error:
            return self._fail(error)
        self._finished.append(job.key)
        return self.advance(1)

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self.writer.chat.stop()

    def _store(self) -> None:
        self.store(self._unstored)
        self._unstored, self._stored_at = {}, time.monotonic()
