"""A source on a real S3 server."""

import fsspec.config
import pytest

from psirag_ops.errors import UnavailableError
from tests.support.s3 import READER

pytestmark = pytest.mark.services


@pytest.fixture
def downloads(monkeypatch):
    """The keys of the objects that were fetched."""
    from s3fs import S3FileSystem

    keys, call = [], S3FileSystem._call_s3

    async def counting(self, method, *args, **options):
        if method == "get_object":
            keys.append(options["Key"])
        return await call(self, method, *args, **options)

    monkeypatch.setattr(S3FileSystem, "_call_s3", counting)
    return keys


def test_a_policy_that_allows_only_the_prefix_is_enough(files, s3_server, bucket, monkeypatch):
    for name in ("docs/a.txt", "docs/sub/b.txt", "other/c.txt"):
        s3_server.filesystem().pipe_file(f"{bucket}/{name}", name.encode())
    monkeypatch.setitem(fsspec.config.conf, "s3", s3_server.options | READER)
    with pytest.raises(PermissionError):
        fsspec.filesystem("s3").info(f"{bucket}/docs")
    assert list(files.scan(f"{bucket}/docs").documents) == ["a.txt", "sub/b.txt"]
    assert list(files.scan(f"{bucket}/docs/a.txt").documents) == ["a.txt"]
    with pytest.raises(UnavailableError, match="access"):
        files.scan(f"{bucket}/other", confirmed=True)


def test_an_unchanged_object_is_not_downloaded(files, s3_server, bucket, downloads):
    s3 = s3_server.filesystem()
    s3.pipe({f"{bucket}/docs/a.txt": b"one", f"{bucket}/docs/b.jsonl": b'{"id": "b", "k": 7, "text": "two"}'})
    files.scan(f"{bucket}/docs")
    downloads.clear()
    assert files.scan(f"{bucket}/docs").column("text") == {"a.txt": "one", "b": "two"}
    assert not downloads
    s3.pipe_file(f"{bucket}/docs/a.txt", b"uno")
    assert files.scan(f"{bucket}/docs").column("text") == {"a.txt": "uno", "b": "two"}
    assert set(downloads) == {"docs/a.txt"}
    assert list(files.scan(f"{bucket}/docs", id_field="k").documents) == ["7", "a.txt"]
