import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from psirag_ops import ConflictError, InputError
from psirag_ops.folder import Folder
from psirag_ops.cas import CasValue
from psirag_ops.work import lease
from psirag_ops.work.layout import claim
from psirag_ops.work.lease import Lease


@pytest.fixture
def work(tmp_path):
    return Folder.at(tmp_path)


def test_a_second_run_is_refused_until_the_first_ends(work):
    with Lease(work, "first").held(), pytest.raises(ConflictError, match=r"another run \(first"):
        Lease(work, "second").take()
    Lease(work, "second").take()


def test_of_many_runs_that_start_together_exactly_one_gets_it(work):
    def attempt(number):
        try:
            Lease(work, f"run-{number}").take()
        except ConflictError:
            return 0
        return 1

    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(attempt, range(16))) == 1


def test_a_dead_process_holds_nothing(work):
    code = (
        "import sys; from psirag_ops.folder import Folder; from psirag_ops.work.lease import Lease;"
        "Lease(Folder.at(sys.argv[1]), 'doomed').take(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, work.path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(ConflictError):
            Lease(work, "next").take()
        holder.kill()
    Lease(work, "next").take()


def test_a_detached_lease_outlasts_its_block_but_expires(work, monkeypatch):
    with Lease(work, "dag", detached=True).held():
        pass
    with pytest.raises(ConflictError):
        Lease(work, "next").take()
    monkeypatch.setattr(lease, "_DETACHED_TERM", timedelta(microseconds=1))
    Lease(work, "dag", detached=True).take()
    Lease(work, "next").take()
    with pytest.raises(ConflictError, match="next"):
        Lease(work, "dag", detached=True).take()


def test_a_stale_swap_loses_even_after_its_turn_was_cleaned_away(work):
    register = CasValue(work)
    assert [register.swap(turn, b"%d" % turn) for turn in range(5)] == [True] * 5
    assert not register.swap(4, b"late")
    assert not register.swap(0, b"very late")
    assert register.read() == (5, b"4")


def test_a_folder_with_somebody_elses_versions_is_not_taken_over(work):
    (work / "versions").write("thesis.txt", "years of work")
    with pytest.raises(InputError, match="versions"):
        claim(work)
