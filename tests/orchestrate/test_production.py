"""The whole production stack at once: Airflow, two Spark executors, S3, a model server and both stores."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from psirag_ops import Index
from psirag_ops.folder import Folder
from tests.support.corpus import EXAMPLE_CORPUS, sample_documents
from tests.support.spark import TWO_EXECUTORS, require_spark

pytestmark = [pytest.mark.slow, pytest.mark.services]

API_KEY = "test-model-api-key"


@pytest.fixture
def lost_server():
    """A port that is ours and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


def test_the_dag_publishes_a_corpus_that_can_be_queried(
    start_airflow, servers, corpus_name, llama, lost_server, s3_server, bucket, tiny_encoder, tmp_path
):
    require_spark()
    source = Folder.at(f"{bucket}/source")
    for path in (EXAMPLE_CORPUS / "suppliers").iterdir():
        source.write(path.name, path.read_bytes())
    s3 = {"login": s3_server.key, "password": s3_server.secret}
    airflow = start_airflow(
        AIRFLOW_CONN_PG=servers.postgres,
        AIRFLOW_CONN_SEARCH=servers.opensearch,
        AIRFLOW_CONN_LOST=json.dumps({"conn_type": "http", "host": lost_server, "password": API_KEY}),
        AIRFLOW_CONN_LLAMA=json.dumps({"conn_type": "http", "host": llama.url, "password": API_KEY}),
        AIRFLOW_CONN_CLUSTER=json.dumps({"conn_type": "spark", "host": TWO_EXECUTORS}),
        AIRFLOW_CONN_STORAGE=json.dumps(
            {"conn_type": "aws", **s3, "extra": {"endpoint_url": s3_server.endpoint}}
        ),
    )
    airflow.define(
        "suppliers",
        f"""
        name = "{corpus_name}"
        source = "{source}"
        index = "{bucket}/work"
        embed.model = {json.dumps(tiny_encoder)}
        llm = {{ model = "{llama.model}", timeout = 600 }}

        [airflow]
        retries = 0

        [airflow.connections]
        postgres = "pg"
        opensearch = "search"
        llm = ["lost", "llama"]
        spark = "cluster"
        s3 = "storage"

        [airflow.spark]
        "spark.cores.max" = 2
        "spark.scheduler.minRegisteredResourcesRatio" = 1.0
        "spark.eventLog.enabled" = true
        "spark.eventLog.compress" = false
        "spark.eventLog.rolling.enabled" = false
        "spark.eventLog.dir" = "{tmp_path.as_uri()}"
        """,
    )

    result = airflow.run("suppliers")

    assert result["state"] == "success", airflow.log
    [event] = result["events"]
    assert (event["version"], event["documents"], event["fallbacks"]) == (1, 3, 0)
    assert event["completion_tokens"] > 0
    applications = [path.read_text() for path in tmp_path.glob("app-*")]
    assert [events.count('"SparkListenerExecutorAdded"') for events in applications] == [2] * 5
    with Index.open(**servers.settings(corpus_name)) as index:
        assert index.status().manifest.writer == llama.model
        assert index.search("Velmora Ceramics")[0].document_id == "velmora-ceramics.md"
        assert any(hit.layer for hit in index.search("suppliers", k=10, mode="collapsed"))

    work = Folder.at(f"{bucket}/work")
    written = [airflow.log.encode(), *map(str.encode, applications)]
    written += [path.read_bytes() for path in airflow.home.rglob("*") if path.is_file()]
    written += [work.fs.cat_file(path) for path in work.fs.find(work.path)]
    for secret in filter(None, (API_KEY, s3_server.secret, urlsplit(servers.postgres).password)):
        assert not any(secret.encode() in data for data in written)


def test_a_small_refresh_starts_no_spark_unless_the_definition_insists(start_airflow, build):
    require_spark()
    corpus, airflow = build(sample_documents(30)), start_airflow()
    for version, (engine, uses_spark) in enumerate([("", False), ('engine = "spark"', True)], 2):
        corpus.write(sample_documents(30 + version))
        airflow.define(
            "small",
            f"""
            {engine}
            source = "{corpus.source}"
            index = "{corpus.folder}"
            embed.model = {json.dumps(corpus.settings().embed.model)}
            airflow.retries = 0
            airflow.spark."spark.master" = "no such master"
            """,
        )
        result = airflow.run("small")
        assert (result["state"], "Spark did not start" in airflow.log) == (
            ("failed", True) if uses_spark else ("success", False)
        ), airflow.log
