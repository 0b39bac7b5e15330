"""Time and peak resident memory of work in other processes. It reads /proc, so it needs Linux."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil

PSIRAG = [sys.executable, "-m", "psirag_ops"]


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    result: Any = None


class Watch(threading.Thread):
    """The most that a process and all beneath it held at once, mapped files included."""

    def __init__(self, process: psutil.Process, *, itself: bool = True) -> None:
        super().__init__(daemon=True)
        self.gigabytes = 0.0
        self._process, self._own, self._done = process, [process] * itself, threading.Event()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self.join()

    def run(self) -> None:
        began = time.monotonic()
        while True:
            with suppress(psutil.Error, OSError, IndexError):  # one of them has just ended
                held = sum(each.memory_info().rss for each in self._own + self._process.children(True))
                self.gigabytes = max(self.gigabytes, held / 1e9, *map(_high_water, self._own))
            if self._done.wait(min(0.25, 0.02 + (time.monotonic() - began) / 50)):
                return


def _high_water(process: psutil.Process) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024 / 1e9


def checkout(path: Path | None) -> dict[str, str]:
    """The variables that make a command run the code of another checkout."""
    return {"PYTHONPATH": str(path), "PYTHONSAFEPATH": "1"} if path else {}


def psirag(*words: object, **variables: str) -> Measured:
    """A cold `psirag` command. With `--json` the result is what it printed."""
    command, began = [*PSIRAG, *map(str, words)], time.perf_counter()
    output = subprocess.PIPE if "--json" in command else subprocess.DEVNULL
    with (
        psutil.Popen(command, stdout=output, stderr=subprocess.PIPE, env=os.environ | variables) as process,
        Watch(process) as watch,
    ):
        printed, complaint = process.communicate()
        seconds = time.perf_counter() - began
    if process.returncode:
        sys.exit(f"psirag {words[0]} failed:\n{complaint.decode()[-2000:]}")
    return Measured(seconds, watch.gigabytes, printed and json.loads(printed))


def apart(work: Callable[..., Any], *arguments: Any) -> Measured:
    """`work` in a new Python process, whose start is not timed."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(here, work, *arguments).result()


def here(work: Callable[..., Any], *arguments: Any) -> Measured:
    """`work` in this process. The memory is its peak so far."""
    with Watch(psutil.Process()) as watch:
        began = time.perf_counter()
        result = work(*arguments)
        seconds = time.perf_counter() - began
    return Measured(seconds, max(watch.gigabytes, _high_water(psutil.Process())), result)
