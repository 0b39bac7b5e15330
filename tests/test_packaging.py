"""The installed package, away from the checkout, and without any extra."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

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
