"""The DAG under Airflow's real scheduler: a scheduled first build, a 1% refresh and an unchanged run.

Airflow's servers listen on loopback and keep their state in a temporary folder. Abstracts are extractive.
With PSIRAG_TEST_POSTGRES_URL and PSIRAG_TEST_OPENSEARCH_URL set, it also publishes to those servers.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import urllib3

from benchmarks.common import encoder_for, parser, print_table, records, source, write_records
from psirag_ops import Index
from psirag_ops.evaluate.dataset import load_dataset
from psirag_ops.evaluate.retrieval import score_retrieval
from psirag_ops.store.server import ServerPublisher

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
        yield Airflow(f"http://127.0.0.1:{port}")


def _stop(server: psutil.Popen) -> None:
    for process in [server, *server.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--corpus", default="2wiki")
    arguments.add_argument("--master", default="local-cluster[2,1,1024]", help="Spark's")
    arguments.add_argument(
        "--seed", type=Path, help="an index of the corpus, whose caches spare the embedding"
    )
    args = arguments.parse_args()
    home, name = Path(tempfile.mkdtemp(prefix="psirag-dag-")), f"benchmark-{uuid.uuid4().hex[:8]}"
    print(f"Airflow's logs are in {home} until this ends well", file=sys.stderr)
    urls = {s: url for s in ("postgres", "opensearch") if (url := os.getenv(f"PSIRAG_TEST_{s.upper()}_URL"))}
    (home / "benchmark.toml").write_text(f"""
        name = "{name}"
        source = "corpus.jsonl"
        index = "index"
        embed.model = "{encoder_for(args.corpus)}"
        [airflow]
        schedule = "@yearly"  # a DAG that is switched on runs for the last date that it missed
        shards = 2
        retries = 0
        spark."spark.master" = {json.dumps(args.master)}
        connections = {{ {", ".join(f'{store} = "{store}"' for store in urls)} }}
    """)
    if args.seed:
        shutil.copytree(args.seed / "cache", home / "index" / "cache")
        shutil.copytree(args.seed / "encoders", home / "index" / "encoders")
        shutil.copy(args.seed / "psirag-index.json", home / "index")
    passages = records(source(args.data, args.corpus))
    write_records(home / "corpus.jsonl", passages)

    with ExitStack() as stack:
        if urls:
            stack.callback(_drop, name, **urls)
        connections = {f"AIRFLOW_CONN_{store.upper()}": url for store, url in urls.items()}
        airflow = stack.enter_context(running_airflow(home, connections))
        while not airflow.call("PATCH", DAG, {"is_paused": False}):
            time.sleep(2)
        runs = {"first build": airflow.seconds(0)}
        with (
            Index.open(**urls, name=name) if urls else Index.open(home / "index") as index,
            index.view() as view,
        ):
            dataset = load_dataset(args.data / args.corpus)
            recall = score_retrieval(view, dataset, index.settings.search, timed=False).recall[5]
        for passage in passages[::100]:
            passage["text"] += " This passage was revised."
        write_records(home / "corpus.jsonl", passages)
        for label in ("1% edited", "unchanged"):
            airflow.call("POST", f"{DAG}/dagRuns", {"logical_date": None})
            runs[label] = airflow.seconds(len(runs))
        events = airflow.call("GET", "/assets/events?order_by=timestamp")["asset_events"]
    shutil.rmtree(home)

    rows = [[task, *(f"{run[task]:.1f}" for run in runs.values())] for task in runs["first build"]]
    print_table(["task, s", *runs], rows)
    counts = ["version", "documents", "changed", "abstracts", "abstracted", "embedded"]
    print_table(counts, [[event["extra"][count] for count in counts] for event in events])
    print(f"Recall@5 after the first build: {100 * recall:.1f}")


def _drop(name: str, postgres: str, opensearch: str) -> None:
    with ServerPublisher(postgres, opensearch, name) as publisher:
        publisher.drop()


if __name__ == "__main__":
    main()
