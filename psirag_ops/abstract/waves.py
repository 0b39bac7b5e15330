"""Writes extracts on all of this machine's cores, a wave of ready nodes at a time."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from itertools import islice

import pyarrow as pa

from psirag_ops.abstract.entries import to_entries
from psirag_ops.abstract.extractive import ExtractiveWriter
from psirag_ops.abstract.frontier import Frontier
from psirag_ops.abstract.writer import Cap, Child
from psirag_ops.engine.local import LocalEngine

_TASK_NODES = 250
_ROUND_NODES = 2000  # for each worker: a few seconds of work
_WORTH_SHARING = 2000  # for fewer nodes, worker processes take longer to start than they save


def write_extracts(
    frontier: Frontier, ready: list[int], cap: Callable[[], Cap], own: Container[int]
) -> Iterator[pa.Table]:
    """ENTRIES for the `own` nodes from `ready` up. Each table must be cached or set aside before the next.

    Every worker calls `cap` for itself, because a tokenizer is slow to send.
    """
    engine, write = LocalEngine(), partial(_write, cap)
    while ready := [node for node in ready if node in own]:
        jobs = ((job.key, job.children()) for job in frontier.jobs(ready))
        run = partial(engine.map, holds_gil=True) if len(ready) > _WORTH_SHARING else map
        while some := list(islice(jobs, _ROUND_NODES * engine.workers)):
            tasks = [some[start : start + _TASK_NODES] for start in range(0, len(some), _TASK_NODES)]
            yield pa.concat_tables(run(write, tasks))
        ready = frontier.advance([frontier.keys[node] for node in ready])


def _write(cap: Callable[[], Cap], jobs: Sequence[tuple[str, list[Child]]]) -> pa.Table:
    writer = ExtractiveWriter(cap())
    return to_entries({key: writer.write(children) for key, children in jobs})
