"""An engine schedules stage functions, and knows nothing of what they do."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

import pyarrow as pa

from psirag_ops.arrays import Floats

Task = TypeVar("Task")


class Rows(Protocol):
    """A matrix that any task can read, a run of rows at a time."""

    def __getitem__(self, rows: slice, /) -> Floats: ...


class Engine(Protocol):
    @property
    def workers(self) -> int:
        """How many tasks run at once."""

    @property
    def gpus(self) -> int:
        """How many tasks have a CUDA device at once. Where any has, tasks should be few and large."""

    def for_work(self, seconds: float) -> "Engine":
        """The engine for about so many seconds of one core: this one, unless its start costs more."""

    def share(self, matrix: Floats) -> Rows: ...

    def map(
        self, stage: Callable[[Task], pa.Table], tasks: Sequence[Task], *, holds_gil: bool = False
    ) -> Iterator[pa.Table]:
        """Each task's result, in the tasks' order, as they finish.

        `stage` and the tasks must pickle, and may run twice. Text stays in the work folder: tasks name
        keys and paths, and results hold keys and numbers. `holds_gil` says that threads would not help.
        """
