import math
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from psirag_ops.store.embedded import bm25
from psirag_ops.store.embedded.bm25 import Bm25

WORDS = [f"w{number}" for number in range(300)]
FREQUENCIES = [1 / (rank + 1) for rank in range(len(WORDS))]


def slow_scores(texts, terms):
    usual, scores = np.mean([text.total() for text in texts]), np.zeros(len(texts))
    for term in set(terms):
        holders = sum(term in text for text in texts)
        rarity = math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
        scores += [rarity * t[term] / (t[term] + 1.2 * (0.25 + 0.75 * t.total() / usual)) for t in texts]
    return scores


@pytest.mark.parametrize("share", [1.0, 0.3, 0.002])
def test_skipping_common_terms_changes_no_result(monkeypatch, share):
    monkeypatch.setattr(bm25, "_BATCH", 700)
    rng = random.Random(0)
    words = [rng.choices(WORDS, FREQUENCIES, k=rng.randint(1, 25)) for _ in range(1500)] * 2  # so, ties
    index, texts = Bm25.of(pa.chunked_array([list(map(" ".join, words))])), list(map(Counter, words))
    allowed = np.random.default_rng(0).random(len(texts)) < share
    shortcuts, finish = [], bm25._finish
    monkeypatch.setattr(bm25, "_finish", lambda *given: shortcuts.append(1) or finish(*given))
    for _ in range(60):
        terms, k = [*rng.choices(WORDS, FREQUENCIES, k=4), *rng.sample(WORDS, 2)], rng.choice([1, 5, 40])
        found = []
        for long in (len(texts), 20):
            monkeypatch.setattr(bm25, "_LONG", long)
            found.append([column.tolist() for column in index.best(terms, k, allowed)])
        assert found[0] == found[1]
        expected = slow_scores(texts, terms) * allowed
        refs, scores = found[1]
        assert scores == pytest.approx(expected[refs], abs=1e-5)
        assert scores == pytest.approx(sorted(expected[expected > 0], reverse=True)[:k], abs=1e-5)
    assert shortcuts or share < 0.01
