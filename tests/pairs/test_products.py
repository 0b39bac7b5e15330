import numpy as np
import pytest

from psirag_ops.pairs import int8
from psirag_ops.pairs.compare import FloatProducts
from psirag_ops.pairs.score import gather
from tests.support.trees import KINDS, make_vectors, unit_rows


def ceilings_less_scores(products, vectors):
    left, right = np.arange(101), np.arange(80, len(vectors))
    vectors = gather(vectors, np.arange(len(vectors)))
    made, tile = products(vectors, left, right), np.empty((384, 384), np.float32)
    made.tile(slice(0, 384), slice(0, 384), tile)
    ceilings = tile[: len(left), : len(right)] * np.outer(made.left_terms[:, 0], made.right_terms[:, 0])
    ceilings += np.add.outer(made.left_terms[:, 1], made.right_terms[:, 1])
    return ceilings - vectors[left].astype(np.float64) @ vectors[right].astype(np.float64).T


@pytest.fixture(params=[FloatProducts, int8.ByteProducts])
def products(request):
    if request.param is int8.ByteProducts and not int8.supported():
        pytest.skip("this processor has no AVX-512 VNNI")
    return request.param


@pytest.mark.parametrize("dimensions", [1, 7, 384, 4096])
@pytest.mark.parametrize("kind", KINDS)
def test_a_ceiling_is_above_the_score_and_close_to_it(products, kind, dimensions):
    gaps = ceilings_less_scores(products, make_vectors(kind, 250, dimensions))
    assert 0 <= gaps.min() <= gaps.max() < 0.05


def test_a_ceiling_holds_when_one_coordinate_dwarfs_the_rest(products):
    rows = np.random.default_rng(0).random((250, 384))
    rows[:, 0] = np.resize([300, -300], 250)
    assert ceilings_less_scores(products, unit_rows(rows)).min() >= 0


def test_scores_do_not_depend_on_the_order_of_summation():
    vectors = gather(make_vectors("cone", 50, 1024), np.arange(50)).astype(np.float64)
    assert np.array_equal(vectors @ vectors.T, (vectors[:, None, ::-1] * vectors[:, ::-1]).cumsum(2)[..., -1])
