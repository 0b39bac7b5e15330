"""Damage is never served, is named, and costs only what was lost."""

import errno
import shutil

import pytest

from psirag_ops import PsiragError
from psirag_ops.folder import Folder
from psirag_ops.work.layout import RESERVE


@pytest.fixture
def indexed(company, scripted):
    company.server = scripted()
    company.write("public/dose.txt", "zqdose", "Take 17 mg.")
    company.refresh("--llm-url", company.server.url, "--llm-model", company.server.model)
    return company


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip(path):
    data = bytearray(path.read_bytes())
    data[data.find(b"17 mg") if b"17 mg" in data else len(data) // 8] ^= 8
    path.write_bytes(data)


def dose(company):
    return company.run("search", "zqdose", "--mode", "bm25")["hits"][0]["text"]


@pytest.mark.parametrize("harm", [cut, flip])
@pytest.mark.parametrize("pattern", ["cache/*/*", "runs/*/*.*", "versions/*/*", "l[ie]*/*", "encoders/*.*"])
def test_a_refresh_repairs_damaged_files_and_pays_for_no_abstract_again(indexed, pattern, harm):
    before, calls = (indexed.words(), indexed.words("hr")), len(indexed.server.calls)
    for path in (harmed := sorted(indexed.index.glob(pattern))):
        harm(path)
    indexed.move("public/dose.txt", "public/dosage.txt")  # its row is made again from the caches
    report = indexed.run("index")
    assert (report["added"], report["deleted"], len(indexed.server.calls)) == (1, 1, calls)
    assert (indexed.words(), indexed.words("hr"), "17 mg" in dose(indexed)) == (*before, True)
    if not pattern.startswith("encoders"):
        assert set(report["repaired"]) & set(map(str, harmed))
    indexed.run("gc")
    assert indexed.run("verify")["damaged"] == []


@pytest.mark.parametrize("name", ["runs", "cache", "live", "home", "versions"])
def test_a_deleted_folder_forgets_no_reader(indexed, name):
    public = indexed.words()
    shutil.rmtree(indexed.index / name)
    indexed.move("hr", "people")
    if name == "versions":
        with pytest.raises(PsiragError, match="damaged"):
            dose(indexed)
    assert indexed.run("index", indexed.docs)["abstracted"] == 0
    assert indexed.words() == public


def test_a_flipped_bit_is_not_served_and_an_unchanged_run_repairs_it(indexed, monkeypatch):
    monkeypatch.setattr("psirag_ops.store.embedded.files._VERIFIED_BYTES", 0)  # as in a large version
    flip(path := indexed.index / "versions/1/nodes.arrow")
    with pytest.raises(PsiragError, match=r"nodes\.arrow is damaged"):
        dose(indexed)
    report = indexed.run("index")
    assert (report["repaired"], report["embedded"], report["abstracted"]) == ([str(path)], 0, 0)
    assert "17 mg" in dose(indexed)


def test_verify_finds_what_no_run_has_read_and_the_next_run_makes_just_that(indexed):
    flip(path := min(indexed.index.glob("cache/vectors-*/*")))
    assert not indexed.run("index")["published"]
    with pytest.raises(PsiragError, match=path.name):
        indexed.run("verify")
    report = indexed.run("index")
    assert (report["embedded"], report["abstracted"]) == (report["chunks"], 0)
    assert indexed.run("verify")["damaged"] == []


def test_gc_makes_room_on_a_full_disk(indexed, monkeypatch):
    indexed.write("public/dose.txt", "zqdose", "Take 18 mg.")
    indexed.run("index")

    def used():
        return sum(path.stat().st_size for path in indexed.index.rglob("*") if path.is_file())

    def limited(write):
        def guarded(*arguments):
            if used() >= size:
                raise OSError(errno.ENOSPC, "No space left on device")
            return write(*arguments)

        return guarded

    size = used()
    for name in ("create", "writing"):
        monkeypatch.setattr(Folder, name, limited(getattr(Folder, name)))
    assert indexed.run("gc")["removed_versions"] == [1]
    assert (indexed.index / RESERVE).exists()


def test_a_run_that_lost_its_lease_stages_nothing(indexed, monkeypatch):
    from psirag_ops.pipeline import publish
    from psirag_ops.work.lease import Lease

    def overtaken(run):
        run.lease.release()
        Lease(run.work, "next", detached=True).take()
        return record_uses(run)

    record_uses = publish.record_uses
    monkeypatch.setattr(publish, "record_uses", overtaken)
    indexed.write("public/new.txt", "zqnew")
    with pytest.raises(PsiragError, match="another run"):
        indexed.run("index")
    assert [path.name for path in (indexed.index / "versions").iterdir()] == ["1"]
