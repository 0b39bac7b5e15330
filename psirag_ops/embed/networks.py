"""BERT and ModernBERT without torch. Each config admits only the variants that its network computes."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from psirag_ops.arrays import Floats, Ints
from psirag_ops.embed.layers import Weights, attend, gelu


class _Config(BaseModel, defer_build=True):
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    is_decoder: Literal[False] = False
    is_causal: Literal[False] = False
    quantization_config: None = None


class BertConfig(_Config):
    model_type: Literal["bert"]
    hidden_act: Literal["gelu"]
    position_embedding_type: Literal["absolute"] = "absolute"
    layer_norm_eps: float


def _rope(kind: str, key: str) -> AliasPath:
    return AliasPath("rope_parameters", f"{kind}_attention", key)


class ModernBertConfig(_Config):
    model_type: Literal["modernbert"]
    hidden_activation: Literal["gelu"]
    norm_eps: float
    local_attention: int
    global_attn_every_n_layers: int = 3
    layer_types: list[Literal["full_attention", "sliding_attention"]] | None = None
    rope_scaling: None = None
    full_rope: Literal["default"] = Field("default", validation_alias=_rope("full", "rope_type"))
    sliding_rope: Literal["default"] = Field("default", validation_alias=_rope("sliding", "rope_type"))
    full_theta: float = Field(validation_alias=AliasChoices(_rope("full", "rope_theta"), "global_rope_theta"))
    sliding_theta: float = Field(
        validation_alias=AliasChoices(_rope("sliding", "rope_theta"), "local_rope_theta")
    )

    def slides(self, layer: int) -> bool:
        if self.layer_types:
            return self.layer_types[layer] == "sliding_attention"
        return layer % self.global_attn_every_n_layers > 0


class Bert:
    def __init__(self, config: BertConfig, weights: Weights) -> None:
        self._heads, self._weights = config.num_attention_heads, weights
        self._first = weights.norm("embeddings.LayerNorm", config.layer_norm_eps)
        self._layers = [
            (
                [weights.linear(f"{layer}.attention.self.{part}") for part in ("query", "key", "value")],
                weights.linear(f"{layer}.attention.output.dense"),
                weights.norm(f"{layer}.attention.output.LayerNorm", config.layer_norm_eps),
                weights.linear(f"{layer}.intermediate.dense"),
                weights.linear(f"{layer}.output.dense"),
                weights.norm(f"{layer}.output.LayerNorm", config.layer_norm_eps),
            )
            for layer in (f"encoder.layer.{number}" for number in range(config.num_hidden_layers))
        ]

    def __call__(self, tokens: Ints, places: Ints, texts: Sequence[slice]) -> Floats:
        tables = {"word": tokens, "position": places, "token_type": np.zeros(1, np.int64)}
        word, position, kind = (
            self._weights.read(f"embeddings.{name}_embeddings.weight", rows) for name, rows in tables.items()
        )
        states = self._first(word + position + kind)
        for projections, merge, middle, widen, narrow, last in self._layers:
            queries, keys, values = (
                each(states).reshape(len(states), self._heads, -1) for each in projections
            )
            states = middle(states + merge(attend(queries, keys, values, texts, math.inf)))
            states = last(states + narrow(gelu(widen(states))))
        return states


class ModernBert:
    def __init__(self, config: ModernBertConfig, weights: Weights) -> None:
        self._config, self._weights = config, weights
        self._first = weights.norm("embeddings.norm", config.norm_eps)
        self._last = weights.norm("final_norm", config.norm_eps)
        self._layers = [
            (
                weights.norm(f"layers.{number}.attn_norm", config.norm_eps) if number else None,
                weights.linear(f"layers.{number}.attn.Wqkv"),
                weights.linear(f"layers.{number}.attn.Wo"),
                weights.norm(f"layers.{number}.mlp_norm", config.norm_eps),
                weights.linear(f"layers.{number}.mlp.Wi"),
                weights.linear(f"layers.{number}.mlp.Wo"),
            )
            for number in range(config.num_hidden_layers)
        ]

    def __call__(self, tokens: Ints, places: Ints, texts: Sequence[slice]) -> Floats:
        config = self._config
        width = config.hidden_size // config.num_attention_heads
        whole = _turns(places, width, config.full_theta), math.inf
        sliding = _turns(places, width, config.sliding_theta), config.local_attention // 2
        states = self._first(self._weights.read("embeddings.tok_embeddings.weight", tokens))
        for number, (before, project, merge, middle, widen, narrow) in enumerate(self._layers):
            (cosines, sines), reach = sliding if config.slides(number) else whole
            heads = project(before(states) if before else states).reshape(len(states), 3, -1, width)
            turned = heads[:, :2] * cosines + np.roll(heads[:, :2], width // 2, axis=3) * sines
            states = states + merge(attend(turned[:, 0], turned[:, 1], heads[:, 2], texts, reach))
            signal, gate = np.hsplit(widen(middle(states)), 2)
            states = states + narrow(gelu(signal) * gate)
        return self._last(states)


def _turns(places: Ints, width: int, theta: float) -> tuple[Floats, Floats]:
    """Rotary positions: what a head, and the head with its halves swapped, are multiplied by."""
    angles = (places[:, None, None, None] * theta ** (-np.arange(0, width, 2) / width)).astype(np.float32)
    return np.tile(np.cos(angles), 2), np.concatenate([-np.sin(angles), np.sin(angles)], axis=3)
