"""Writes extracts on all of this machine's cores, a wave of ready nodes at a time."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from psirag_ops.abstract.entries import to_entries
from psirag_ops.abstract.extractive import ExtractiveWriter
from psirag_ops.abstract.frontier import Frontier
from psirag_ops.abstract.writer import Cap, Child
from psirag_ops.engine.local import LocalEngine

T = TypeVar("T")

_TASK_NODES = 250
_READ_NODES = 30_000  # whose children's text is in memory together
_ROUND_NODES = 2000  # for each worker: a few seconds of work
_WORTH_SHARING = 2500  # for fewer nodes, worker processes take longer to start than they save


def write_extracts(
    frontier: Frontier, ready: list[int], cap: Callable[[], Cap], own: Container[int]
) -> Iterator[pa.Table]:
    """ENTRIES for the `own` nodes from `ready` up. Each table must be cached or set aside before the next.

    Every worker calls `cap` for itself, because a tokenizer is slow to send.
    """
    engine, write = LocalEngine(), partial(_write, cap)
    shared = sum(node in own for node in frontier.unwritten()) > _WORTH_SHARING
    round_nodes = _ROUND_NODES * engine.workers
    while ready := [node for node in ready if node in own]:
        size = min(_TASK_NODES, len(ready) // (4 * engine.workers) + 1) if shared else _TASK_NODES
        parts = map(frontier.jobs, _batched(iter(ready), _READ_NODES))
        jobs = ((job.key, job.children()) for part in parts for job in part)
        tasks = _batched(jobs, size)
        results = engine.stream(write, tasks) if shared else map(write, tasks)
        for some in _batched(results, round_nodes // size):
            yield pa.concat_tables(some)
        ready = frontier.advance([frontier.keys[node] for node in ready])


def _batched(items: Iterator[T], size: int) -> Iterator[list[T]]:
    return iter(lambda: list(islice(items, size)), [])


def _write(cap: Callable[[], Cap], jobs: Sequence[tuple[str, list[Child]]]) -> pa.Table:
    writer = ExtractiveWriter(cap())
    return to_entries({key: writer.write(children) for key, children in jobs})
