"""The work folder and the source on a real S3 server."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from psirag_ops.folder import Folder

pytestmark = pytest.mark.services


def test_of_many_who_create_one_file_exactly_one_wins(bucket):
    folder = Folder.at(f"{bucket}/work")

    def create(number):
        try:
            folder.create("lease", str(number).encode())
        except FileExistsError:
            return None
        return number

    with ThreadPoolExecutor(8) as threads:
        winners = [number for number in threads.map(create, range(8)) if number is not None]
    assert winners == [int(folder.read("lease"))]


@pytest.mark.parametrize("size", [0, 10, 60 << 20], ids=["empty", "one request", "in parts"])
def test_a_file_appears_whole_or_not_at_all(bucket, size):
    folder, data = Folder.at(f"{bucket}/a folder [é]"), b"x" * size

    def fail_midway():
        with folder.writing("file") as file:
            file.write(data)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert folder.names() == []
    folder.write("file", data)
    assert folder.read("file") == data


def test_clearing_a_folder_spares_one_whose_name_begins_alike(bucket):
    work, table = Folder.at(bucket), pa.table({"key": ["a"]})
    for name in ("1", "10"):
        (work / "runs" / name).write_table("table.parquet", table)
    (work / "runs" / "1").clear()
    assert (work / "runs" / "1").names() == []
    assert (work / "runs" / "10").read_table("table.parquet") == table
