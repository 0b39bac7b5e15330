import numpy as np
import pytest

from psirag_ops.folder import Folder
from psirag_ops.store.embedded import EmbeddedPublisher, EmbeddedStore, shortlist, view, write
from psirag_ops.store.embedded.binary import BinaryVectors
from psirag_ops.store.embedded.int8 import Int8Vectors
from psirag_ops.store.scope import Scope
from tests.store.sample import Sample, chunks, ids
from tests.support.trees import unit_rows

COUNT, ROWS = 40_000, slice(500, 40_000)


@pytest.fixture(autouse=True)
def early_sieve(monkeypatch):
    monkeypatch.setattr("psirag_ops.store.embedded.binary._FIRST_ROWS", 640)


def recall_and_scans(vectors, queries, refs, monkeypatch):
    codes, signs, scanned, scores = Int8Vectors.of(vectors), BinaryVectors.of(vectors), [], Int8Vectors.scores
    monkeypatch.setattr(
        Int8Vectors, "scores", lambda *given: scanned.append(given[2] is ROWS) or scores(*given)
    )
    shares = []
    for query in queries:
        found = shortlist.shortlist(codes, signs, query, ROWS, refs, 120)
        assert set(found) <= set(refs)
        shares.append(np.isin(refs[np.argsort(-vectors[refs] @ query)[:10]], found).mean())
    return np.mean(shares), sum(scanned)


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("dimensions", [200, 520])
def test_signs_spare_the_scan_where_vectors_have_topics(monkeypatch, dimensions, step):
    rng = np.random.default_rng(0)
    topics, offset = rng.normal(size=(300, dimensions)), 2 * rng.normal(size=dimensions)
    vectors = unit_rows(offset + topics[rng.integers(300, size=COUNT)] + rng.normal(size=(COUNT, dimensions)))
    recall, scans = recall_and_scans(vectors, vectors[:40], np.arange(500, COUNT, step), monkeypatch)
    assert recall >= 0.99
    assert scans <= 4


@pytest.mark.parametrize("dimensions", [24, 200])
def test_recall_holds_where_signs_say_little(monkeypatch, dimensions):
    vectors = unit_rows(np.random.default_rng(0).normal(size=(COUNT, dimensions)))
    recall, _ = recall_and_scans(vectors, vectors[:40], np.arange(500, COUNT), monkeypatch)
    assert recall >= 0.98


def test_a_large_version_is_searched_by_binary_quantisation(tmp_path, monkeypatch):
    monkeypatch.setattr(write, "_BINARY_ROWS", 0)
    monkeypatch.setattr(view, "_EXACT_ROWS", 0)
    monkeypatch.setattr("psirag_ops.store.embedded.binary._FIRST_ROWS", 64)
    sample = Sample(chunks(range(800)), 384).publish(EmbeddedPublisher(Folder.at(tmp_path)), 1)
    wanted = sample.visible(Scope(), "chunks")[7]
    assert (tmp_path / "versions/1/signs-words.npy").exists()
    with EmbeddedStore(Folder.at(tmp_path)).view(Scope()) as opened:
        assert ids(opened, opened.nearest(sample.vectors[wanted], 1).refs) == [wanted]
