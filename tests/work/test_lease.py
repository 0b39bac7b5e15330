import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from psirag_ops import ConflictError, InputError
from psirag_ops.cas import CasValue
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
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


def test_a_value_survives_the_loss_of_either_file_and_never_falls_back_to_an_older_one(work):
    value = CasValue(work)
    assert [value.swap(0, b"1"), value.swap(1, b"17")] == [True, True]
    first, copy = (Path(work.child(f"0000000002.{kind}")) for kind in ("json", "copy"))
    first.write_bytes(b"97")
    assert (value.read(), value.damage()) == ((2, b"17"), [str(first)])
    first.write_bytes(b"17")
    copy.write_bytes(copy.read_bytes()[:-1])
    assert value.read() == (2, b"17")
    first.write_bytes(b"")
    with pytest.raises(DamagedError, match="0000000002"):
        value.read()


def test_a_writer_that_was_killed_in_a_swap_blocks_nobody(work, monkeypatch):
    monkeypatch.setattr("psirag_ops.cas._WRITE_SECONDS", 0.05)
    monkeypatch.delattr("os.link")  # which many network and container file systems lack
    value = CasValue(work)
    assert value.swap(0, b"1")
    work.create("0000000002.json", b"")
    assert value.read() == (1, b"1")
    assert value.swap(1, b"3")
    assert value.read() == (3, b"3")


def test_a_container_with_the_same_hostname_cannot_take_a_live_lease(work, monkeypatch):
    Lease(work, "first").take()
    monkeypatch.setattr(lease, "_namespace", lambda: "another container")
    monkeypatch.setattr(lease.psutil.Process, "create_time", lambda _: 0.0)  # there, the id is another's
    with pytest.raises(ConflictError, match="first"):
        Lease(work, "second").take()


def test_a_lease_is_renewed_after_an_outage_that_outlasted_it(work, monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.01)
    with monkeypatch.context() as outage:
        outage.setattr(lease, "_TERM", timedelta(microseconds=1))
        held = Lease(work, "first").held()
        held.__enter__()
        outage.setattr(Folder, "names", lambda _: 1 / 0)  # not every client raises OSError
        time.sleep(0.05)
    deadline = time.monotonic() + 30
    while not Lease(work, "first")._read()[1].is_alive() and time.monotonic() < deadline:
        time.sleep(0.01)
    with pytest.raises(ConflictError, match="first"):
        Lease(work, "second").take()
    held.__exit__(None, None, None)


def test_a_folder_with_somebody_elses_versions_is_not_taken_over(work):
    (work / "versions").write("thesis.txt", "years of work")
    with pytest.raises(InputError, match="versions"):
        claim(work)
