"""Progress bars on standard error, and the time that each stage took."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

Advance = Callable[[int], None]


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self.seconds: dict[str, float] = {}
        self._console = Console(stderr=True, quiet=quiet)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - began

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Advance]:
        """A bar with the time left; where standard error is a log, a line every ten seconds."""
        bars = progress.Progress(
            progress.TextColumn("{task.description:<10}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            disable=not (total and self._console.is_terminal),
        )
        task = bars.add_task(label, total=total)
        began = logged = time.monotonic()

        def advance(steps: int) -> None:
            nonlocal logged
            bars.advance(task, steps)
            done, now = int(bars.tasks[0].completed), time.monotonic()
            if bars.disable and done and now - logged > 10:
                logged = now
                left = (now - began) * (total - done) / done
                self._console.print(f"{label}: {done:,} of {total:,}, about {left:,.0f} s left")

        if bars.disable:
            yield advance
        else:
            with bars:
                yield advance
