import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
from typer.testing import CliRunner

from psirag_ops.cli import app


@pytest.mark.slow
def test_the_command_says_where_it_serves_and_stops_cleanly(guarded):
    command = [
        sys.executable,
        "-m",
        "psirag_ops",
        "serve",
        "--index",
        guarded.folder,
        "--port",
        "0",
        "--as",
        "hr",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            assert httpx.get(f"{url}/status", timeout=120, trust_env=False).json()["groups"] == ["hr"]
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.stderr.read()


def test_a_port_in_use_is_reported(guarded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = CliRunner().invoke(app, ["serve", "--index", str(guarded.folder), "--port", port])
    assert "try another --port" in str(result.exception)


def test_a_folder_without_an_index_is_reported(tmp_path):
    result = CliRunner().invoke(app, ["serve", "--index", str(tmp_path), "--port", "0"])
    assert "psirag index" in str(result.exception)
