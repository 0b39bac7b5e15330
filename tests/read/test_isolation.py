"""A parser that hangs, crashes or fills the memory costs only its own file."""

import ctypes
import os
import re
import signal
import time

import pytest

from psirag_ops.errors import PsiragError
from psirag_ops.read.isolation import Limits, Stopped, report_progress, run_isolated


def misbehave(job):
    yield "begun"
    if job == "spin":
        re.match(r"(a+)+b", "a" * 80)  # native code that never gives up the GIL
    elif job == "sleep":
        time.sleep(60)
    elif job == "crash":
        ctypes.string_at(0)
    elif job == "grow":
        held = [b"x" * 2**20 for _ in range(600)]
        time.sleep(len(held))
    elif job == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    elif job == "pages":
        for _ in range(8):
            start = time.process_time()
            while time.process_time() - start < 0.1:
                pass
            report_progress()
    elif job == "bug":
        raise ImportError("no such library")
    print("noise from a library")
    yield os.getpid()


def results(*jobs, seconds=30):
    found = {job: [] for job in jobs}
    for job, result in run_isolated(misbehave, jobs, Limits(seconds, 400)):
        found[job].append(result)
    return found


@pytest.mark.parametrize(
    ("job", "seconds", "reason", "repeatable"),
    [
        ("spin", 0.5, "max_parse_seconds", True),
        ("sleep", 0.2, "max_parse_seconds", False),
        ("crash", 30, "SIGSEGV", True),
        ("grow", 30, "max_memory_mb", True),
        ("killed", 30, "process ended", False),
    ],
)
def test_a_job_that_does_not_finish_spoils_no_other(job, seconds, reason, repeatable):
    found = results("before", job, "after", seconds=seconds)
    begun, stopped, end = found[job]
    assert (begun, type(stopped), stopped.repeatable, end) == ("begun", Stopped, repeatable, None)
    assert reason in stopped.reason
    assert [type(found[other][1]) for other in ("before", "after")] == [int, int]


def test_a_long_file_that_makes_progress_is_not_stopped():
    assert isinstance(results("pages", seconds=0.5)["pages"][1], int)


def test_one_process_serves_many_calls():
    assert results("a")["a"][1] == results("b")["b"][1] != os.getpid()


def test_a_broken_installation_is_not_blamed_on_the_file():
    with pytest.raises(PsiragError, match="no such library"):
        results("bug")


def test_a_file_over_a_limit_is_reported_and_keeps_its_last_text(files):
    files.write("good.txt", "Fine.")
    files.write("page.html", "<p>Old text")
    files.scan()
    files.write("page.html", "<p>a" * 3_000_000)
    found = files.scan(max_memory_mb=256)
    assert found.column("text") == {"good.txt": "Fine.", "page.html": "Old text"}
    assert "read.max_memory_mb" in found.skipped["page.html"]
