import sys

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.pairs.cache import NeighbourCache
from psirag_ops.pairs.forest import spanning_pairs
from tests.support.trees import KINDS, CountingEngine, listed, make_vectors, naive_pairs


class Runs:
    """Refreshes over changing subsets of some vectors, each with the lists of the one before."""

    def __init__(self, path, vectors):
        self.root, self.vectors, self.count = Folder.at(path), vectors, 0

    def refresh(self, rows, origin="model", exact_up_to=sys.maxsize):
        self.count, self.engine = self.count + 1, CountingEngine(2)
        folders = self.root / str(self.count - 1), self.root / str(self.count)
        cache = NeighbourCache(
            *folders,
            origin,
            pa.array([digest(str(row)) for row in rows], pa.string()),
            pa.array([""] * len(rows)),
        )
        partitions = np.zeros(len(rows), np.int64)
        found = spanning_pairs(
            self.vectors[rows], partitions, self.engine, exact_up_to=exact_up_to, cache=cache
        )
        return listed(found)


@settings(max_examples=25)
@given(st.sampled_from(KINDS), st.integers(0, 99), st.lists(st.sampled_from([0, 0.02, 0.2, 0.6]), max_size=6))
def test_any_history_gives_the_pairs_of_a_fresh_build(small_blocks, tmp_path_factory, kind, seed, changes):
    rng = np.random.default_rng(seed)
    runs = Runs(tmp_path_factory.mktemp("runs"), make_vectors(kind, 220, seed=seed))
    held = rng.random(220) < 0.7
    for share in [0, *changes]:
        held ^= rng.random(220) < share
        assert runs.refresh(np.flatnonzero(held)) == naive_pairs(runs.vectors[held])


def test_a_refresh_compares_only_what_changed_with_the_rest(tmp_path):
    runs = Runs(tmp_path, make_vectors("scattered", 3030))
    runs.refresh(np.arange(3000))
    assert runs.engine.compared >= 3000 * 3000 // 2
    runs.refresh(np.arange(30, 3030))
    assert runs.engine.compared <= 2 * 30 * 3000


def test_another_encoders_lists_are_not_used(small_blocks, tmp_path):
    runs = Runs(tmp_path, make_vectors("scattered", 100))
    runs.refresh(np.arange(100))
    runs.vectors = make_vectors("scattered", 100, seed=1)
    assert runs.refresh(np.arange(100), origin="another") == naive_pairs(runs.vectors)


def test_approximate_lists_keep_a_tree_steady_but_never_pass_for_exact(monkeypatch, tmp_path):
    monkeypatch.setattr("psirag_ops.pairs.ivf.CELL_ROWS", 20)
    monkeypatch.setattr("psirag_ops.pairs.ivf.PROBES", 3)
    runs, rows = Runs(tmp_path / "a", make_vectors("scattered", 2010)), np.arange(2000)
    exact = Runs(tmp_path / "b", runs.vectors).refresh(rows)
    first = runs.refresh(rows, exact_up_to=0)
    assert first != exact
    assert runs.refresh(rows, exact_up_to=0) == first

    moved = {(one + 10, other + 10) for one, other in runs.refresh(rows + 10, exact_up_to=0)}
    assert len(moved & set(first)) > 0.97 * len(first)
    assert runs.engine.compared <= 2 * 10 * 2000
    assert runs.refresh(rows) == exact


def test_tight_clusters_are_not_searched_again_when_nothing_near_them_changed(tmp_path):
    runs = Runs(tmp_path, make_vectors("clustered", 2001))
    runs.refresh(np.arange(2000))
    assert runs.engine.compared > 2000 * 2000  # their lists lead nowhere, so most rows looked twice
    runs.refresh(np.arange(2001))
    assert runs.engine.compared < 20 * 2000
