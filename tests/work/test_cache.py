from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from psirag_ops.arrays import prefixes
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.work import cache as module
from psirag_ops.work.cache import Cache

SCHEMA = pa.schema([("key", pa.string()), ("value", pa.int64())])


def rows(*pairs):
    return pa.Table.from_pylist([{"key": digest(key), "value": value} for key, value in pairs], SCHEMA)


def contents(cache, keys="abcdefgh"):
    found, names = {}, {digest(key): key for key in keys}
    for row in cache.get(list(names)).to_pylist():
        found.setdefault(names[row["key"]], []).append(row["value"])
    return found


def short(keys):
    return prefixes(pa.array(map(digest, keys), pa.string()))


@pytest.fixture
def cache(tmp_path):
    return Cache(Folder.at(tmp_path / "odd [name] *"), SCHEMA)


def test_the_first_write_wins_with_all_its_rows(cache):
    cache.put(rows(("a", 1), ("a", 2), ("b", 3)))
    cache.put(rows(("a", 9), ("c", 4)))
    assert contents(cache) == {"a": [1, 2], "b": [3], "c": [4]}
    assert cache.missing(list(map(digest, "daed"))) == list(map(digest, "de"))


def test_a_writer_keeps_what_it_was_given_when_the_block_fails(cache):
    def work():
        with cache.writer() as writer:
            writer.add(rows(("a", 1)))
            writer.add(rows(("a", 2), ("b", 3)))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work()
    assert contents(cache) == {"a": [1], "b": [3]}


def test_retain_spares_what_is_newer_than_the_limit_and_removes_half_written_files(cache):
    cache.put(rows(("a", 1), ("b", 2)))
    limit = datetime.now(UTC)
    cache.put(rows(("c", 3)))
    cache.folder.write("killed.partial", b"half")
    cache.retain(short("a"), before=limit)
    assert contents(cache) == {"a": [1], "c": [3]}
    assert all(name.endswith(".parquet") for name in cache.folder.names())


def test_a_lookup_opens_only_the_segments_that_it_needs(cache, monkeypatch):
    for number in range(60):
        cache.put(rows((str(number), number)))
    assert not cache.missing([digest("7")])
    opened, parquet = [], Folder.parquet
    monkeypatch.setattr(Folder, "parquet", lambda folder, name: opened.append(name) or parquet(folder, name))
    cache.put(rows(("new", 1)))
    assert contents(cache, ["7", "new"]) == {"7": [7], "new": [1]}
    assert len(opened) == 3  # the new segment's keys, and a row of each of two
    cache.compact()
    assert (len(cache.folder.names()), contents(cache, ["7", "59"])) == (1, {"7": [7], "59": [59]})


def test_of_a_segment_with_a_flipped_bit_only_the_entries_in_that_row_group_are_lost(cache, monkeypatch):
    monkeypatch.setattr(module, "GROUP_ROWS", 2)
    cache.put(rows(("a", 1), ("b", 2), ("b", 3), ("c", 0x0123456789ABCD), ("d", 5), ("e", 6), ("f", 7)))
    (path,) = Path(cache.folder.path).iterdir()
    stored = path.read_bytes()
    path.write_bytes(stored.replace(bytes.fromhex("cdab8967"), bytes.fromhex("cdab8966")))
    with pytest.raises(DamagedError, match=path.name):
        contents(cache)
    assert cache.salvage(lambda _: True) == [str(path)]
    assert contents(cache) == {"a": [1], "e": [6], "f": [7]}  # `d` may have begun in the lost group


keys = st.sampled_from("abcdefgh")


@examples(max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.lists(keys, max_size=9)), max_size=10))
def test_a_cache_behaves_like_a_dictionary_that_never_overwrites(tmp_path_factory, steps):
    cache, model = Cache(Folder.at(tmp_path_factory.mktemp("cache")), SCHEMA), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "GROUP_ROWS", 2)
        patch.setattr(module, "_MAX_SMALL_SEGMENTS", 2)
        for number, (retain, chosen) in enumerate(steps):
            if retain:
                cache.retain(short(chosen), before=datetime.now(UTC))
                model = {key: values for key, values in model.items() if key in chosen}
            else:
                pairs = [(key, 100 * number + place) for place, key in enumerate(chosen)]
                cache.put(rows(*pairs))
                model = {key: [value for k, value in pairs if k == key] for key in chosen} | model
            assert contents(cache) == model
            assert contents(cache, "bg") == {key: model[key] for key in "bg" if key in model}
