from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psirag_ops.errors import InputError
from psirag_ops.pairs.score import row_hashes
from psirag_ops.tree import build_tree
from tests.support.trees import KINDS, leaf_sets, make_vectors, naive_parents

REFERENCE = Path(__file__).parents[3] / "shared" / "reference" / "tree-3000.npz"


def assert_valid(tree, count, max_children):
    parents, layers = tree.parents, tree.layers
    assert (parents == -1).sum() == min(count, 1)
    assert layers.tolist()[:count] == [0] * count
    assert (layers[parents[parents >= 0]] == layers[parents >= 0] + 1).all()
    widths = np.bincount(parents[parents >= 0], minlength=len(parents))[count:]
    assert ((widths >= (2 if max_children > 2 else 1)) & (widths <= max_children)).all()


@pytest.mark.skipif(not REFERENCE.exists(), reason="the authors' tree is not beside this checkout")
def test_it_equals_the_authors_tree():
    stored = np.load(REFERENCE)
    built = build_tree(stored["vectors"], max_children=None)
    assert leaf_sets(built.parents, range(3000)) == leaf_sets(stored["parents"], range(3000))


@settings(max_examples=40)
@given(
    st.sampled_from(["scattered", "clustered", "cone", "lattice"]), st.integers(0, 120), st.integers(0, 99)
)
def test_it_equals_the_all_pairs_builder(kind, count, seed):
    vectors = np.unique(make_vectors(kind, count, seed=seed), axis=0)
    vectors, names = vectors[np.argsort(row_hashes(vectors))], range(len(vectors))
    assert leaf_sets(build_tree(vectors, None).parents, names) == leaf_sets(naive_parents(vectors), names)


@settings(max_examples=40)
@given(st.sampled_from(KINDS), st.integers(0, 300), st.sampled_from([2, 3, 5, 40]), st.integers(0, 99))
def test_it_is_valid_and_the_rows_order_changes_nothing(kind, count, max_children, seed):
    vectors = make_vectors(kind, count, seed=seed)
    shuffled = np.random.default_rng(seed).permutation(vectors)
    one, other = build_tree(vectors, max_children), build_tree(shuffled, max_children)
    assert_valid(one, count, max_children)
    assert one.parents[count:].tolist() == other.parents[count:].tolist()
    assert sorted(zip(map(bytes, vectors), one.parents, strict=False)) == sorted(
        zip(map(bytes, shuffled), other.parents, strict=False)
    )


@pytest.mark.parametrize(("count", "parents"), [(0, []), (1, [-1]), (2, [2, 2, -1]), (3, [3, 3, 3, -1])])
@pytest.mark.parametrize("max_children", [None, 40])
def test_the_smallest_trees(count, parents, max_children):
    assert build_tree(make_vectors("scattered", count), max_children).parents.tolist() == parents


@pytest.mark.parametrize("vectors", [np.full((2000, 4), 0.5), np.eye(1100)], ids=["identical", "orthogonal"])
def test_vectors_that_all_tie_give_a_shallow_tree(vectors):
    tree = build_tree(vectors)
    assert_valid(tree, len(vectors), 40)
    assert tree.layers.max() <= 3


def test_any_layout_and_precision_is_read_and_left_unchanged():
    vectors = make_vectors("clustered", 60)
    given_as = np.asfortranarray(vectors.astype(np.float64))
    assert build_tree(given_as).parents.tolist() == build_tree(vectors).parents.tolist()
    assert np.array_equal(given_as, vectors)


@pytest.mark.parametrize(
    ("vectors", "max_children", "message"),
    [
        ([1.0, 0.0], 40, "one vector in each row"),
        ([[1, 0], [np.nan, 0]], 40, "row 1 has length nan"),
        ([[1, 0], [3, 4]], 40, "row 1 has length 5"),
        ([[0, 0]], 40, "row 0 has length 0"),
        ([[1, 0]], 1, "give 2 or more"),
    ],
)
def test_bad_input_is_named(vectors, max_children, message):
    with pytest.raises(InputError, match=message):
        build_tree(vectors, max_children)
