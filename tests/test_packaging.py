"""The installed package, away from the checkout, and without any extra."""

import json
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.corpus import EXAMPLE_CORPUS
from tests.support.require import require

ROOT = Path(__file__).parents[1]
EXTRAS = ["airflow", "pyspark", "great_expectations", "psycopg", "fastapi", "umap", "s3fs"]


def run(*words, cwd):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_runs_the_main_job(tmp_path, tiny_encoder, origin):
    pip = [sys.executable, "-m", "pip"]
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT, cwd=tmp_path)
        package = next(tmp_path.glob("*.whl"))
    else:
        require((ROOT / ".git").exists(), "not a git checkout")
        package = f"git+{ROOT.as_uri()}"
    venv.create(home := tmp_path / "env", symlinks=True)
    install = ["install", "--no-deps", "--no-build-isolation", "--ignore-installed", package]
    # Dependencies are borrowed from this environment, to spare gigabytes. The extras are hidden.
    site = Path(sysconfig.get_path("purelib", vars={"base": str(home)}))
    blocking = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}))"
    (site / "borrowed.pth").write_text(f"{sysconfig.get_path('purelib')}\n{blocking}\n")
    run(home / "bin" / "python", "-m", "pip", *install, cwd=tmp_path)

    psirag = home / "bin" / "psirag"
    run(psirag, "index", EXAMPLE_CORPUS, "--index", "idx", "--embed-model", tiny_encoder, cwd=tmp_path)
    found = json.loads(
        run(psirag, "search", "INC-1107", "--index", "idx", "--mode", "bm25", "--json", cwd=tmp_path)
    )
    assert found["hits"][0]["document_id"] == "incidents/INC-1107.md"
    assert list((site / "psirag_ops" / "sql").glob("*.sql"))
    assert list((site / "psirag_ops" / "serve").rglob("index.html"))


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]


def test_the_query_distribution_asks_for_the_same_versions():
    full, query = project(ROOT), project(ROOT / "query")
    assert query["version"] == full["version"]
    assert set(query["dependencies"]) < set(full["dependencies"])
    for extra, lines in query["optional-dependencies"].items():
        assert [line.replace("-query", "") for line in lines] == full["optional-dependencies"][extra]


def needed_by(lines):
    """The installed distributions that these requirements bring in."""
    found, waiting = {}, list(map(Requirement, lines))
    while waiting:
        wanted = waiting.pop()
        if wanted.name not in found and (not wanted.marker or wanted.marker.evaluate({"extra": ""})):
            found[wanted.name] = metadata.distribution(wanted.name)
            waiting += map(Requirement, found[wanted.name].requires or [])
    return found


@pytest.mark.slow
def test_the_query_distribution_searches_with_only_its_own_dependencies(tmp_path, example_index):
    venv.create(home := tmp_path / "env", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": str(home)}))
    needed = needed_by(project(ROOT / "query")["dependencies"])
    assert not {"torch", "numba", "scipy", "lxml"} & set(needed)
    for each in needed.values():  # linked from this environment, to spare the download
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(each.locate_file(top))
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "install", "--no-deps", "--no-build-isolation", "--target", site, ROOT / "query", cwd=tmp_path)

    def psirag(*words):
        command = [home / "bin" / "python", "-m", "psirag_ops", *words, "--index", example_index, "--json"]
        done = subprocess.run(command, cwd=tmp_path, env={"HOME": tmp_path}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert "INC-1107" in psirag("search", "What happened in INC-1107?")["hits"][0]["text"]
    assert psirag("context", "Who supplies part X-200?")["pieces"]
    assert psirag("tree")
    assert psirag("status")
