"""The part of the Spark engine that runs in the executors' Python workers."""

import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark import SparkFiles, TaskContext, cloudpickle

from psirag_ops.arrays import Floats
from psirag_ops.embed.devices import assign_gpu
from psirag_ops.engine.protocol import Task
from psirag_ops.errors import PsiragError

# A stage's table travels as Arrow IPC bytes: Spark wants a schema beforehand, and lacks some Arrow types.
OUTCOME = "result binary, error binary"
_OUTCOME = pa.schema([("result", pa.binary()), ("error", pa.binary())])
# Spark itself sets OMP_NUM_THREADS, which holds BLAS, torch and Arrow to the task's cores.
_THREAD_LIMITS = ("NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "LOKY_MAX_CPU_COUNT")
_dumps: Callable[[object], bytes] = cloudpickle.dumps


@dataclass(frozen=True)
class SharedRows:
    """A matrix that the driver added to the application's files."""

    name: str

    def __getitem__(self, rows: slice, /) -> Floats:
        # Copy-on-write, so that callers get writable rows, as they do from the local engine.
        return np.asarray(np.load(SparkFiles.get(self.name), mmap_mode="c")[rows])


@dataclass(frozen=True)
class SparkJob:
    """A stage and some of its tasks. They stay pickled until the threads that they import are limited."""

    stage: bytes
    tasks: tuple[bytes, ...]

    @classmethod
    def of(cls, stage: Callable[[Task], pa.Table], tasks: Sequence[Task]) -> Self:
        return cls(_dumps(stage), tuple(map(_dumps, tasks)))

    def run(self, numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """One OUTCOME row for each task number."""
        if task := TaskContext.get():
            for variable in _THREAD_LIMITS:
                os.environ.setdefault(variable, str(task.cpus()))
            if (given := task.resources().get("gpu")) and given.addresses:
                assign_gpu(given.addresses[0])
        modules = len(sys.modules)
        for batch in numbers:
            for number in batch["id"].to_pylist():
                yield pa.RecordBatch.from_pylist([self._outcome(number)], _OUTCOME)
        if len(sys.modules) > modules:
            # Spark collects garbage after every task, which would walk all of torch each time.
            gc.freeze()

    def _outcome(self, number: int) -> dict[str, bytes]:
        try:
            table = cloudpickle.loads(self.stage)(cloudpickle.loads(self.tasks[number]))
        except (PsiragError, OSError) as error:  # Spark would retry it, then wrap it in a Java trace
            return {"error": _dumps(error)}
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        return {"result": sink.getvalue().to_pybytes()}


def unpack(outcomes: pa.Table) -> Iterator[pa.Table]:
    """On the driver: the tables that a job's tasks returned, up to the first that raised."""
    for result, error in zip(outcomes["result"], outcomes["error"], strict=True):
        if error.is_valid:
            raise cloudpickle.loads(error.as_py())
        yield pa.ipc.open_stream(result.as_py()).read_all()
