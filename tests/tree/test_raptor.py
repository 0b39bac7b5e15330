from importlib.util import find_spec

import numpy as np
import pytest

from psirag_ops.errors import PsiragError
from psirag_ops.pipeline.refresh import plan
from psirag_ops.tree.raptor import Layer
from psirag_ops.tree.split import Limits
from tests.support.corpus import sample_documents
from tests.support.require import require
from tests.support.trees import make_vectors, unit_rows


@pytest.fixture(autouse=True)
def _extra(arrow_checks):
    require(find_spec("umap"), "needs psirag-ops[raptor]")


def clusters(vectors, limits, seed=0):
    keys = np.sort(np.random.default_rng(0).integers(2**63, size=len(vectors)).astype(np.uint64))
    return [rows.tolist() for rows in Layer(vectors, keys, np.full(len(vectors), 100), limits).clusters(seed)]


def test_clusters_follow_topics_fit_the_limit_and_repeat_with_the_seed():
    rng, topics = np.random.default_rng(0), np.arange(60) % 3
    vectors = unit_rows(rng.normal(size=(3, 24))[topics] + 0.2 * rng.normal(size=(60, 24)))
    found = clusters(vectors, Limits(40, 800))
    assert {row for rows in found for row in rows} == set(range(60))
    assert all(len(rows) <= 8 and len(set(topics[rows])) == 1 for rows in found)
    assert clusters(vectors, Limits(40, 800)) == found


@pytest.mark.parametrize(
    "vectors",
    [make_vectors("scattered", 2), make_vectors("scattered", 12), np.eye(14), np.full((300, 4), 0.5)],
    ids=["two", "twelve", "orthogonal", "identical"],
)
def test_a_degenerate_layer_still_shrinks(vectors):
    found = clusters(vectors.astype(np.float32), Limits(40, 3500))
    assert {row for rows in found for row in rows} == set(range(len(vectors)))
    assert len(found) < len(vectors)
    assert max(map(len, found)) <= 35


def test_an_index_has_one_root_and_a_rerun_of_the_same_layers_writes_nothing(build):
    corpus = build(builder="raptor")
    corpus.write(documents := sample_documents(40))
    estimated = plan(corpus.settings()).abstracts_to_write
    corpus.refresh()
    nodes = corpus.nodes()
    assert len({node.id for node in nodes} - {child for node in nodes for child in node.children}) == 1
    assert (nodes[-1].size, nodes[-1].layer > 1) == (40, True)
    assert all(node.text for node in nodes)
    assert estimated / 3 <= len(nodes) - 40 <= estimated * 3

    assert corpus.refresh([*documents, documents[0] | {"id": "copy"}]).abstracted == 0
    assert [node.id for node in corpus.nodes()] == [node.id for node in nodes]


def test_a_chunk_between_two_clusters_gets_both_as_parents(build, monkeypatch):
    class Overlapping:
        def predict_proba(self, points):
            return np.repeat([[1, 0], [0.85, 0.15], [0, 1]], [7, 1, len(points) - 8], axis=0)

    monkeypatch.setattr("psirag_ops.tree.raptor._best_mixture", lambda *_: Overlapping())
    nodes = build(sample_documents(15), builder="raptor").nodes()
    assert [len(node.children) for node in nodes if node.layer] == [8, 8, 2]
    assert nodes[-1].size == 15


@pytest.mark.parametrize("count", [1, 2])
def test_the_smallest_corpora(build, count):
    assert len(build(sample_documents(count), builder="raptor").nodes()) == 2 * count - 1


def test_past_the_last_layer_the_rest_is_joined_under_one_root(build, monkeypatch):
    monkeypatch.setattr(Layer, "clusters", lambda layer, *_: np.array_split(np.arange(len(layer.keys)), 15))
    nodes = build(sample_documents(30), builder="raptor", tree={"raptor_max_layers": 1}).nodes()
    assert (nodes[-1].layer, len(nodes[-1].children)) == (2, 15)


def test_without_the_extra_it_says_what_to_install(build, monkeypatch):
    monkeypatch.setattr("psirag_ops.tree.raptor.find_spec", lambda _: None)
    with pytest.raises(PsiragError, match="`raptor` extra"):
        build(sample_documents(3), builder="raptor")
