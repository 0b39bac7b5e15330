import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from psirag_ops.evaluate.overlap import overlap
from psirag_ops.evaluate.ranking import ndcg, recall

DOCUMENTS = [f"d{number}" for number in range(15)]
sentences = st.lists(st.sampled_from(["red", "green", "blue", "cyan"]), min_size=1, max_size=80)


def test_recall_is_the_share_of_gold_among_the_first_k():
    gold = {"a": 1, "b": 1, "c": 1, "d": 1}
    assert [recall(["a", "x", "c", "y", "z", "b"], gold, k) for k in (2, 5, 10)] == [0.25, 0.5, 0.75]


def test_ndcg_counts_gold_that_was_never_returned():
    expected = (2 / math.log2(3)) / (2 + 1 / math.log2(3))
    assert ndcg(["x", "a"], {"a": 2, "b": 1}) == pytest.approx(expected)


@given(st.permutations(DOCUMENTS), st.dictionaries(st.sampled_from(DOCUMENTS), st.integers(1, 3), min_size=1))
def test_ndcg_equals_scikit_learns(ranked, gold):
    grades, scores = [gold.get(document, 0) for document in ranked], list(range(len(ranked), 0, -1))
    assert ndcg(ranked, gold) == pytest.approx(ndcg_score([grades], [scores], k=10))


@pytest.mark.parametrize(
    ("answer", "gold", "expected"),
    [
        ("The Eiffel Tower.", ["eiffel  tower"], (1, 1, 0.8)),
        ("20 March 851", ["851", "March 20, 851"], (0, 1, 2 / 3)),
        ("U.S.", ["US"], (1, 1, 0)),
        ("Paris", ["London"], (0, 0, 0)),
        (None, ["London"], (0, 0, 0)),
        ("the", ["A"], (0, 0, 0)),
        ("A", ["a"], (1, 1, 1)),
        ("北京大学。", ["北京大学"], (1, 1, 1)),
        ("在北京", ["北京市"], (0, 2 / 3, 2 / 3)),
        ("３０８分", ["308"], (0, 2 / 3, 2 / 3)),
        ("São Paulo", ["São Paulo"], (1, 1, 1)),
    ],
)
def test_exact_match_f1_and_rouge(answer, gold, expected):
    assert overlap(answer, gold) == pytest.approx(expected)


@given(sentences, sentences)
def test_rouge_l_equals_the_textbook_table(said, wanted):
    table = [[0] * (len(wanted) + 1) for _ in range(len(said) + 1)]
    for i, one in enumerate(said):
        for j, other in enumerate(wanted):
            table[i + 1][j + 1] = table[i][j] + 1 if one == other else max(table[i][j + 1], table[i + 1][j])
    expected = 2 * table[-1][-1] / (len(said) + len(wanted))
    assert overlap(" ".join(said), [" ".join(wanted)]).rouge_l == pytest.approx(expected)
