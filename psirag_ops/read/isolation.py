"""Runs parsers in a child process, so that one that hangs, crashes or fills the memory costs only its file.

The child is started once and reused. It is a plain subprocess, because a fork is unsafe beside Arrow's
threads and `multiprocessing` would run the user's main script again. Its own timers end it, also in native
code and after its parent has died. The parent watches its memory.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple, TypeVar

from psirag_ops.errors import PsiragError

Job = TypeVar("Job")
Result = TypeVar("Result")

_WATCH_SECONDS = 0.05
_WAITING = 5  # a child that uses no processor time is ended after this many times the limit
_REUSED_SHARE = 0.25  # of the memory limit; a child that keeps more after its jobs is replaced
_CRASHES = {signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP}

_idle: list["_Child"] = []
_time_limit = _restarted = 0.0  # set only in the child


class Limits(NamedTuple):
    seconds: float
    """Of processor time between two results, or two calls of `report_progress`."""
    memory_mb: float


class Stopped(NamedTuple):
    """Why a job did not finish."""

    reason: str
    repeatable: bool
    """Whether the job itself is to blame, so that it would end the same way again."""


def run_isolated(
    work: Callable[[Job], Iterable[Result]], jobs: Sequence[Job], limits: Limits
) -> Generator[tuple[Job, Result | Stopped | None], None, None]:
    """For each job in order: what `work` yields, then `Stopped` if it did not finish, then None.

    Raises PsiragError if `work` raises anything but MemoryError.
    """
    done = 0
    while done < len(jobs):
        with _lend(limits) as child:
            child.send((work, jobs[done:], limits.seconds))
            while done < len(jobs):
                result = child.receive(limits)
                yield jobs[done], result
                if isinstance(result, Stopped):
                    yield jobs[done], None
                    done += 1
                    break
                done += result is None


def report_progress() -> None:
    """For a parser to call after each page of a long file. It starts the time limit anew."""
    global _restarted
    if _time_limit and (now := time.monotonic()) - _restarted > _time_limit / 100:  # saves system calls
        _restarted = now
        _set_timers(_time_limit)


class _Child:
    def __init__(self) -> None:
        import psutil

        path = os.pathsep.join(entry for entry in sys.path if isinstance(entry, str))
        self.process = psutil.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent, which then ends the child
        )
        self.over_memory = False
        if not self.process.stdout.read(1):
            self.close()
            raise PsiragError(f"the parser's process did not start; check that {sys.executable} can be run")

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # `receive` will tell why
            _send(self.process.stdin, message)

    def receive(self, limits: Limits) -> Any:
        try:
            message = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            return self._stopped(-self.process.wait(), limits)
        if isinstance(message, PsiragError):
            raise message
        return message

    def memory_mb(self) -> float:
        import psutil

        try:
            return float(self.process.memory_info().rss / (1 << 20))
        except psutil.Error:
            return 0.0

    def has_room(self, limits: Limits) -> bool:
        return self.memory_mb() < _REUSED_SHARE * limits.memory_mb

    def watch(self, limit_mb: float, finished: threading.Event) -> None:
        while not finished.wait(_WATCH_SECONDS):
            if self.memory_mb() > limit_mb:
                self.over_memory = True
                self.process.kill()
                return

    def close(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
        with suppress(BrokenPipeError), self.process:  # closes the pipes, and waits
            pass

    def _stopped(self, number: int, limits: Limits) -> Stopped:
        if self.over_memory:
            return Stopped(f"needs over {limits.memory_mb:g} MB to parse; raise read.max_memory_mb", True)
        if number in (signal.SIGPROF, signal.SIGALRM):
            reason = f"kept its parser busy for over {limits.seconds:g} s; raise read.max_parse_seconds"
            return Stopped(reason, number == signal.SIGPROF)
        if number in _CRASHES:
            return Stopped(f"crashed its parser ({signal.Signals(number).name}); save it again", True)
        return Stopped("was being parsed when the parser's process ended, perhaps for lack of memory", False)


@contextmanager
def _lend(limits: Limits) -> Iterator[_Child]:
    child, finished, reusable = _take(limits), threading.Event(), False
    watcher = threading.Thread(target=child.watch, args=(limits.memory_mb, finished), daemon=True)
    watcher.start()
    try:
        yield child
        reusable = child.has_room(limits)
    finally:
        finished.set()
        watcher.join()
        if reusable and not child.over_memory and child.process.poll() is None:
            _idle.append(child)
        else:
            child.close()


def _take(limits: Limits) -> _Child:
    with suppress(IndexError):
        while (child := _idle.pop()).process.poll() is not None or not child.has_room(limits):
            child.close()
        return child
    return _Child()


@atexit.register
def close_idle() -> None:
    while _idle:
        _idle.pop().close()


os.register_at_fork(after_in_child=_idle.clear)


def serve() -> None:
    """The child's main loop. It ends when the parent closes the pipe."""
    global _time_limit
    results = os.fdopen(os.dup(1), "wb")
    for descriptor in (1, 2):  # libraries print warnings, which may quote a file's text
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    for timer in (signal.SIGPROF, signal.SIGALRM):  # the parent may have ignored them
        signal.signal(timer, signal.SIG_DFL)
    results.write(b".")
    results.flush()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            work, jobs, _time_limit = pickle.load(sys.stdin.buffer)
            _set_timers(_time_limit)
            for job in jobs:
                for result in work(job):
                    _send(results, result)
                    report_progress()
                _send(results, None)
                report_progress()
            _set_timers(0)
        except MemoryError:
            os._exit(1)
        except Exception as error:
            _send(results, PsiragError(f"a parser failed with {type(error).__name__}: {error}"))
            return


def _set_timers(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, seconds * _WAITING)


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
