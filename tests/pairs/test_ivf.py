import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from psirag_ops.pairs import ivf
from psirag_ops.pairs.forest import spanning_pairs
from psirag_ops.pairs.space import Space
from tests.support.trees import KINDS, CountingEngine, listed, make_vectors, unit_rows


@pytest.fixture(autouse=True)
def small_cells(monkeypatch):
    monkeypatch.setattr(ivf, "CELL_ROWS", 40)
    monkeypatch.setattr(ivf, "_MAX_CELL_ROWS", 160)
    monkeypatch.setattr(ivf, "_SAMPLE_PER_CELL", 10)
    monkeypatch.setattr(ivf, "PROBES", 6)


def span(vectors, engine, **options):
    return spanning_pairs(vectors, np.zeros(len(vectors), np.int64), engine, **options)


def test_cells_find_most_exact_pairs_for_a_part_of_the_work():
    vectors, exact, approximate = make_vectors("scattered", 6000, 8), CountingEngine(), CountingEngine()
    shared = set(listed(span(vectors, exact))) & set(listed(span(vectors, approximate, exact_up_to=5999)))
    assert len(shared) >= 0.95 * 5999
    assert approximate.compared < exact.compared / 5


@pytest.mark.parametrize("kind", KINDS)
def test_parts_are_joined_into_one_tree_whatever_the_workers(kind):
    vectors = make_vectors(kind, 2500)
    found = span(vectors, CountingEngine(1), exact_up_to=0)
    graph = coo_array((np.ones(2499), (found.first, found.second)), (2500, 2500))
    assert connected_components(graph, directed=False)[0] == 1
    assert listed(span(vectors, CountingEngine(7), exact_up_to=0)) == listed(found)


@pytest.mark.parametrize("spread", [1e-2, 1e-6])
def test_a_crowd_is_split_among_cells(spread):
    rng = np.random.default_rng(0)
    crowd = unit_rows(1 + spread * rng.normal(size=(3000, 24)))
    vectors = rng.permutation(np.concatenate([crowd, make_vectors("scattered", 1000)]))
    tasks = ivf.ivf_tasks(Space(CountingEngine(), vectors, np.arange(4000), vectors.shape[1]))
    homes = [left for blocks in tasks for left, right in blocks if left is right]
    assert max(map(len, homes)) <= 160
    assert sorted(np.concatenate(homes)) == list(range(4000))
