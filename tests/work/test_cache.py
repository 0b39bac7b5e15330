from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from psirag_ops.folder import Folder
from psirag_ops.work import cache as module
from psirag_ops.work.cache import Cache

SCHEMA = pa.schema([("key", pa.string()), ("value", pa.int64())])


def rows(*pairs):
    return pa.Table.from_pylist([{"key": key, "value": value} for key, value in pairs], SCHEMA)


def contents(cache, keys="abcdefgh"):
    found = {}
    for row in cache.get(list(keys)).to_pylist():
        found.setdefault(row["key"], []).append(row["value"])
    return found


@pytest.fixture
def cache(tmp_path):
    return Cache(Folder.at(tmp_path / "odd [name] *"), SCHEMA)


def test_the_first_write_wins_with_all_its_rows(cache):
    cache.put(rows(("a", 1), ("a", 2), ("b", 3)))
    cache.put(rows(("a", 9), ("c", 4)))
    assert contents(cache) == {"a": [1, 2], "b": [3], "c": [4]}
    assert cache.missing(["d", "a", "e", "d"]) == ["d", "e"]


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
    cache.retain(["a"], before=limit)
    assert contents(cache) == {"a": [1], "c": [3]}
    assert all(name.endswith(".parquet") for name in cache.folder.names())


keys = st.sampled_from("abcdefgh")


@examples(max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.lists(keys, max_size=9)), max_size=10))
def test_a_cache_behaves_like_a_dictionary_that_never_overwrites(tmp_path_factory, steps):
    cache, model = Cache(Folder.at(tmp_path_factory.mktemp("cache")), SCHEMA), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_GROUP_ROWS", 2)
        patch.setattr(module, "_MAX_SMALL_SEGMENTS", 2)
        for number, (retain, chosen) in enumerate(steps):
            if retain:
                cache.retain(chosen, before=datetime.now(UTC))
                model = {key: values for key, values in model.items() if key in chosen}
            else:
                pairs = [(key, 100 * number + place) for place, key in enumerate(chosen)]
                cache.put(rows(*pairs))
                model = {key: [value for k, value in pairs if k == key] for key in chosen} | model
            assert contents(cache) == model
            assert contents(cache, "bg") == {key: model[key] for key in "bg" if key in model}
