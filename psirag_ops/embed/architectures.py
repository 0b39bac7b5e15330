"""The transformers that can be converted, as graphs from one text's word embeddings to its token states.

Written out and not traced, because that takes a fraction of a second and yields the runtime's fused
operators. `convert` compares each graph with torch, so a variant that is computed wrongly is never used.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from onnx import TensorProto

from psirag_ops.embed.graph import Graph, array
from psirag_ops.embed.onnx_model import INPUT

Architecture = Callable[[Graph, Any, bool], str]
"""Takes the torch model, and whether only the first token's state is wanted. Names the output."""

_BLOCK_TOKENS = 128
_MASKED = np.float32(-1e9)
_BERT_LAYER = attrgetter(
    *("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"),
    *("attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
)
_MPNET_LAYER = attrgetter(
    *("attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o"),
    *("attention.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
)


def bert(graph: Graph, model: Any, first_only: bool) -> str:
    """Also RoBERTa, XLM-RoBERTa and MPNet, which count positions from just after the padding token's id."""
    config, embeddings, op = model.config, model.embeddings, graph.op
    positions, heads = _positions(graph), config.num_attention_heads
    start = 0 if config.model_type == "bert" else embeddings.padding_idx + 1
    offsets, parts, bias = array(embeddings.position_embeddings.weight)[start:], _BERT_LAYER, ""
    if config.model_type == "mpnet":
        parts, bias = _MPNET_LAYER, _relative_bias(graph, model, positions, len(offsets))
    else:
        offsets = offsets + array(embeddings.token_type_embeddings.weight)[0]
    states = graph.norm(op("Add", INPUT, op("Gather", offsets, positions)), embeddings.LayerNorm)
    for layer in model.encoder.layer:
        to_queries, to_keys, to_values, merge, attention_norm, widen, narrow, output_norm = parts(layer)
        keys, values = graph.linear(states, to_keys), graph.linear(states, to_values)
        if first_only and layer is model.encoder.layer[-1]:
            states, bias = _head(graph, states, 1), bias and _head(graph, bias, 1, axis=2)
        queries = graph.linear(states, to_queries)
        mixed = op("MultiHeadAttention", queries, keys, values, "", "", bias, num_heads=heads)
        states = graph.norm(op("Add", states, graph.linear(mixed, merge)), attention_norm)
        hidden = _activate(graph, graph.linear(states, widen), config.hidden_act)
        states = graph.norm(op("Add", states, graph.linear(hidden, narrow, outliers=True)), output_norm)
    return _head(graph, states, 1) if first_only else states


def modernbert(graph: Graph, model: Any, first_only: bool) -> str:
    config, op = model.config, graph.op
    column = op("Unsqueeze", op("Cast", _positions(graph), to=TensorProto.FLOAT), [1])
    rotations = {}
    for kind in sorted(set(config.layer_types)):
        angles = op("Mul", column, array(getattr(model.rotary_emb, f"{kind}_inv_freq")))
        rotations[kind] = op("Cos", angles), op("Sin", angles)
    heads, reach = config.num_attention_heads, config.sliding_window
    window, states = _SlidingWindow(graph, reach, heads), graph.norm(INPUT, model.embeddings.norm)
    needed = _needed_tokens(config.layer_types, reach, 1 if first_only else None)
    states = _head(graph, states, needed[0])
    for layer, kind, kept in zip(model.layers, config.layer_types, needed[1:], strict=True):
        normal = states if layer is model.layers[0] else graph.norm(states, layer.attn_norm)
        sources = _head(graph, normal, kept), normal, normal
        queries, keys, values = (
            graph.linear(rows, layer.attn.Wqkv, part, 3) for part, rows in enumerate(sources)
        )
        queries, keys = (op("RotaryEmbedding", rows, [0], *rotations[kind]) for rows in (queries, keys))
        if kind != "sliding_attention":
            mixed = op("MultiHeadAttention", queries, keys, values, num_heads=heads)
        elif kept:
            mixed = window.attend_from_first(kept, queries, keys, values)
        else:
            mixed = window.attend(queries, keys, values)
        states = _head(graph, states, kept)
        states = op("Add", states, graph.linear(mixed, layer.attn.Wo))
        normal = graph.norm(states, layer.mlp_norm)
        signal, gate = (graph.linear(normal, layer.mlp.Wi, part, 2) for part in range(2))
        hidden = op("Mul", _activate(graph, signal, config.hidden_activation), gate)
        states = op("Add", states, graph.linear(hidden, layer.mlp.Wo, outliers=True))
    return graph.norm(states, model.final_norm)


ARCHITECTURES: dict[str, Architecture] = {
    "modernbert": modernbert,
    **dict.fromkeys(["bert", "roberta", "xlm-roberta", "camembert", "mpnet"], bert),
}


class _SlidingWindow:
    """Attention within `reach` tokens. It runs in blocks, so its cost is linear in the length."""

    def __init__(self, graph: Graph, reach: int, heads: int) -> None:
        self._graph, self._reach, self._heads, op = graph, reach, heads, graph.op
        tokens = _length(graph)
        blocks = op("Max", op("Div", tokens, _BLOCK_TOKENS), 1)
        size = op("Div", op("Add", tokens, op("Sub", blocks, 1)), blocks)
        span = op("Min", op("Add", size, 2 * reach), tokens)
        starts = op("Unsqueeze", op("Mul", op("Range", 0, blocks, 1), size), [1])
        span_starts = op("Min", op("Max", op("Sub", starts, reach), 0), op("Sub", tokens, span))
        self._queries = op("Min", op("Add", starts, op("Range", 0, size, 1)), op("Sub", tokens, 1))
        self._keys = op("Add", span_starts, op("Range", 0, span, 1))
        offsets = op("Sub", op("Unsqueeze", self._queries, [1, 3]), op("Unsqueeze", self._keys, [1, 2]))
        self._bias = op("Where", op("Greater", op("Abs", offsets), reach), _MASKED, np.float32(0))
        self._shape = op("Concat", [1, -1], op("Shape", INPUT, start=2), axis=0)
        self._end = op("Unsqueeze", tokens, [0])

    def attend(self, queries: str, keys: str, values: str) -> str:
        op = self._graph.op
        wanted = (queries, self._queries), (keys, self._keys), (values, self._keys)
        blocks = [op("Gather", op("Squeeze", rows, [0]), which) for rows, which in wanted]
        mixed = op("MultiHeadAttention", *blocks, "", "", self._bias, num_heads=self._heads)
        return op("Slice", op("Reshape", mixed, self._shape), [0], self._end, [1])

    def attend_from_first(self, count: int, queries: str, keys: str, values: str) -> str:
        """For the first `count` queries, and the keys that they reach."""
        far = np.abs(np.arange(count)[:, None] - np.arange(count + self._reach)) > self._reach
        op, ends = self._graph.op, self._graph.op("Concat", self._end, self._end, axis=0)
        bias = op("Slice", (far * _MASKED)[None, None], [0, 0], ends, [2, 3])
        return op("MultiHeadAttention", queries, keys, values, "", "", bias, num_heads=self._heads)


def _needed_tokens(kinds: list[str], reach: int, at_last: int | None) -> list[int | None]:
    """How many leading tokens' states matter before the first layer, and after each. None is all of them."""
    needed = [at_last]
    for kind in reversed(kinds):
        needed.insert(0, needed[0] + reach if needed[0] and kind == "sliding_attention" else None)
    return needed


def _relative_bias(graph: Graph, model: Any, positions: str, longest: int) -> str:
    """MPNet adds to each attention score a number that depends on the head and the distance."""
    square = array(model.encoder.compute_position_bias(torch.zeros(1, longest, 1)))
    by_offset = np.concatenate([square[:, :, :0:-1, 0], square[:, :, 0]], axis=2)
    offsets = graph.op("Sub", graph.op("Add", positions, longest - 1), graph.op("Unsqueeze", positions, [1]))
    return graph.op("Gather", by_offset, offsets, axis=2)


def _activate(graph: Graph, rows: str, name: str) -> str:
    if name == "silu":
        return graph.op("QuickGelu", rows, alpha=1.0)
    return graph.op("Relu" if name == "relu" else "Gelu", rows)


def _length(graph: Graph) -> str:
    return graph.op("Squeeze", graph.op("Shape", INPUT, start=1, end=2))


def _positions(graph: Graph) -> str:
    return graph.op("Range", 0, _length(graph), 1)


def _head(graph: Graph, rows: str, count: int | None, axis: int = 1) -> str:
    return rows if count is None else graph.op("Slice", rows, [0], [count], [axis])
