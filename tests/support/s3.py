"""A real S3 server, SeaweedFS, on loopback."""

import json
import socket
import subprocess
import time
import uuid
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.programs import free_ports, program
from tests.support.require import require

PORTS = ("master.port", "volume.port", "filer.port", "s3.port")
READER = {"key": "test-reader-key", "secret": "test-reader-secret"}
"""May list and read only what is below `docs/`, in any bucket."""


@dataclass(frozen=True)
class S3:
    endpoint: str
    key: str = "test-access-key"
    secret: str = "test-s3-secret-key"

    @property
    def options(self):
        """Explicit, so that botocore looks for no credentials of the machine's own."""
        return {"key": self.key, "secret": self.secret, "endpoint_url": self.endpoint}

    def filesystem(self):
        import s3fs

        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)

    def bucket(self):
        """The URL of a new, empty bucket."""
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.filesystem().mkdir(name)
        return f"s3://{name}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    require(find_spec("s3fs"), "the s3 extra is not installed")
    weed, folder = program("weed"), tmp_path_factory.mktemp("s3")
    names = [*PORTS, *(f"{name}.grpc" for name in PORTS)]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    server = S3(f"http://127.0.0.1:{ports['s3.port']}")
    credentials = [{"accessKey": server.key, "secretKey": server.secret}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    reader = {
        "name": "reader",
        "credentials": [{"accessKey": READER["key"], "secretKey": READER["secret"]}],
        "actions": ["Read:*/docs/*", "List:*/docs/*"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity, reader]}))
    command = [
        *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.raftHashicorp"),
        *("-master.electionTimeout=1s", "-master.volumeSizeLimitMB=64", "-volume.max=200"),
        *("-volume.minFreeSpace=10MiB", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            deadline = time.monotonic() + 120
            while not _listening(ports["s3.port"]):
                assert process.poll() is None, (folder / "log").read_text()
                assert time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.1)
            yield server
        finally:
            process.kill()
            for port in ports.values():  # it puts these in /tmp whatever it is told
                for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                    leftover.unlink()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The URL of a new bucket, which `s3://` reaches in this process."""
    import fsspec.config

    monkeypatch.setitem(fsspec.config.conf, "s3", s3_server.options)
    return s3_server.bucket()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
