"""Recall and nDCG of ranked documents, as trec_eval defines them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from psirag_ops.evaluate.dataset import Question
from psirag_ops.search.hits import Hit

CUTOFFS = (2, 5, 10)
DEPTH = max(CUTOFFS)


def documents_of(hits: Iterable[Hit]) -> list[str]:
    """Each document at the place of its first hit. An abstract belongs to none."""
    return list(dict.fromkeys(hit.document_id for hit in hits if hit.document_id is not None))


def recall(ranked: Sequence[str], gold: Mapping[str, float], k: int | None = None) -> float:
    return len(gold.keys() & ranked[:k]) / len(gold)


def ndcg(ranked: Sequence[str], gold: Mapping[str, float], k: int = DEPTH) -> float:
    gained = _discounted(gold.get(document, 0.0) for document in ranked[:k])
    return gained / _discounted(sorted(gold.values(), reverse=True)[:k])


def mean_recall(
    rankings: Sequence[Sequence[str]], questions: Sequence[Question], k: int | None = None
) -> float:
    return fmean(recall(ranked, asked.gold, k) for ranked, asked in zip(rankings, questions, strict=True))


def _discounted(grades: Iterable[float]) -> float:
    return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))
