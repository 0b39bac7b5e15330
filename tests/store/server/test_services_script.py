"""scripts/services without its servers. Every test that uses `servers` tests the rest of it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[3] / "scripts"


@pytest.fixture
def checkout(tmp_path):
    """A copy of the script, and a PATH with neither micromamba nor Docker."""
    shutil.copytree(SCRIPTS, tmp_path / "a checkout" / "scripts")
    (programs := tmp_path / "a checkout" / "bin").mkdir()
    for name in ("bash", "cat", "dirname", "env", "mkdir", "mktemp", "rm", "sleep", "touch", "tr"):
        (programs / name).symlink_to(shutil.which(name))
    (programs / "python3").symlink_to(sys.executable)
    return programs.parent


def services(checkout, *arguments, **variables):
    command, variables = (
        [checkout / "scripts" / "services", *arguments],
        {"PATH": str(checkout / "bin"), **variables},
    )
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


@pytest.fixture
def docker_calls(checkout):
    """Stands in for Docker, only to record what it is asked."""
    (docker := checkout / "bin" / "docker").write_text(
        '#!/usr/bin/env bash\necho "$*" | cat >>"$0.log"\necho ok\n'
    )
    docker.chmod(0o755)
    return lambda word: docker.with_suffix(".log").read_text().count(word)


def test_with_neither_tool_it_says_what_it_skipped_and_fails_only_in_ci(checkout):
    result = services(checkout, "run", "bash", "-c", "echo ran; exit 3")
    assert (result.returncode, result.stdout) == (3, "ran\n")
    assert "skipped Postgres and OpenSearch" in result.stderr
    result = services(checkout, "run", "bash", "-c", "echo ran", CI="true")
    assert (result.returncode, result.stdout) == (1, "")
    assert services(checkout, "stop").returncode == 0


def test_start_prints_two_lines_and_the_same_again(checkout, docker_calls):
    first, second = services(checkout, "start").stdout, services(checkout, "start").stdout
    names = [line.partition("=")[0] for line in first.splitlines()]
    assert names == ["PSIRAG_TEST_POSTGRES_URL", "PSIRAG_TEST_OPENSEARCH_URL"]
    assert first == second
    services(checkout, "stop")
    assert docker_calls(" down --volumes") == 1


def test_run_stops_only_servers_that_it_started(checkout, docker_calls):
    assert "PSIRAG_TEST_POSTGRES_URL=postgresql://" in services(checkout, "run", "env").stdout
    assert docker_calls(" down ") == 1
    services(checkout, "start")
    services(checkout, "run", "env")
    assert docker_calls(" down ") == 1
    services(checkout, "stop")


def test_stop_spares_a_process_that_has_inherited_a_recorded_id(checkout, docker_calls):
    services(checkout, "start")
    with subprocess.Popen(["sleep", "60"]) as other:
        for server in ("postgres", "opensearch"):
            (checkout / ".services" / f"{server}.pid").write_text(str(other.pid))
        assert services(checkout, "stop").returncode == 0
        assert other.poll() is None
        other.kill()
