import gzip
import os
import random
from datetime import UTC, datetime

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from psirag_ops.errors import InputError, RefusedError, UnavailableError
from psirag_ops.read import files as reading
from psirag_ops.read import tasks

A, B, C = ({"id": name, "text": f"Text {name}"} for name in "abc")


@pytest.fixture
def parsed(monkeypatch):
    """The paths that have been given to a parser."""
    paths = []

    def parse(task):
        paths.extend(file.path for file in task.files)
        return tasks.parse_files(task)

    monkeypatch.setattr(reading, "parse_files", parse)
    return paths


def test_ids_are_paths_and_copies_stay_documents(files, parsed):
    names = ["2024 [draft]/relatório final.txt", "README", "a/notes.txt", "b/notes.txt"]
    for name in names:
        files.write(name, "The same text.")
    found = files.scan()
    assert list(found.documents) == names
    assert len(set(found.column("content").values())) == len(parsed) == 1


def test_only_new_bytes_are_parsed_whatever_the_clock_says(files, parsed):
    edited, moved = files.write("a.txt", "one"), files.write("b.txt", "two")
    files.scan()
    parsed.clear()
    before = edited.stat()
    edited.write_text("uno")
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    moved.rename(moved.with_name("c.txt"))
    assert files.scan(readers={"c.txt": ["hr"]}).column("text") == {"a.txt": "uno", "c.txt": "two"}
    assert parsed == ["a.txt"]


def test_a_file_that_changes_after_it_is_hashed_is_not_cached_under_its_old_bytes(files, monkeypatch):
    path = files.write("a.txt", "old")
    files.write("copy.txt", "old")
    with monkeypatch.context() as patch:
        patch.setattr(reading, "hash_files", lambda task: (tasks.hash_files(task), path.write_text("new"))[0])
        assert files.scan().column("text") == {"a.txt": "new", "copy.txt": "old"}
    path.write_text("old")
    assert files.scan().column("text") == {"a.txt": "old", "copy.txt": "old"}


def test_a_text_that_was_collected_is_parsed_again(files):
    files.write("a.jsonl", [A])
    files.scan()
    files.run.texts.retain([], before=datetime.now(UTC))
    assert files.scan().column("text") == {"a": "Text a"}


def test_worker_processes_give_the_same_documents(files, monkeypatch):
    for number in range(20):
        files.write(f"{number}.txt", f"Text {number % 15}")
    monkeypatch.setattr(reading, "_WORTH_SHARING", 0)
    assert files.scan().column("text") == {f"{n}.txt": f"Text {n % 15}" for n in range(20)}


def test_what_is_left_out(files):
    for name in (
        "a.txt",
        ".env",
        ".git/x.txt",
        "~$a.docx",
        "old/psirag-index.json",
        "old/b.txt",
        "own/c.txt",
    ):
        files.write(name, "text")
    files.work = files.folder / "own"
    found = files.scan()
    assert (list(found.documents), found.skipped) == (["a.txt"], {})
    assert list(files.scan(hidden=True).documents) == [".git/x.txt", "a.txt"]
    with pytest.raises(InputError, match="index's own folder"):
        files.scan(files.folder / "old")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"include": "*.md"}, "a.md docs/B.MD docs/drafts/d.md"),
        ({"include": ["/*.md"]}, "a.md"),
        ({"include": ["docs"], "exclude": ["drafts/"]}, "docs/B.MD docs/c.txt"),
        ({"exclude": ["./docs/**/*.{md,rst}"]}, "a.md docs/c.txt"),
    ],
)
def test_patterns(files, settings, expected):
    for name in ("a.md", "docs/B.MD", "docs/c.txt", "docs/drafts/d.md"):
        files.write(name, "text")
    assert list(files.scan(**settings).documents) == expected.split()


def test_links_and_other_odd_entries(files, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("private")
    links = {"out.txt": outside, "up": tmp_path, "loop": ".", "in.txt": "hr/pay.txt", "dead.txt": "gone.txt"}
    files.write("hr/pay.txt", "pay")
    for name, target in links.items():
        (files.folder / name).symlink_to(target)
    os.mkfifo(files.folder / "pipe.txt")
    files.write(os.fsdecode(b"caf\xe9.txt"), "text")
    found = files.scan(readers={"hr": ["hr"]})
    assert found.column("readers") == {"hr/pay.txt": ["hr"], "in.txt": ["hr"]}
    assert set(found.skipped) == {"out.txt", "up", "loop", "dead.txt", "pipe.txt", "caf\ufffd.txt"}
    (files.folder / "hr/pay.txt").unlink()
    assert not files.scan().documents


def test_readers_come_from_the_record_or_the_last_matching_pattern(files):
    for name in ("a.txt", "HR/b.txt", "HR/board/c.txt", "Jurídico [2024]/d.txt"):
        files.write(name, "text")
    files.write("HR/rows.jsonl", [A, B | {"readers": ["it"]}])
    found = files.scan(readers={"hr/": "hr", "hr/board": [], "Juri\u0301dico [2024]": ["legal"]})
    assert found.column("readers") == {
        **{"a.txt": None, "HR/b.txt": ["hr"], "HR/board/c.txt": [], "Jurídico [2024]/d.txt": ["legal"]},
        **{"a": ["hr"], "b": ["it"]},
    }


def test_records_without_ids_keep_theirs_when_rows_move(files):
    files.write("a.csv", "text\none\ntwo\ntwo\n")
    before = files.scan().column("text")
    files.write("a.csv", "text\nnew\ntwo\none\ntwo\n")
    assert len(before) == 3
    assert before.items() < files.scan().column("text").items()


def test_a_repeated_id_is_reported_with_both_places_and_never_widens_readers(files):
    rows = [A, A | {"text": "Other", "readers": ["hr"]}, B, B]
    files.write("x.jsonl", rows)
    found = files.scan()
    ((loser, reason),) = found.skipped.items()
    assert {"line 1", "line 2"} == {place for place in ("line 1", "line 2") if place in loser + reason}
    assert found.column("readers") == {"a": ["hr"], "b": None}
    random.Random(1).shuffle(rows)
    files.write("x.jsonl", rows)
    assert files.scan().documents == found.documents


def test_ids_per_file(files):
    files.write("x.jsonl", [A])
    files.write("y.jsonl", [A | {"text": "Other"}])
    assert list(files.scan(ids_per_file=True).documents) == ["x.jsonl#a", "y.jsonl#a"]


def test_an_unreadable_file_keeps_its_text_and_takes_new_readers(files):
    files.write("a.txt", "good")
    files.write("emptied.txt", "good")
    files.write("b.json", '[{"id": "b", "text": "x", "readers": ["it"]}]')
    files.scan()
    files.write("a.txt", bytes(range(256)))
    files.write("emptied.txt", "")
    files.write("b.json", '[{"id": "b", "te')
    for readers in (["hr"], ["legal"]):
        found = files.scan(readers={"*": readers})
        assert found.column("text") == {"a.txt": "good", "b": "x"}
        assert found.column("readers") == {"a.txt": readers, "b": ["it"]}
        assert "last good text" in found.skipped["a.txt"]
    (files.folder / "a.txt").unlink()
    assert list(files.scan().documents) == ["b"]


@pytest.mark.parametrize(
    ("line", "readers"),
    [
        ('{"id": "a", "text": "cut', ["hr", "it"]),
        ('{"id": "a", "readers": ["hr"], "text": "cut', ["hr"]),
        ('{"id": "a", "text": "x", "readers": ["h', []),
        ('{"id": "a", "readers": ["hr"], "text": {}}', ["hr"]),
        ('{"id": "a", "text": "x", "readers": true}', []),
    ],
)
def test_a_broken_line_keeps_its_own_document_and_no_other(files, line, readers):
    files.write("x.jsonl", [A | {"readers": ["hr", "it"]}, B, C])
    files.scan()
    files.write("x.jsonl", [line, C])
    found = files.scan()
    assert found.column("text") == {"a": "Text a", "c": "Text c"}
    assert found.documents["a"].readers == readers


@pytest.mark.parametrize("name", ["x.jsonl", "x.jsonl.gz"])
def test_a_cut_off_file_loses_no_document(files, name):
    data = files.write(name, [{"id": str(n), "text": f"Text {n}"} for n in range(500)]).read_bytes()
    data = gzip.compress(data) if name.endswith(".gz") else data
    files.write(name, data)
    whole = files.scan()
    for length in (len(data) // 2 + 5, len(data) // 3 + 5):
        files.write(name, data[:length])
        found = files.scan()
        assert found.documents == whole.documents
        assert found.skipped


def test_a_missing_source_is_refused_until_confirmed(files):
    with pytest.raises(RefusedError, match="does not exist"):
        files.scan(files.folder / "nowhere")
    assert not files.scan(files.folder / "nowhere", confirmed=True).documents


class Flaky(MemoryFileSystem):
    protocol = "flaky"
    failing = ()

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))

    def ls(self, path, **options):
        return super().ls(self._checked(path), **options)

    def _open(self, path, *args, **options):
        return super()._open(self._checked(path), *args, **options)

    def _checked(self, path):
        if path in self.failing:
            raise ConnectionError("https://user:hunter2@host")
        return path


def test_a_failing_remote_source_never_looks_like_deletion(files, monkeypatch):
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    monkeypatch.setattr(Flaky, "store", {})
    monkeypatch.setattr(Flaky, "pseudo_dirs", [""])
    for name in ("a.txt", "sub/deep/b.txt", "subway.txt"):
        Flaky().pipe_file(f"/docs/{name}", name.encode())
    assert len(files.scan("flaky://docs").documents) == 3
    Flaky().rm_file("/docs/subway.txt")
    monkeypatch.setattr(Flaky, "failing", ("/docs/a.txt", "/docs/sub"))
    found = files.scan("flaky://docs")
    assert list(found.documents) == ["a.txt", "sub/deep/b.txt"]
    assert {"a.txt", "sub"} <= found.skipped.keys()
    assert "hunter2" not in str(found.skipped)
    monkeypatch.setattr(Flaky, "failing", ("/docs",))
    with pytest.raises(UnavailableError):
        files.scan("flaky://docs", confirmed=True)
