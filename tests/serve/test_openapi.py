"""Requests made up from the server's own OpenAPI document, valid and not."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.require import require
from tests.support.serving import STAFF_KEY, bearer

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_reply_off_its_schema(keyed_client, tmp_path):
    require(find_spec("schemathesis"), "needs schemathesis")
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        str(keyed_client.base_url.join("/openapi.json")),
    ]
    command += ["--checks", CHECKS, "--header", f"Authorization: Bearer {STAFF_KEY}"]
    command += ["--seed", "1", "--max-examples", "20", "--phases", "examples,coverage,fuzzing"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr
    assert 'route="/search",status="200"' in keyed_client.get("/metrics", headers=bearer(STAFF_KEY)).text
