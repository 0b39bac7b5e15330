"""Airflow's real servers on loopback, with the DAG of `benchmark.toml` in their home switched on."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import urllib3

BIN = Path(sys.executable).parent
DAG = "/dags/psirag_benchmark"


class Airflow:
    """A client of its REST API."""

    def __init__(self, url: str) -> None:
        self._url = url
        patient = urllib3.Retry(600, backoff_factor=0.1, backoff_max=1)
        self._token = urllib3.request("GET", f"{url}/auth/token", retries=patient, timeout=120).json()

    def call(self, method: str, path: str, body: object = None) -> Any:
        """None if there is no such thing yet."""
        headers = {"Authorization": f"Bearer {self._token['access_token']}"}
        reply = urllib3.request(method, f"{self._url}/api/v2{path}", json=body, headers=headers, timeout=120)
        if reply.status not in (200, 404):
            raise RuntimeError(f"{method} {path}: {reply.data.decode()}")
        return reply.json() if reply.status == 200 else None

    def seconds(self, number: int) -> dict[str, float]:
        """Waits for the DAG's run of that number, and gives each task's time and the whole run's."""
        while True:
            runs = self.call("GET", f"{DAG}/dagRuns?order_by=id")["dag_runs"][number:]
            if runs and runs[0]["end_date"]:
                break
            time.sleep(2)
        tasks = self.call("GET", f"{DAG}/dagRuns/{runs[0]['dag_run_id']}/taskInstances?order_by=start_date")
        if failed := [task["task_id"] for task in tasks["task_instances"] if task["state"] == "failed"]:
            raise RuntimeError(f"the task {failed[0]} failed")
        seconds: dict[str, float] = {}
        for task in tasks["task_instances"]:
            seconds[task["task_id"]] = max(seconds.get(task["task_id"], 0), task["duration"] or 0)
        return seconds | {"whole run": runs[0]["duration"]}


@contextmanager
def running_airflow(home: Path, variables: Mapping[str, str]) -> Iterator[Airflow]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "PSIRAG_"))} | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).parents[1] / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "PSIRAG_PIPELINES": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        **variables,
    }
    with (home / "airflow.log").open("w") as log, ExitStack() as servers:
        options: dict[str, Any] = {"env": environment, "stdout": log, "stderr": log}
        subprocess.run([BIN / "airflow", "db", "migrate"], check=True, **options)
        # The log server would listen on every address.
        for command in (["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"]):
            servers.callback(_stop, psutil.Popen([BIN / "airflow", *command], **options))
        airflow = Airflow(f"http://127.0.0.1:{port}")
        while not airflow.call("PATCH", DAG, {"is_paused": False}):
            time.sleep(2)
        yield airflow


def _stop(server: psutil.Popen) -> None:
    for process in [server, *server.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()
