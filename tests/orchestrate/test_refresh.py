"""Refreshes through the real DAG, on the local engine so that many runs are affordable."""

import json

import pytest

from psirag_ops.errors import ConflictError
from psirag_ops.folder import Folder
from psirag_ops.work.lease import Lease
from tests.support.corpus import sample_documents

pytestmark = pytest.mark.slow

DOCUMENTS = sample_documents(120)


@pytest.fixture(scope="module")
def airflow(start_airflow):
    return start_airflow()


def define(airflow, name, corpus, settings=""):
    airflow.define(
        name,
        f"""
        source = {json.dumps(str(corpus.source))}
        index = {json.dumps(str(corpus.folder))}
        engine = "local"
        {settings}
        embed.model = {json.dumps(corpus.defaults["embed"]["model"])}
        airflow = {{ shards = 3, retries = 1, retry_minutes = 0, on_failure = "__main__.notify" }}
        """,
    )


def assert_lease_is_free(corpus):
    with Lease(Folder.at(corpus.folder), "someone else").held():
        pass


def test_a_corpus_from_night_to_night(airflow, build):
    corpus = build()
    define(airflow, "nightly", corpus)

    corpus.write(DOCUMENTS)
    first = airflow.run("nightly")
    assert first["state"] == "success", airflow.log
    assert first["tasks"]["abstract"] == ["success"] * 3
    [event] = first["events"]
    assert (event["version"], event["documents"], event["abstracted"]) == (1, 120, event["abstracts"])

    unchanged = airflow.run("nightly")
    assert (unchanged["state"], unchanged["events"]) == ("success", []), airflow.log
    ran = {task for task, states in unchanged["tasks"].items() if states != ["skipped"]}
    assert ran == {"begin", "scan", "release"}

    corpus.write([DOCUMENTS[0] | {"readers": ["staff"]}, *DOCUMENTS[1:]])
    readers = airflow.run("nightly")
    assert readers["tasks"]["abstract"] == ["skipped"], airflow.log
    assert [(e["version"], e["embedded"], e["abstracted"]) for e in readers["events"]] == [(2, 0, 0)]

    corpus.write(DOCUMENTS[:40])
    refused = airflow.run("nightly")
    assert (refused["state"], refused["tasks"]["scan"], refused["events"]) == ("failed", ["failed"], [])
    assert (refused["retried"], refused["notified"]) == ([], ["scan"])
    assert "trigger a run with the parameter `confirm`" in airflow.log
    assert_lease_is_free(corpus)

    [event] = airflow.run("nightly", confirm=True)["events"]
    assert (event["version"], event["documents"], event["deleted"]) == (3, 40, 80)
    assert not corpus.refresh().published, "the command line finds the DAG's version up to date"


def test_a_model_server_that_is_down_fails_the_run_and_the_next_completes(airflow, build, scripted):
    corpus, server = build(), scripted()
    corpus.write(DOCUMENTS[:30])
    define(
        airflow, "outage", corpus, f'llm = {{ url = "{server.url}", model = "{server.model}", patience = 0 }}'
    )
    server.stop()
    failed = airflow.run("outage")
    assert (failed["state"], failed["retried"], failed["events"]) == ("failed", ["abstract"], [])
    assert_lease_is_free(corpus)

    server.start()
    [event] = airflow.run("outage")["events"]
    assert event["embedded"] <= event["abstracted"] == event["abstracts"] == len(server.calls)


def test_a_busy_index_is_retried_and_its_lease_left_alone(airflow, build):
    corpus = build(DOCUMENTS[:3])
    define(airflow, "busy", corpus)
    with Lease(Folder.at(corpus.folder), "the command line").held():
        result = airflow.run("busy")
        assert (result["state"], result["retried"]) == ("failed", ["begin"])
        assert "the command line" in airflow.log
        with pytest.raises(ConflictError):
            assert_lease_is_free(corpus)


def test_a_run_that_fails_at_once_frees_the_lease(airflow, build, tmp_path):
    corpus = build(embed={"model": str(tmp_path)})  # a folder with no model in it
    define(airflow, "modelless", corpus)
    assert airflow.run("modelless")["tasks"]["scan"] == ["failed"]
    assert_lease_is_free(corpus)


def test_a_bad_definition_fails_with_its_reason(airflow):
    airflow.define("bad", 'sauce = 1\nairflow.on_failure = "__main__.notify"')
    result = airflow.run("bad")
    assert (result["state"], result["notified"]) == ("failed", ["fix_the_definition"])
    assert "bad.toml: bad setting: sauce: unknown key" in airflow.log


def test_raptor_runs_as_one_task(airflow, build):
    corpus = build()
    corpus.write(DOCUMENTS[:8])
    define(airflow, "raptor", corpus, 'builder = "raptor"')
    result = airflow.run("raptor")
    assert result["tasks"]["abstract"] == ["skipped"], airflow.log
    assert result["events"][0]["abstracted"] > 0
    with corpus.open() as index:
        assert index.status().manifest.builder == "raptor"
