"""Builds an ONNX graph from torch's layers, in float32 or with int8 products. Values go by name."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from psirag_ops.arrays import Floats
from psirag_ops.embed.onnx_model import INPUT

_OPSETS = {"": 20, "com.microsoft": 1}
_RUNTIME_OPS = {"MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu", "RotaryEmbedding"}


class Precision(Enum):
    """From the fastest to the most exact."""

    INT8 = "int8"
    """Activations share one scale, except those known for outliers, which have one for each token."""
    INT8_PER_TOKEN = "int8 per token"
    FLOAT32 = "float32"


class Graph:
    def __init__(self, precision: Precision) -> None:
        self._precision = precision
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._quantised: dict[str, list[Any]] = {}

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and names its output. An input that is not a name becomes a constant."""
        return self._node(kind, inputs, attributes, outputs=1)[0]

    def norm(self, rows: str, norm: torch.nn.LayerNorm) -> str:
        bias = [] if norm.bias is None else [array(norm.bias)]
        return self.op("LayerNormalization", rows, array(norm.weight), *bias, epsilon=norm.eps)

    def linear(
        self, rows: str, layer: torch.nn.Linear, part: int = 0, of: int = 1, *, outliers: bool = False
    ) -> str:
        """The layer's output, or one `part` of it if the layer fuses several of equal width."""
        weights = np.split(array(layer.weight), of)[part]
        if self._precision is Precision.FLOAT32:
            product = self.op("MatMul", rows, weights.T)
        else:
            per_token = outliers or self._precision is Precision.INT8_PER_TOKEN
            product = self._int8_product(rows, weights, per_token)
        return (
            product if layer.bias is None else self.op("Add", product, np.split(array(layer.bias), of)[part])
        )

    def serialise(self, output: str) -> bytes:
        words = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, "tokens", "width"])
        states = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "encoder", [words], [states], self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model: bytes = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
        return model

    def _int8_product(self, rows: str, weights: Floats, per_token: bool) -> str:
        if rows not in self._quantised:
            self._quantised[rows] = (
                self._quantise_per_token(rows)
                if per_token
                else self._node("DynamicQuantizeLinear", [rows], {}, 3)
            )
        integers, scale, zero = self._quantised[rows]
        matrix, scales = quantise_weights(weights)
        return self.op("MatMulIntegerToFloat", integers, matrix.T, scale, scales, zero)

    def _quantise_per_token(self, rows: str) -> list[Any]:
        peaks = self.op("Max", self.op("ReduceMax", self.op("Abs", rows), [-1]), np.float32(1e-20))
        scales, zero = self.op("Mul", peaks, np.float32(1 / 127)), np.uint8(128)
        return [self.op("QuantizeLinear", self.op("Div", rows, scales), np.float32(1), zero), scales, zero]

    def _node(self, kind: str, inputs: Sequence[Any], attributes: dict[str, Any], outputs: int) -> list[str]:
        names = [f"n{len(self._nodes)}.{output}" for output in range(outputs)]
        named = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        domain = "com.microsoft" if kind in _RUNTIME_OPS else ""
        self._nodes.append(helper.make_node(kind, named, names, domain=domain, **attributes))
        return names

    def _constant(self, value: Any) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().float().numpy()


def quantise_weights(weights: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Integers and a scale for each row.

    AVX2 adds each two neighbouring products in 16 bits, and saturates. It cannot if the two weights sum to at
    most 128, so the same graph gives the same products on every processor.
    """
    pair_sums = np.add.reduceat(weights, np.arange(0, weights.shape[1], 2), axis=1)
    peaks = np.maximum(np.abs(weights).max(axis=1), np.abs(pair_sums).max(axis=1))
    scales: Floats = np.maximum(peaks, 1e-20) / 127
    return np.rint(weights / scales[:, None]).astype(np.int8), scales
