"""The DAG under Airflow's real scheduler: a scheduled first build, a 1% refresh and an unchanged run.

Airflow's servers listen on loopback and keep their state in a temporary folder. Abstracts are extractive.
With PSIRAG_TEST_POSTGRES_URL and PSIRAG_TEST_OPENSEARCH_URL set, it also publishes to those servers.
"""

import json
import os
import shutil
import sys
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

from benchmarks.airflow import DAG, running_airflow
from benchmarks.common import encoder_for, parser, print_table, records, source, write_records
from psirag_ops import Index
from psirag_ops.evaluate.dataset import load_dataset
from psirag_ops.evaluate.retrieval import score_retrieval
from psirag_ops.store.server import ServerPublisher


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
