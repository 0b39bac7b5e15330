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


def test_lists_built_in_blocks_give_lucenes_scores(monkeypatch):
    monkeypatch.setattr(bm25, "_BATCH", 70)
    rng = random.Random(0)
    words = [rng.choices(WORDS, FREQUENCIES, k=rng.randint(1, 25)) for _ in range(300)]
    index, texts = Bm25.of(pa.chunked_array([list(map(" ".join, words))])), list(map(Counter, words))
    for _ in range(20):
        terms = [*rng.choices(WORDS, FREQUENCIES, k=4), *rng.sample(WORDS, 2)]
        assert index.scores(terms, len(texts)) == pytest.approx(slow_scores(texts, terms), abs=1e-5)
