"""What the routes share: the index, who may read it, and the threads that do."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from psirag_ops.errors import PsiragError
from psirag_ops.index import Index
from psirag_ops.serve.access import Access, narrowed
from psirag_ops.serve.bodies import Scoped
from psirag_ops.serve.lanes import Lane
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.embedded import EmbeddedStore
from psirag_ops.store.protocol import View

T = TypeVar("T")

# Ranking is Python, so more threads only fight for the interpreter, unless they wait for another server.
_LOCAL_THREADS, _WAITING_THREADS = 3, 8
_PROBE_SECONDS = 3


class Service:
    def __init__(self, index: Index, groups: Iterable[str]) -> None:
        self.index = index
        self.settings = limits = index.settings.serve
        self.access = Access.of(limits, groups)
        local = isinstance(index.store, EmbeddedStore) and not index.settings.embed.url
        with suppress(PsiragError):  # nothing may be published yet
            local = local and not index.status().manifest.encoder.url
        threads = _LOCAL_THREADS if local else _WAITING_THREADS
        self.reads = Lane("reads", threads=threads, capacity=limits.max_pending, timeout=limits.timeout)
        self.batches = Lane("batches", threads=2, capacity=32, timeout=limits.long_timeout)
        self.asks = Lane(
            "questions", threads=limits.max_asks, capacity=limits.max_asks, timeout=limits.long_timeout
        )
        self.probes = Lane("probes", threads=2, capacity=32, timeout=min(limits.timeout, _PROBE_SECONDS))
        self.lanes = (self.reads, self.batches, self.asks, self.probes)

    def probe(self) -> int:
        """The live version, after a search that needs the encoder and every store."""
        return self.index.search("health check", 1, mode="hybrid").version

    def warm_up(self) -> None:
        """Load the models and open the version, so that the first caller does not wait for that."""
        self.probe()
        self.index.search("Who wrote the first report?")


@dataclass(frozen=True)
class Caller:
    service: Service
    groups: frozenset[str]

    async def read(self, lane: Lane, scoped: Scoped, work: Callable[[View, SearchSettings], T]) -> T:
        """Run `work` on one version, as this caller sees it. Routes have no other way to the corpus."""
        index = self.service.index
        groups = narrowed(self.groups, scoped.groups)

        def in_scope() -> T:
            with index.view(groups, scoped.where) as view:
                return work(view, index.settings.search.changed(mode=scoped.mode))

        return await lane.run(in_scope)


async def _caller(request: Request) -> Caller:
    return Caller(request.app.state.service, request.state.groups)


CurrentCaller = Annotated[Caller, Depends(_caller)]
