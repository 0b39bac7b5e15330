"""Reordering the best results with a cross-encoder."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from psirag_ops.errors import PsiragError

if TYPE_CHECKING:
    from sentence_transformers import CrossEncoder

_MAX_QUERY_CHARACTERS = 2000
_one_at_a_time = threading.Lock()  # the model's tokenizer changes its own settings in each call


def relevance(model: str, query: str, texts: Sequence[str]) -> list[float]:
    pairs = [(query[:_MAX_QUERY_CHARACTERS], text) for text in texts]
    with _one_at_a_time:
        scores = _load(model).predict(pairs, batch_size=8, show_progress_bar=False)
    return [float(score) for score in scores]


@lru_cache(maxsize=2)
def _load(model: str) -> "CrossEncoder":
    from sentence_transformers import CrossEncoder
    from transformers.utils import logging

    from psirag_ops.embed.model import precision

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        loaded: CrossEncoder = CrossEncoder(model, model_kwargs={"dtype": precision()})
    except (OSError, ValueError) as error:
        raise PsiragError(
            f"cannot load the reranker {model} ({str(error).splitlines()[0]}); check the setting `reranker`"
        ) from error
    if loaded.num_labels != 1:
        raise PsiragError(f"{model} gives {loaded.num_labels} scores to a pair, not one; choose a reranker")
    return loaded
