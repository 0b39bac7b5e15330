"""Runs stages on Spark's executors, through Arrow."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import Floats
from psirag_ops.engine.local import LocalEngine
from psirag_ops.engine.protocol import Engine, Rows, Task
from psirag_ops.errors import UnavailableError, needs_extra

with needs_extra("spark"):
    from py4j.protocol import Py4JError, Py4JJavaError
    from pyspark import SparkFiles
    from pyspark.errors import PySparkException, PythonException
    from pyspark.sql import SparkSession

    from psirag_ops.engine.spark_session import start_session
    from psirag_ops.engine.spark_worker import OUTCOME, SharedRows, SparkJob, unpack

_JOB_TASKS = 64  # one job's results meet in the driver's JVM, under spark.driver.maxResultSize
_AHEAD = 4  # tasks submitted for each slot, so that one slow task leaves no slot idle
_INLINE_BYTES = 1 << 20  # a matrix this small travels with the tasks


class SparkEngine:
    """Uses the given or active session and leaves it running; else starts one with `conf`, and stops it."""

    def __init__(
        self, session: SparkSession | None = None, *, conf: Mapping[str, str] | None = None, least: float = 0
    ) -> None:
        """Work of fewer than `least` seconds of one core stays on this machine."""
        self._least = least
        self._session = session or SparkSession.getActiveSession()
        self._owned = self._session is None
        self._conf = conf or {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._owned and self._session is not None:
            with suppress(Py4JError, ConnectionError):  # a JVM that died has been reported already
                self._session.stop()
            self._session = None

    @property
    def session(self) -> SparkSession:
        """Started at first use: a stage that finds everything cached needs no cluster."""
        if self._session is None:
            try:
                self._session = start_session(self._conf)
                if not str(self._session.sparkContext.master).startswith("local["):
                    # Stages size their tasks by `workers`, so wait until the cluster has given some.
                    self._session.range(1, numPartitions=1).collect()
            except (Py4JError, PySparkException) as error:
                raise UnavailableError(
                    f"Spark did not start: {_cause(error)}; check its master, and that Java 17 or later is "
                    "installed"
                ) from None
        return self._session

    @property
    def workers(self) -> int:
        """Asked each time, since executors come and go."""
        task_cores = float(self.session.conf.get("spark.task.cpus", "1") or 1)
        return max(1, int(self.session.sparkContext.defaultParallelism / task_cores))

    @property
    def gpus(self) -> int:
        conf = self.session.conf
        if not (share := float(conf.get("spark.task.resource.gpu.amount", "0") or 0)):
            return 0
        cores = int(conf.get("spark.executor.cores", "0") or 0)
        executors = max(1, self.session.sparkContext.defaultParallelism // cores) if cores else 1
        slots = executors * float(conf.get("spark.executor.resource.gpu.amount", "1") or 1) / share
        return max(1, min(self.workers, int(slots)))

    def for_work(self, seconds: float) -> Engine:
        return LocalEngine() if seconds < self._least else self

    def share(self, matrix: Floats) -> Rows:
        """Each executor fetches the matrix once, and its workers map that one file into memory."""
        if matrix.nbytes <= _INLINE_BYTES:
            return matrix
        context = self.session.sparkContext
        # Spark removes this folder however the driver ends, and need not copy what is already in it.
        path = Path(SparkFiles.getRootDirectory(), f"{uuid.uuid4().hex}.npy")
        np.save(path, matrix)
        context.addFile(path.as_uri())
        return SharedRows(path.name)

    def map(
        self, stage: Callable[[Task], pa.Table], tasks: Sequence[Task], *, holds_gil: bool = False
    ) -> Iterator[pa.Table]:
        """Spark returns a job's results all at once, so the tasks go as a moving window of small jobs."""
        if not tasks:
            return
        context, tag = self.session.sparkContext, uuid.uuid4().hex
        running: deque[Future[pa.Table]] = deque()
        start = 0
        # Threads are made on demand, so the window alone limits them.
        threads = ThreadPoolExecutor(len(tasks), "spark-job", context.addJobTag, (tag,))
        try:
            while running or start < len(tasks):
                workers = self.workers
                size = min(workers, _JOB_TASKS)
                while start < len(tasks) and len(running) * size < _AHEAD * workers:
                    running.append(threads.submit(self._run, SparkJob.of(stage, tasks[start : start + size])))
                    start += size
                yield from unpack(running[0].result())
                running.popleft()
        except (Py4JError, PySparkException, ConnectionError) as error:
            raise UnavailableError(
                f"a Spark job failed: {_cause(error)}; check the executors' memory and packages"
            ) from error
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            if running:
                with suppress(Py4JError, ConnectionError):
                    context.cancelJobsWithTag(tag)

    def _run(self, job: SparkJob) -> pa.Table:
        count = len(job.tasks)
        return self.session.range(count, numPartitions=count).mapInArrow(job.run, OUTCOME).toArrow()


def _cause(error: Exception) -> str:
    """One line, without the Java or Python trace around it."""
    if isinstance(error, Py4JJavaError):
        java = error.java_exception
        while java.getCause() is not None:
            java = java.getCause()
        return str(java.toString()).splitlines()[0]
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1 if isinstance(error, PythonException) else 0].strip().rstrip(".")
