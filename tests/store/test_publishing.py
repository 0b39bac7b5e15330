"""Conformance: each store shows one whole version, whatever was published, rolled back or removed before."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from psirag_ops.errors import ConflictError, PsiragError
from psirag_ops.store.scope import OPERATOR, Scope
from psirag_ops.tables import DOCUMENTS
from psirag_ops.user_cache import content_name
from tests.store.sample import NOW, Chunk, Sample, assert_shows, chunks, ids, unit

FIRST, SECOND, THIRD = (Sample(chunks(numbers)) for numbers in (range(40), range(10, 50), range(5, 45)))


@pytest.fixture
def publisher(place):
    with place.publisher() as publisher:
        yield publisher


def assert_live(place, sample, version, scope=OPERATOR):
    assert place.store.status().live == version
    with place.store.view(scope) as view:
        assert view.manifest.version == version
        assert_shows(view, sample, scope)


def kept(place):
    return [manifest.version for manifest in place.store.status().versions]


def test_a_store_says_that_nothing_is_published(place):
    with pytest.raises(PsiragError, match="psirag index"):
        place.store.status()
    with pytest.raises(PsiragError, match="psirag index"), place.store.view(OPERATOR):
        pass
    with place.publisher() as publisher:
        FIRST.stage(publisher, 1)
        assert publisher.status() is None
        with pytest.raises(PsiragError, match="psirag index"), place.store.view(OPERATOR):
            pass
        FIRST.switch(publisher, 1, None)
    assert_live(place, FIRST, 1)


def test_a_staged_version_is_unseen_and_its_number_can_be_used_again(place, publisher):
    FIRST.publish(publisher, 1)
    SECOND.stage(publisher, 2)
    assert_live(place, FIRST, 1)
    assert kept(place) == [1]
    THIRD.publish(publisher, 2)
    assert_live(place, THIRD, 2)
    assert place.store.status() == publisher.status()
    assert publisher.status().versions == (FIRST.manifest(1), THIRD.manifest(2))


def test_the_pointer_moves_only_from_the_expected_version(place, publisher):
    FIRST.publish(publisher, 1)
    SECOND.stage(publisher, 2)
    for expected in (None, 2):
        with pytest.raises(ConflictError):
            SECOND.switch(publisher, 2, expected)
    with pytest.raises(ConflictError):
        SECOND.stage(publisher, 1)
    with pytest.raises(PsiragError, match="version 9"):
        SECOND.switch(publisher, 9, 1)
    assert_live(place, FIRST, 1)
    FIRST.switch(publisher, 1, 1, NOW + timedelta(days=1))
    assert place.store.status().refreshed == NOW + timedelta(days=1)


def test_publishing_after_a_rollback(place, publisher):
    FIRST.publish(publisher, 1)
    SECOND.publish(publisher, 2)
    FIRST.switch(publisher, 1, 2)
    assert_live(place, FIRST, 1)
    THIRD.publish(publisher, 3)
    assert_live(place, THIRD, 3)
    SECOND.switch(publisher, 2, 3)
    assert_live(place, SECOND, 2)


def test_removing_a_version_in_the_middle_and_never_the_live_one(place, publisher):
    for version, sample in enumerate((FIRST, SECOND, THIRD), 1):
        sample.publish(publisher, version)
    publisher.retain([1])
    assert kept(place) == [1, 3]
    assert_live(place, THIRD, 3)
    FIRST.switch(publisher, 1, 3)
    publisher.retain([])
    assert kept(place) == [1]
    assert_live(place, FIRST, 1)
    SECOND.publish(publisher, 2)
    assert_live(place, SECOND, 2)


def test_an_open_view_outlives_its_version(place, publisher):
    FIRST.publish(publisher, 1)
    with place.store.view(OPERATOR) as view:
        SECOND.publish(publisher, 2)
        publisher.retain([])
        assert kept(place) == [2]
        assert_live(place, SECOND, 2)
        assert_shows(view, FIRST, OPERATOR)


def test_new_readers_and_metadata_take_effect(place, publisher):
    FIRST.publish(publisher, 1)
    changed = Sample([replace(c, readers=["board"], metadata={"year": c.number}) for c in chunks(range(40))])
    changed.publish(publisher, 2)
    assert changed.rows.keys() == FIRST.rows.keys()
    for scope in (
        Scope(),
        Scope.of(["board"]),
        Scope.of(["board"], "year<9"),
        Scope.of(["board"], "team=t0"),
    ):
        assert_live(place, changed, 2, scope)


def test_the_encoder_may_change_and_change_back(place, publisher):
    FIRST.publish(publisher, 1)
    wide = Sample(chunks(range(40)), dimensions=4096).publish(publisher, 2)
    with place.store.view(OPERATOR) as view:
        name = next(iter(wide.rows))
        assert ids(view, view.nearest(wide.vectors[name], 1).refs) == [name]
    assert_live(place, wide, 2)
    FIRST.switch(publisher, 1, 2)
    assert_live(place, FIRST, 1)
    SECOND.publish(publisher, 3)
    publisher.retain([])
    assert_live(place, SECOND, 3)


def test_a_corpus_may_be_empty(place, publisher):
    for version, sample in enumerate((Sample([]), Sample(chunks([0])), Sample([])), 1):
        sample.publish(publisher, version)
        publisher.retain([])
        assert_live(place, sample, version)
    with place.store.view(OPERATOR) as view:
        assert len(view.branches(None, unit("query", 16)).refs) == 0


def test_equal_scores_rank_by_ref(place, publisher):
    sample = Sample([Chunk(number, f"same only{number}") for number in range(30)])
    sample.vectors = dict.fromkeys(sample.rows, unit("same", 16))
    sample.publish(publisher, 1)
    with place.store.view(OPERATOR) as view:
        first = list(sample.rows)[:5]
        assert ids(view, view.matching(["same"], 5).refs) == first
        assert ids(view, view.nearest(unit("query", 16), 5).refs) == first


def test_a_store_asks_only_for_the_rows_that_it_lacks(publisher):
    FIRST.publish(publisher, 1)
    edited = Sample([*chunks(range(39)), *chunks([39], "edited")])
    assert edited.stage(publisher, 2).asked["nodes"] == len(edited.rows.keys() - FIRST.rows.keys()) == 4


def test_the_publisher_reads_staged_and_kept_versions(publisher):
    FIRST.publish(publisher, 1)
    SECOND.publish(publisher, 2)
    THIRD.stage(publisher, 3)
    for version, sample in enumerate((FIRST, SECOND, THIRD), 1):
        with publisher.view(version) as view:
            assert_shows(view, sample, OPERATOR)
    documents = [{name: row[name] for name in DOCUMENTS.names} for _, row in sorted(FIRST.documents.items())]
    assert publisher.documents(1).to_pylist() == documents
    assert publisher.verify(1, thorough=True) == publisher.verify(2, thorough=False) == []
    assert set(publisher.counts(1).values()) == {len(FIRST.rows)}


def test_queries_see_an_amended_manifest(place, publisher):
    FIRST.publish(publisher, 1)
    assert_live(place, FIRST, 1)
    publisher.switch(
        tuned := FIRST.manifest(1).model_copy(update={"ranker": {"a": 1}}), expected=1, refreshed=NOW
    )
    with place.store.view(OPERATOR) as view:
        assert view.manifest == tuned == place.store.status().manifest


def test_metadata_of_any_size_comes_back(place, publisher):
    made = [Chunk(number, f"w0 only{number}", metadata={"html": "<p>é" * 10**number}) for number in range(6)]
    Sample(made).publish(publisher, 1)
    with place.store.view(OPERATOR) as view:
        places = [node.occurrences[0] for node in view.scan() if not node.layer]
    assert {each.source: each.metadata for each in places} == {f"{c.number}.txt": c.metadata for c in made}


def test_queries_get_the_encoder_file_of_their_version(place, publisher, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path / "cache")
    FIRST.publish(publisher, 1)
    with place.store.view(OPERATOR) as view:
        assert view.encoder_file() is None
    for version, size in ((2, 9 << 20), (3, 10)):
        content = random.Random(size).randbytes(size)
        (file := tmp_path / content_name(content, ".onnx")).write_bytes(content)
        Sample(chunks(range(4)), encoder_file=file).publish(publisher, version)
        publisher.retain([])
        with place.store.view(OPERATOR) as view:
            assert view.encoder_file() != file
            assert view.encoder_file().read_bytes() == file.read_bytes()


def test_a_dropped_corpus_is_gone_and_can_start_again(place):
    with place.publisher() as publisher:
        FIRST.publish(publisher, 1)
        assert_live(place, FIRST, 1)
        publisher.drop()
    with pytest.raises(PsiragError, match="psirag index"):
        place.store.status()
    with place.publisher() as publisher:
        SECOND.publish(publisher, 1)
    assert_live(place, SECOND, 1)


@pytest.mark.parametrize("seed", range(2))
def test_any_history_leaves_each_kept_version_whole(place, publisher, seed):
    rng = random.Random(seed)
    samples, live = {1: FIRST.publish(publisher, 1)}, 1
    for action in rng.choices(["publish", "abandon", "switch", "retain"], [4, 2, 3, 2], k=16):
        fresh = Sample(
            chunks(n for family in rng.sample(range(6), 4) for n in range(4 * family, 4 * family + 4))
        )
        if action == "publish":
            live = max(samples) + 1
            samples[live] = fresh.publish(publisher, live)
        elif action == "abandon":
            fresh.stage(publisher, max(samples) + 1)
        elif action == "switch":
            chosen = rng.choice(list(samples))
            samples[chosen].switch(publisher, chosen, live)
            live = chosen
        else:
            publisher.retain(wanted := [version for version in samples if rng.random() < 0.5])
            samples = {version: samples[version] for version in sorted({*wanted, live})}
        assert kept(place) == list(samples)
        assert_live(place, samples[live], live)
        for version, sample in samples.items():
            assert set(publisher.counts(version).values()) == {len(sample.rows)}
