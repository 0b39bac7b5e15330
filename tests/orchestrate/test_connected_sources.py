"""A DAG whose query and embedding server get their credentials from Airflow's connections."""

import json
from urllib.parse import urlsplit

import pytest

from psirag_ops import Index

pytestmark = [pytest.mark.slow, pytest.mark.services]

API_KEY = "test-embedding-api-key"


def test_the_dag_embeds_a_querys_rows_through_a_url(
    start_airflow, servers, scripted_embedder, tmp_path, monkeypatch
):
    server = scripted_embedder(api_key=API_KEY)
    airflow = start_airflow(
        AIRFLOW_CONN_DESK=servers.postgres,
        AIRFLOW_CONN_GPU=json.dumps({"conn_type": "http", "host": server.url, "password": API_KEY}),
    )
    airflow.define(
        "tickets",
        f"""
        index = "{tmp_path / "idx"}"
        engine = "local"
        embed.model = "{server.model}"
        sources.tickets.query = "SELECT n AS id, 'Pump p' || n AS text FROM generate_series(1, 9) n"
        airflow.retries = 0
        airflow.connections = {{ embed = ["gpu"], databases = {{ tickets = "desk" }} }}
        """,
    )

    assert airflow.run("tickets")["state"] == "success", airflow.log

    monkeypatch.setenv("PSIRAG_EMBED_API_KEY", API_KEY)
    with Index.open(tmp_path / "idx") as index:
        assert index.search("Pump p7", mode="dense")[0].document_id == "tickets/7"
    files = [path for folder in (airflow.home, tmp_path) for path in folder.rglob("*") if path.is_file()]
    for secret in filter(None, (API_KEY, urlsplit(servers.postgres).password)):
        assert not any(secret.encode() in path.read_bytes() for path in files)
