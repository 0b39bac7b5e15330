import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psirag_ops.tree.split import Limits, split_by_similarity, split_in_order
from tests.support.trees import KINDS, make_vectors, unit_rows


def keys_for(count):
    return np.sort(np.random.default_rng(0).integers(2**63, size=count).astype(np.uint64))


def spokes(count, topics):
    """A hub, and children that are all more like it than like those of their own topic."""
    rng = np.random.default_rng(1)
    topic = rng.integers(topics, size=count)
    hub, leaning = rng.normal(size=128), 0.15 * rng.normal(size=(topics, 128))[topic]
    rows = hub + leaning + 0.2 * rng.normal(size=(count, 128))
    rows[0] = hub + 0.1 * leaning[0]
    return unit_rows(rows), topic


@settings(max_examples=60)
@given(
    st.sampled_from(KINDS),
    st.lists(st.sampled_from([1, 30, 200, 999, 1000]), min_size=2, max_size=150),
    st.integers(2, 40),
    st.booleans(),
)
def test_parts_fit_and_hold_each_child_once(kind, tokens, max_children, in_order):
    count, tokens, limits = len(tokens), np.array(tokens), Limits(max_children, 1000)
    vectors = make_vectors(kind, count)
    if in_order:
        parts = split_in_order(vectors, tokens, limits)
        assert all(np.ptp(part) == len(part) - 1 for part in parts)
    else:
        parts = split_by_similarity(vectors, keys_for(count), tokens, limits)
    assert sorted(np.concatenate(parts)) == list(range(count))
    assert all(0 < len(part) <= max_children and tokens[part].sum() <= 1000 for part in parts)


def test_similar_children_stay_together():
    vectors, topic = spokes(150, 6)
    parts = split_by_similarity(vectors, keys_for(150), np.ones(150, np.int64), Limits(40))
    assert len(parts) <= 8
    assert all(len(set(topic[part[part > 0]])) == 1 for part in parts)


def test_runs_break_where_the_subject_changes():
    vectors, topic = spokes(90, 3)
    order = np.argsort(topic)
    parts = split_in_order(vectors[order], np.ones(90, np.int64), Limits(40))
    assert sorted(sorted(set(topic[order][part])) for part in parts) == [[0], [1], [2]]


@pytest.mark.parametrize(
    "vectors", [spokes(400, 1)[0], spokes(400, 7)[0], np.full((400, 4), 0.5, np.float32)]
)
def test_a_child_that_goes_changes_few_parts(vectors):
    keys = keys_for(400)

    def parts(rows):
        found = split_by_similarity(vectors[rows], keys[rows], np.ones(len(rows), np.int64), Limits(20))
        return {tuple(rows[part]) for part in found}

    before = parts(np.arange(400))
    changed = [len(parts(np.delete(np.arange(400), gone)) - before) for gone in range(0, 400, 20)]
    assert len(before) >= 20
    assert np.mean(changed) <= 3
