"""Runs stages on this machine's cores."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import joblib
import pyarrow as pa
from joblib.externals.loky import get_reusable_executor
from joblib.parallel import LokyBackend

from psirag_ops.arrays import Floats
from psirag_ops.embed.devices import cuda_gpu
from psirag_ops.engine.protocol import Rows, Task

_IDLE_SECONDS = 30  # after which a worker process gives its memory back
_YOUNG_OBJECTS = 50_000
_cores = cache(joblib.cpu_count)


def stop_workers() -> None:
    """Give back their memory now. They start again when they are needed."""
    get_reusable_executor(reuse=True).shutdown()


class LocalEngine:
    def __init__(self) -> None:
        self.workers: int = _cores()

    @property
    def gpus(self) -> int:
        return 1 if cuda_gpu() else 0

    def for_work(self, seconds: float) -> "LocalEngine":
        return self

    def share(self, matrix: Floats) -> Rows:
        return matrix

    def map(
        self, stage: Callable[[Task], pa.Table], tasks: Sequence[Task], *, holds_gil: bool = False
    ) -> Iterator[pa.Table]:
        return map(stage, tasks) if len(tasks) < 2 else self.stream(stage, tasks, holds_gil=holds_gil)

    def stream(
        self, stage: Callable[[Task], pa.Table], tasks: Iterable[Task], *, holds_gil: bool = True
    ) -> Iterator[pa.Table]:
        """Like `map`, but each task is made only shortly before it runs, while the workers are busy."""
        # Tasks make many objects and few cycles, so looking for garbage as often as usual is wasted.
        processes = LokyBackend(
            idle_worker_timeout=_IDLE_SECONDS, initializer=gc.set_threshold, initargs=(_YOUNG_OBJECTS,)
        )
        backend = processes if holds_gil else "threading"
        parallel = joblib.Parallel(self.workers, backend=backend, return_as="generator", batch_size=1)
        results: Iterator[pa.Table] = parallel(joblib.delayed(stage)(task) for task in tasks)
        return results
