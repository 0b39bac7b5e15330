"""From definitions and connections to DAGs and settings. Nothing is run."""

import shutil
from itertools import pairwise
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "pipelines" / "example.toml"
SERVERS = '[airflow.connections]\npostgres = "pg"\nopensearch = "os"'
BAD = {
    "syntax": ("[airflow", "cannot read"),
    "typo": ('[airflow]\nshedule = "@daily"', "shedule: unknown key"),
    "setting": ("[chunk]\nmax_tokens = 1", "chunk.max_tokens"),
    "cron": ('[airflow]\nschedule = "nightly"', "not a cron expression"),
    "never": ('[airflow]\nschedule = "0 0 31 2 *"', "not a cron expression"),
    "zone": ('[airflow]\ntimezone = "Mars/Olympus"', "timezone"),
    "pool": ('[airflow]\npool = ""', "pool"),
    "table": ('airflow = "yes"', "[airflow]"),
    "one_store": ('[airflow.connections]\npostgres = "pg"', "go together"),
    "no_query": ('[airflow.connections]\ndatabases.crm = "db"', "no source with a `query`"),
    "twin_1": (SERVERS, "twin_2.toml also has the name 'default'"),
    "twin_2": (SERVERS, "twin_1.toml also has the name 'default'"),
}


@pytest.fixture(scope="module")
def airflow(start_airflow):
    return start_airflow()


@pytest.fixture(scope="module")
def parsed(airflow):
    def define(name, text):
        airflow.define(name, f'source = "documents"\nindex = "{name}"\n{text}')

    shutil.copy(EXAMPLE, airflow.pipelines)
    for name, (text, _) in BAD.items():
        define(name, text)
    airflow.define("nowhere", 'source = "documents"')
    define("same name", "")
    define("same_name", "")
    define("plain", "")
    options = 'schedule = "@weekly"\ntimezone = "Europe/Lisbon"\npool = "gpus"\nretries = 5\ntask_hours = 0.5'
    define("über wiki.v2", f'builder = "raptor"\n[airflow]\n{options}')
    return airflow.call("parse")


def test_each_definition_gets_a_dag_with_its_own_options(parsed):
    dags = parsed["dags"]
    assert dags["psirag_example"]["schedule"] == "0 2 * * *"
    assert dags["psirag_plain"]["schedule"] is None
    dag = dags["psirag_über_wiki_v2"]
    assert (dag["schedule"], dag["timezone"]) == ("@weekly", "Europe/Lisbon")
    assert (dag["catchup"], dag["max_active_runs"]) == (False, 1)
    assert {(task["retries"], task["timeout"]) for task in dag["tasks"].values()} == {(5, 1800)}


def test_the_tasks_that_call_the_model_are_in_the_pool(parsed):
    def pooled(name, pool):
        return {task for task, each in parsed["dags"][name]["tasks"].items() if each["pool"] == pool}

    assert pooled("psirag_example", "psirag_llm") == {"abstract", "abstract_top"}
    assert pooled("psirag_über_wiki_v2", "gpus") == {"tree", "abstract", "abstract_top"}


def test_a_check_follows_each_stage(parsed):
    tasks = parsed["dags"]["psirag_plain"]["tasks"]
    order = "scan chunk check_chunks embed check_vectors pairs tree check_tree shard abstract abstract_top"
    order = [*order.split(), "check_abstracts", "publish"]
    for before, after in pairwise(order):
        assert tasks[after]["after"] == sorted(["begin", before])
    assert tasks["release"]["after"] == ["abstract", "begin", "publish"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [(name, reason) for name, (_, reason) in BAD.items()]
    + [("nowhere", "needs `source` and `index`"), ("same_name", "the DAG psirag_same_name")],
)
def test_a_bad_definition_gets_a_dag_that_says_why(parsed, name, reason):
    dag = parsed["dags"][f"psirag_{name}"]
    assert list(dag["tasks"]) == ["fix_the_definition"]
    assert reason in dag["description"]


def test_parsing_imports_nothing_heavy(parsed):
    heavy = {"numpy", "pandas", "pyarrow", "torch", "pyspark", "great_expectations", "openai", "tokenizers"}
    assert not heavy & set(parsed["modules"])


@pytest.mark.parametrize(
    ("function", "fields", "expected"),
    [
        (
            "postgres_url",
            {"host": "db", "port": 5433, "schema": "a b", "login": "me@corp", "password": "p/@:%#"},
            "postgresql://me%40corp:p%2F%40%3A%25%23@db:5433/a%20b",
        ),
        ("postgres_url", {"uri": "postgres://db/x?sslmode=require"}, "postgresql://db/x?sslmode=require"),
        ("postgres_url", {"host": "::1", "port": 5432}, "postgresql://[::1]:5432/"),
        ("database_url", {"uri": "postgres://me:p%40@db/x"}, "postgres://me:p%40@db/x"),
        ("database_url", {"uri": "mysql://db/x?sqlalchemy_scheme=mysql%2Bpymysql"}, "mysql+pymysql://db/x"),
        ("opensearch_url", {"uri": "https://me:p%40ss@search:9200"}, "https://me:p%40ss@search:9200"),
        ("opensearch_url", {"uri": "http://search:9200"}, "http://search:9200"),
        ("opensearch_url", {"conn_type": "opensearch", "host": "search"}, "https://search"),
        ("opensearch_url", {"conn_type": "http", "host": "search", "schema": "https"}, "https://search"),
        ("llm_url", {"uri": "http://:key@gpu:8000"}, "http://gpu:8000/v1"),
        ("llm_url", {"uri": "https://gateway/team/v1"}, "https://gateway/team/v1"),
        ("llm_url", {"conn_type": "http", "host": "https://gpu/a/v1/", "port": 81}, "https://gpu:81/a/v1"),
        ("spark_master", {"uri": "spark://master:7077"}, "spark://master:7077"),
        ("spark_master", {"conn_type": "spark", "host": "spark://m", "port": 7077}, "spark://m:7077"),
        ("spark_master", {"conn_type": "spark", "host": "yarn"}, "yarn"),
        (
            "s3_options",
            {"uri": "aws://id:secret@/?region_name=eu-west-1"},
            {"key": "id", "secret": "secret", "client_kwargs": {"region_name": "eu-west-1"}},
        ),
    ],
)
def test_connections_are_read_however_they_were_entered(airflow, parsed, function, fields, expected):
    assert airflow.call("convert", function, fields) == expected
