import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.require import require

HERE = Path(__file__).parent


class Airflow:
    """Real Airflow with its own home, running the real DAG file through `runner.py`."""

    def __init__(self, home, variables):
        self.home, self.pipelines, self._log = home, home / "pipelines", home / "log"
        self.pipelines.mkdir()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        environment |= variables | {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(HERE.parents[1] / "dags"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "PSIRAG_PIPELINES": str(self.pipelines),
            "PYTHONUNBUFFERED": "1",
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        reading, writing = os.pipe()
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, HERE / "runner.py", str(writing)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[writing],
                env=environment,
                text=True,
            )
        os.close(writing)
        self._replies = os.fdopen(reading)

    @property
    def log(self):
        """What Airflow wrote during the last call."""
        return self._log.read_text(errors="replace")

    def define(self, name, text):
        (self.pipelines / f"{name}.toml").write_text(text)
        return self.pipelines / f"{name}.toml"

    def call(self, *request):
        self._log.write_text("")
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = self._replies.readline()
        assert reply, self.log
        return json.loads(reply)

    def run(self, name, **conf):
        return self.call("run", f"psirag_{name}", conf)

    def close(self):
        with self._process, self._replies:
            self._process.kill()


@pytest.fixture(scope="module")
def start_airflow(tmp_path_factory):
    """`start_airflow(**environment_variables)`."""
    require(find_spec("airflow"), "the airflow extra is not installed")
    started = []

    def start(**variables):
        started.append(Airflow(tmp_path_factory.mktemp("airflow"), variables))
        return started[-1]

    yield start
    for airflow in started:
        airflow.close()
