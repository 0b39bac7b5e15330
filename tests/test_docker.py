"""The Compose file, as Compose itself reads it. Nothing is built or started."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.programs import program

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.services


@pytest.fixture
def docker(tmp_path):
    return Path(shutil.copytree(ROOT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns(".env")))


def config(docker):
    command = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=docker, env={"PATH": os.defpath}, capture_output=True, text=True)


def make_env(docker):
    subprocess.run([sys.executable, docker / "make-env"], check=True, capture_output=True)
    return dict(line.split("=", 1) for line in (docker / ".env").read_text().splitlines())


def test_the_stack_is_valid_and_publishes_ports_on_loopback_only(docker):
    make_env(docker)
    result = config(docker)
    assert result.returncode == 0, result.stderr
    services = json.loads(result.stdout)["services"]
    assert {"airflow-scheduler", "spark-worker", "postgres", "opensearch", "vllm", "serve"} <= set(services)
    assert services["vllm"]["image"].startswith("vllm/vllm-openai:v")
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert "ports" not in services["opensearch"], "it has no authentication"


def test_pgvector_is_pinned_past_its_hnsw_faults():
    for path in (ROOT / "docker" / "compose.yaml", ROOT / "scripts" / "services.yaml"):
        version = re.search(r"pgvector/pgvector:([\d.]+)-", path.read_text())[1]
        assert tuple(map(int, version.split("."))) >= (0, 8, 4)


def test_no_secret_has_a_default(docker):
    assert "run docker/make-env" in config(docker).stderr
    secrets = make_env(docker)
    for service in json.loads(config(docker).stdout)["services"].values():
        for name, value in service.get("environment", {}).items():
            if re.search("PASSWORD|SECRET|KEY", name) or "@" in value:
                assert any(secret in value for secret in secrets.values()), name


def test_secrets_are_private_distinct_and_never_replaced(docker):
    first = make_env(docker)
    assert len(set(first.values())) == len(first)
    assert (docker / ".env").stat().st_mode & 0o077 == 0
    assert make_env(docker) == first


def test_the_stack_has_what_the_example_definition_names(docker):
    make_env(docker)
    services = json.loads(config(docker).stdout)["services"]
    airflow = tomllib.loads((ROOT / "pipelines" / "example.toml").read_text())["airflow"]
    for ids in airflow["connections"].values():
        for name in [ids] if isinstance(ids, str) else ids:
            assert f"AIRFLOW_CONN_{name.upper()}" in services["airflow-scheduler"]["environment"]
    assert f"pools set {airflow['pool']} " in services["airflow-setup"]["command"][-1]


def test_the_image_copies_files_and_installs_extras_that_exist():
    recipe = (ROOT / "docker" / "Dockerfile").read_text()
    allowed = (ROOT / "docker" / "Dockerfile.dockerignore").read_text().splitlines()
    for line in re.findall(r"^COPY (.+)", recipe, re.MULTILINE):
        for name in line.split()[:-1]:
            assert (ROOT / name).exists()
            assert f"!{name}" in allowed
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.search(r'"\.\[(.+)\]"', recipe)[1].split(",")) <= set(extras)
