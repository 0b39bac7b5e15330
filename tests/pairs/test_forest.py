import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psirag_ops.engine.local import LocalEngine
from psirag_ops.pairs.forest import spanning_pairs
from tests.support.trees import KINDS, CountingEngine, listed, make_vectors, naive_pairs

any_vectors = st.builds(
    make_vectors, st.sampled_from(KINDS), st.integers(0, 200), st.integers(2, 40), st.integers(0, 99)
)


def span(vectors, engine=None):
    return spanning_pairs(vectors, np.zeros(len(vectors), np.int64), engine or LocalEngine())


@settings(max_examples=40)
@given(any_vectors)
def test_a_small_set_gives_kruskals_pairs(vectors):
    assert listed(span(vectors)) == naive_pairs(vectors)


@settings(max_examples=60)
@given(any_vectors, st.integers(1, 5))
def test_neighbour_lists_give_kruskals_pairs_in_any_blocks(small_blocks, vectors, workers):
    assert listed(span(vectors, CountingEngine(workers))) == naive_pairs(vectors)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("products", ["native", "float32"])
def test_every_kind_of_product_gives_the_same_pairs_and_scores(monkeypatch, kind, products):
    vectors = make_vectors(kind, 900, 50)
    expected = span(vectors)
    monkeypatch.setattr("psirag_ops.pairs.dense.MAX_ROWS", 1)
    if products == "float32":
        monkeypatch.setattr("psirag_ops.pairs.int8.supported", lambda: False)
    found = span(vectors)
    assert listed(found) == listed(expected)
    assert found.scores.tolist() == expected.scores.tolist()


def test_no_pair_crosses_partitions_of_any_size(monkeypatch):
    monkeypatch.setattr("psirag_ops.pairs.dense.MAX_ROWS", 30)
    sizes = [1, 3, 2, 3, 80, 1, 3, 30, 45, 2]
    vectors = make_vectors("lattice", sum(sizes))
    starts = np.cumsum([0, *sizes])
    expected = [
        (start + one, start + other)
        for start, size in zip(starts.tolist(), sizes, strict=False)
        for one, other in naive_pairs(vectors[start : start + size])
    ]
    found = spanning_pairs(vectors, np.repeat(np.arange(len(sizes)), sizes), LocalEngine())
    assert sorted(listed(found)) == sorted(expected)


def test_copies_are_compared_with_nothing():
    engine = CountingEngine()
    found = span(np.tile(make_vectors("scattered", 3), (2000, 1)), engine)
    assert (len(found.first), engine.compared) == (5999, 0)


def test_a_small_tree_loads_neither_numba_nor_torch():
    code = (
        "import sys, numpy; from psirag_ops.tree import build_tree; build_tree(numpy.eye(500));"
        "print(sorted({'numba', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
