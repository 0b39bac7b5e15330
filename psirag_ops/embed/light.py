"""Small encoders of the usual kinds, run straight from their files.

Importing torch and transformers takes seconds, which is most of a search from the command line. A model
that this module cannot show to be of a kind that it knows is left to them.
"""

import os
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal

import numkong
import numpy as np
import orjson
from pydantic import BaseModel
from tokenizers import Tokenizer
from tokenizers.normalizers import BertNormalizer

from psirag_ops.arrays import Floats
from psirag_ops.embed.layers import Weights
from psirag_ops.embed.model import counting_tokenizer
from psirag_ops.embed.networks import Bert, BertConfig, ModernBert, ModernBertConfig
from psirag_ops.store.manifest import EncoderInfo

_MOST_WIDTH_TIMES_DEPTH = 384 * 12  # a larger model needs torch's threads, or a GPU
_VECTOR_UNITS = ("haswell", "neonbfdot")  # without one of these, numkong multiplies one number at a time
_MODULES = ["Transformer", "Pooling", "Normalize"]
_POOLINGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}


class _Transformer(BaseModel, extra="forbid", defer_build=True):
    max_seq_length: int | None = None
    do_lower_case: Literal[False] = False
    transformer_task: Literal["feature-extraction"] = "feature-extraction"
    module_output_name: Literal["token_embeddings"] = "token_embeddings"
    modality_config: dict[Literal["text"], dict[str, Literal["forward", "last_hidden_state"]]] = {}


class _Pooling(BaseModel, defer_build=True):
    pooling_mode: Literal["cls", "mean"]
    include_prompt: Literal[True] = True


class _Tokenizing(BaseModel, defer_build=True):
    tokenizer_class: Literal[
        "BertTokenizer", "PreTrainedTokenizer", "PreTrainedTokenizerFast", "TokenizersBackend"
    ]
    truncation_side: Literal["right"] = "right"
    do_lower_case: bool = True
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool = True


class LightModel:
    """Raises `ValueError`, `KeyError` or `OSError` for a model of any other kind."""

    batch_tokens = 256

    def __init__(self, folder: Path, info: EncoderInfo) -> None:
        def read(name: str) -> Any:
            return orjson.loads((folder / name).read_bytes())

        modules, config = read("modules.json"), read("config.json")
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        if kinds not in (_MODULES, _MODULES[:2]) or modules[0]["path"]:
            raise ValueError("it has other modules")
        small = config["hidden_size"] * config["num_hidden_layers"] <= _MOST_WIDTH_TIMES_DEPTH
        if not (small and config["hidden_size"] == info.dimensions):
            raise ValueError("it is too large, or its vectors are cut short")
        if not any(map(numkong.get_capabilities().get, _VECTOR_UNITS)):
            raise ValueError("this processor is too slow at it")
        _Transformer.model_validate(read("sentence_bert_config.json"))
        self._pooling = _pooling(read(f"{modules[1]['path']}/config.json"))
        weights = Weights(folder / "model.safetensors")
        self._network = (
            Bert(BertConfig.model_validate(config), weights)
            if config["model_type"] == "bert"
            else ModernBert(ModernBertConfig.model_validate(config), weights)
        )
        self.tokenizer = _tokenizer(folder, _Tokenizing.model_validate(read("tokenizer_config.json")))
        self._room = info.max_tokens - self.tokenizer.num_special_tokens_to_add(is_pair=False)
        self.workers = min(os.cpu_count() or 1, 4)  # NumPy's share of the work holds the GIL

    def enter_thread(self, *, queries: bool) -> None:
        """It starts no threads of its own, so there are none to limit."""

    def encode(self, texts: Sequence[str], prompt: str, task: str) -> Floats:
        tokens = [self._tokens(prompt + text) for text in texts]
        spans = [slice(*ends) for ends in pairwise([0, *accumulate(map(len, tokens))])]
        places = np.concatenate([np.arange(len(own)) for own in tokens])
        states = self._network(np.concatenate(tokens), places, spans)
        counted = None if self._pooling == "mean" else 1
        pooled = np.array([states[own][:counted].mean(axis=0) for own in spans])
        unit: Floats = pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
        return unit

    def _tokens(self, text: str) -> list[int]:
        encoding = self.tokenizer.encode(text, add_special_tokens=False)
        encoding.truncate(self._room)
        return list(self.tokenizer.post_process(encoding).ids)


def _pooling(config: dict[str, Any]) -> str:
    """Older files have a flag for each mode."""
    flagged = [
        _POOLINGS.get(key, key) for key, on in config.items() if key.startswith("pooling_mode_") and on
    ]
    return _Pooling.model_validate({"pooling_mode": "+".join(flagged)} | config).pooling_mode


def _tokenizer(folder: Path, config: _Tokenizing) -> Tokenizer:
    tokenizer = counting_tokenizer((folder / "tokenizer.json").read_text(encoding="utf-8"))
    if config.tokenizer_class == "BertTokenizer":  # transformers then goes by the config, not by the file
        tokenizer.normalizer = BertNormalizer(
            handle_chinese_chars=config.tokenize_chinese_chars,
            strip_accents=config.strip_accents,
            lowercase=config.do_lower_case,
        )
    if not tokenizer.num_special_tokens_to_add(is_pair=False):
        raise ValueError("it leaves its special tokens to transformers")
    return tokenizer
