"""Reordering the best results with a cross-encoder: on ONNX Runtime if it converts, or else in torch."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from psirag_ops.embed.devices import gpu
from psirag_ops.embed.model import folder_revision, precision
from psirag_ops.embed.onnx_model import Converted, OnnxReranker, Pair
from psirag_ops.embed.portable import converted_file
from psirag_ops.errors import PsiragError

if TYPE_CHECKING:
    import torch
    from sentence_transformers import CrossEncoder

_MAX_QUERY_CHARACTERS = 2000
_one_at_a_time = threading.Lock()  # torch's tokenizer changes its own settings in each call


def relevance(model: str, query: str, texts: Sequence[str]) -> list[float]:
    pairs = [(query[:_MAX_QUERY_CHARACTERS], text) for text in texts]
    with _one_at_a_time:
        return [float(score) for score in _scorer(model)(pairs)]


@lru_cache(maxsize=2)
def _scorer(model: str) -> Callable[[list[Pair]], Sequence[float]]:
    def convert() -> Converted | None:
        loaded = _load(model, "float32")
        from psirag_ops.embed.convert_reranker import convert_reranker

        return convert_reranker(loaded)

    if not gpu() and (file := converted_file(convert, "reranker", folder_revision(model) or model)):
        return OnnxReranker(Converted.read(file)).scores
    loaded = _load(model, precision())
    return lambda pairs: list(loaded.predict(pairs, batch_size=8, show_progress_bar=False))


def _load(model: str, dtype: "torch.dtype | str") -> "CrossEncoder":
    from sentence_transformers import CrossEncoder
    from transformers.utils import logging

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        loaded: CrossEncoder = CrossEncoder(model, model_kwargs={"dtype": dtype})
    except (OSError, ValueError) as error:
        raise PsiragError(
            f"cannot load the reranker {model} ({str(error).splitlines()[0]}); check the setting `reranker`"
        ) from error
    if loaded.num_labels != 1:
        raise PsiragError(f"{model} gives {loaded.num_labels} scores to a pair, not one; choose a reranker")
    return loaded
