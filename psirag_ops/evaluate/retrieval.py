"""How many gold documents a search finds, and how fast."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from psirag_ops.errors import InputError
from psirag_ops.evaluate.dataset import Dataset
from psirag_ops.evaluate.ranking import CUTOFFS, DEPTH, documents_of, mean_recall, ndcg
from psirag_ops.search import Hits, search, search_many
from psirag_ops.search.query import MAX_K
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import View

if TYPE_CHECKING:
    from psirag_ops.progress import Advance

_WARM_UP = 3
_BATCH = 256


@dataclass(frozen=True)
class RetrievalScores:
    """Means over the questions, from 0 to 1."""

    queries: int
    recall: Mapping[int, float]
    """By cutoff: 2, 5 and 10."""
    ndcg: float
    p50_ms: float | None
    p95_ms: float | None
    """Of a search for ten hits, query encoding included; None if the questions were not timed."""

    def to_json(self) -> dict[str, float | None]:
        return {
            "queries": self.queries,
            **{f"recall@{k}": share for k, share in self.recall.items()},
            f"ndcg@{DEPTH}": self.ndcg,
            "p50_ms": self.p50_ms,
            "p95_ms": self.p95_ms,
        }


def score_retrieval(
    view: View,
    dataset: Dataset,
    settings: SearchSettings,
    *,
    timed: bool = True,
    advance: "Advance" = lambda _: None,
) -> RetrievalScores:
    """Without `timed`, questions are encoded in batches, which is quicker and gives no latency.

    Raises `InputError` if no gold document is in `view`: a score of zero would blame the search.
    """
    texts = [question.text for question in dataset.questions]
    rankings: list[list[str]] = []
    milliseconds: list[float] = []
    found = _one_by_one(view, texts, settings, milliseconds) if timed else _in_batches(view, texts, settings)
    for text, hits in zip(texts, found, strict=True):
        rankings.append(_deepened(view, text, hits, settings))
        advance(1)
    if not mean_recall(rankings, dataset.questions):
        absent_gold(view, dataset)
    p50, p95 = np.percentile(milliseconds, [50, 95]).tolist() if timed else (None, None)
    pairs = zip(rankings, dataset.questions, strict=True)
    return RetrievalScores(
        queries=len(texts),
        recall={k: mean_recall(rankings, dataset.questions, k) for k in CUTOFFS},
        ndcg=fmean(ndcg(ranked, question.gold) for ranked, question in pairs),
        p50_ms=p50,
        p95_ms=p95,
    )


def absent_gold(view: View, dataset: Dataset) -> set[str]:
    """The gold documents that `view` lacks. Raises `InputError` if that is all of them."""
    absent, example = dataset.gold, None
    for node in view.scan():
        if node.layer or not absent:
            break
        absent -= {place.document_id for place in node.occurrences}
        example = example or node.occurrences[0].document_id
    if absent == dataset.gold:
        advice = (
            f"it names documents like {min(absent)!r}, and the index like {example!r}. Index the data "
            "set's own corpus, or name the groups that may read it with --as"
            if example
            else "no document is in scope. Name the caller's groups with --as, or widen --where"
        )
        raise InputError(f"none of the gold documents of {dataset.name} is in the index: {advice}")
    return absent


def _one_by_one(
    view: View, texts: Sequence[str], settings: SearchSettings, milliseconds: list[float]
) -> Iterator[Hits]:
    for text in texts[-_WARM_UP:]:  # loads the models and opens the store's files
        search(view, text, DEPTH, settings)
    for text in texts:
        began = time.perf_counter()
        hits = search(view, text, DEPTH, settings)
        milliseconds.append(1000 * (time.perf_counter() - began))
        yield hits


def _in_batches(view: View, texts: Sequence[str], settings: SearchSettings) -> Iterator[Hits]:
    for start in range(0, len(texts), _BATCH):
        yield from search_many(view, texts[start : start + _BATCH], DEPTH, settings)


def _deepened(view: View, text: str, hits: Hits, settings: SearchSettings) -> list[str]:
    """The documents of `hits`, then those of longer searches: one long document can fill many hits."""
    ranked, k = documents_of(hits), DEPTH
    while len(ranked) < DEPTH and len(hits) == k < MAX_K:
        k = min(5 * k, MAX_K)
        hits = search(view, text, k, settings)
        ranked = list(dict.fromkeys(ranked + documents_of(hits)))
    return ranked[:DEPTH]
