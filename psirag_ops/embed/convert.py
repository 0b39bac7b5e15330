"""Converts a sentence-transformers model for ONNX Runtime, at the fastest precision that stays accurate."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from psirag_ops.arrays import Floats
from psirag_ops.embed.architectures import ARCHITECTURES
from psirag_ops.embed.graph import Graph, Precision
from psirag_ops.embed.model import model_tokenizer
from psirag_ops.embed.onnx_model import INPUT, Converted, OnnxModel
from psirag_ops.embed.probes import PROBES
from psirag_ops.embed.tokens import TokenIds
from psirag_ops.embed.torch_model import limit_threads
from psirag_ops.store.manifest import EncoderInfo

_MOST_PARAMETERS = 400_000_000  # outside the embedding table; a graph holds at most 2 GB
_MOST_FLOAT32_ERROR = 1e-4
_MOST_INT8_ERROR = 0.015


def convert(model: SentenceTransformer, info: EncoderInfo) -> Converted | None:
    """None for a model of a kind that is not known, or whose graph does not give torch's vectors."""
    return attempted(partial(_convert, model, info)) if _is_static(model) or _is_known(model, info) else None


def attempted(conversion: Callable[[], Converted | None]) -> Converted | None:
    with limit_threads(1):  # on a busy machine, its threads mostly wait for each other
        try:
            return conversion()
        except MemoryError:
            raise
        except Exception:  # a variant with other parts, or with shapes that the runtime refuses
            return None


def fastest_accurate(
    at: Callable[[Precision], Converted], error: Callable[[Converted], float], *, quantise: bool = True
) -> Converted | None:
    # The strict check tells a wrong graph from a right one, which int8's own noise would hide.
    if not error(exact := at(Precision.FLOAT32)) <= _MOST_FLOAT32_ERROR:
        return None
    quantised = map(at, [Precision.INT8, Precision.INT8_PER_TOKEN] if quantise else [])
    return next((converted for converted in quantised if error(converted) <= _MOST_INT8_ERROR), exact)


def is_small_enough(network: Any) -> bool:
    return bool(network.num_parameters(exclude_embeddings=True) <= _MOST_PARAMETERS)


def _convert(model: SentenceTransformer, info: EncoderInfo) -> Converted | None:
    tokenizer = model_tokenizer(model)
    network: Any = model.float()[0]
    if static := _is_static(model):
        tokenizer.post_processor = None  # it averages a text's own tokens, with no special ones
        table = network.embedding
    else:
        model.max_seq_length = info.max_tokens
        network = network.auto_model
        table = network.get_input_embeddings()
        if not TokenIds(tokenizer, info).agree_with(model):
            return None
    words = table.weight.detach().half().numpy()

    def at(precision: Precision) -> Converted:
        graph = Graph(precision)
        if static:
            output = graph.op("Identity", INPUT)
        else:
            output = ARCHITECTURES[network.config.model_type](graph, network, model[1].pooling_mode == "cls")
        return Converted(graph.serialise(output), tokenizer, words, precision.value)

    expected = np.array([_stock(model, text, info.document_prompt) for text in PROBES])

    def error(converted: Converted) -> float:
        return relative_error(OnnxModel(converted, info).encode(PROBES, info.document_prompt, ""), expected)

    return fastest_accurate(at, error, quantise=not static)


def relative_error(vectors: Floats, expected: Floats) -> float:
    """The squared error, as a share of the variance between texts.

    A cosine would flatter the many models whose vectors all lie close together.
    """
    return float(np.square(vectors - expected).sum() / np.square(expected - expected.mean(axis=0)).sum())


def _is_static(model: SentenceTransformer) -> bool:
    """A table of token vectors, as in Model2Vec."""
    return {type(module).__name__ for module in model} - {"Normalize"} == {"StaticEmbedding"}


def _is_known(model: Any, info: EncoderInfo) -> bool:
    kinds = [type(module).__name__ for module in model]
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        return False
    network, pooling = model[0].auto_model, model[1]
    return (
        network.config.model_type in ARCHITECTURES
        and is_small_enough(network)
        and hasattr(model.tokenizer, "backend_tokenizer")
        and pooling.pooling_mode in ("cls", "mean")
        and (pooling.include_prompt or not (info.query_prompt or info.document_prompt))
    )


def _stock(model: SentenceTransformer, text: str, prompt: str) -> Floats:
    with torch.inference_mode():
        features = model.preprocess([text], prompt=prompt or None, task="document")
        vector = model(features, task="document")["sentence_embedding"][0, : model.truncate_dim]
        return torch.nn.functional.normalize(vector, dim=0).numpy()
