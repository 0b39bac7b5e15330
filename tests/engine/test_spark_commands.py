"""Spark as users start it. The index is up to date, so the runs read the source and load no model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.corpus import sample_documents
from tests.support.spark import require_spark

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent
SUBMIT = Path(__file__).parents[2] / "pipelines" / "submit.py"


@pytest.fixture(scope="module")
def index(build):
    """Runs `psirag index` through the given program."""
    require_spark()
    corpus = build(sample_documents(5))
    arguments = ["index", corpus.source, "--index", corpus.folder, "--json"]
    arguments += ["--embed-model", corpus.defaults["embed"]["model"]]

    def index(*program, **variables):
        environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"} | variables
        return subprocess.run([*program, *arguments], env=environment, capture_output=True, text=True)

    return index


def test_spark_keeps_off_standard_output(index):
    result = index(BIN / "psirag", PSIRAG_ENGINE="spark")
    assert "log level" in result.stderr, "Spark did start"
    assert json.loads(result.stdout)["documents"] == 5


def test_spark_submit_runs_the_command_with_its_own_options(index, tmp_path):
    events = ["--conf", "spark.eventLog.enabled=true", "--conf", f"spark.eventLog.dir={tmp_path.as_uri()}"]
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    result = index(BIN / "spark-submit", "--master", "local[1]", *events, SUBMIT, PATH=path)
    assert result.returncode == 0, result.stdout + result.stderr
    [report] = [line for line in result.stdout.splitlines() if line.startswith("{")]  # it merges both streams
    assert json.loads(report)["documents"] == 5
    assert list(tmp_path.glob("eventlog*"))


@pytest.mark.parametrize("variables", [{"MASTER": "local[x]"}, {"JAVA_HOME": "/no/java"}], ids=str)
def test_a_spark_that_cannot_start_is_explained(index, variables):
    result = index(BIN / "psirag", PSIRAG_ENGINE="spark", **variables)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: Spark did not start")
    assert "Traceback" not in result.stderr
    assert "\tat " not in result.stderr
