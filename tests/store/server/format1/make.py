"""Writes the two dumps beside this file. Run it from a checkout of release 0.1.0, with pg_dump on the PATH:

scripts/services run env PYTHONPATH=. python THIS_FILE
"""

import gzip
import os
import subprocess
from pathlib import Path

import orjson
import urllib3

from psirag_ops.store.server import ServerPublisher
from tests.store.sample import Sample, chunks

NAME, HERE = "format-1", Path(__file__).parent

if __name__ == "__main__":
    postgres, opensearch = (os.environ[f"PSIRAG_TEST_{name}_URL"] for name in ("POSTGRES", "OPENSEARCH"))
    with ServerPublisher(postgres, opensearch, NAME) as publisher:
        Sample(chunks(range(20, 44))).publish(publisher, 1)
        Sample(chunks(range(28, 52))).publish(publisher, 2)
        options = f'--schema="psirag_{NAME}"', "--inserts", "--no-owner"
        lines = subprocess.check_output(["pg_dump", *options, postgres]).splitlines(keepends=True)
        statements = b"".join(line for line in lines if not line.startswith((b"\\", b"--", b"SET ")))
        ((name, index),) = urllib3.request("GET", f"{opensearch}/psirag-{NAME}-*").json().items()
        hits = urllib3.request("GET", f"{opensearch}/{name}/_search?size=1000").json()["hits"]["hits"]
        publisher.drop()
    for own in ("creation_date", "provided_name", "uuid", "version"):
        del index["settings"]["index"][own]
    documents = {hit["_id"]: hit["_source"] for hit in hits}
    dump = orjson.dumps({"name": name, "index": index, "documents": documents})
    (HERE / "postgres.sql.gz").write_bytes(gzip.compress(statements, mtime=0))
    (HERE / "opensearch.json.gz").write_bytes(gzip.compress(dump, mtime=0))
