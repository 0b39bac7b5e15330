"""Converts a cross-encoder of the BERT family for ONNX Runtime, as `convert` does an encoder."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from sentence_transformers import CrossEncoder

from psirag_ops.embed.architectures import ARCHITECTURES, bert
from psirag_ops.embed.convert import attempted, fastest_accurate, is_small_enough, relative_error
from psirag_ops.embed.graph import Graph, Precision, array
from psirag_ops.embed.model import model_tokenizer
from psirag_ops.embed.onnx_model import Converted, OnnxReranker
from psirag_ops.embed.probes import PROBES

# Each text answers itself and little else, so the scores span their range. The last pair is truncated.
_PAIRS = [*product(PROBES[:4], PROBES[:8]), *zip(PROBES, PROBES, strict=True), (PROBES[2], PROBES[-1] * 3)]


def convert_reranker(model: CrossEncoder) -> Converted | None:
    """None for a model of another kind, or whose graph does not give torch's scores."""
    network: Any = model.model
    known = ARCHITECTURES.get(network.config.model_type) is bert and is_small_enough(network)
    return attempted(partial(_convert, model, network)) if known else None


def _convert(model: CrossEncoder, network: Any) -> Converted | None:
    tokenizer, base = model_tokenizer(model), network.base_model
    tokenizer.enable_truncation(model.max_seq_length or network.config.max_position_embeddings)
    segments = array(base.embeddings.token_type_embeddings.weight)
    words = np.vstack([array(base.get_input_embeddings().weight), segments[-1] - segments[0]])
    head = network.classifier
    hidden, last = (base.pooler.dense, head) if base.pooler else (head.dense, head.out_proj)

    def at(precision: Precision) -> Converted:
        graph = Graph(precision)
        first = bert(graph, base, first_only=True)
        score = graph.linear(graph.op("Tanh", graph.linear(first, hidden)), last)
        if isinstance(model.activation_fn, torch.nn.Sigmoid):
            score = graph.op("Sigmoid", score)
        return Converted(graph.serialise(score), tokenizer, words.astype(np.float16), precision.value)

    expected = model.predict(_PAIRS, batch_size=1, show_progress_bar=False)
    return fastest_accurate(
        at, lambda own: relative_error(np.array(OnnxReranker(own).scores(_PAIRS)), expected)
    )
