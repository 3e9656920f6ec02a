"""What a graph's QuantizeLinear and DequantizeLinear nodes say."""

import copy

import numpy as np
import onnx
from onnx import numpy_helper

from npubench.models.graph.builder import Builder
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, TFLITE_DOMAIN, Graph

_QUANTIZED = ("QLinear", "Integer", "NBits", "DynamicQuantize", "QGemm", QUANTIZE, DEQUANTIZE)
# Far less than a step of 8 bits, and enough to tip some values to the next integer.
_NUDGE = 1e-3


def is_quantized(graph: Graph) -> bool:
    if any(node.domain == TFLITE_DOMAIN for node in graph.nodes):
        return any(graph.tensor(name).dtype in ("int4", "int8", "uint8") for name in graph.stored)
    return any(mark in node.op_type for node in graph.nodes for mark in _QUANTIZED)


def nudged(graph: Graph) -> onnx.ModelProto:
    """The model with every float a little larger or smaller, just before it is quantized."""
    model, sign = copy.deepcopy(graph.model), 1
    for index, node in reversed(list(enumerate(model.graph.node))):
        rounds = node.op_type.startswith((QUANTIZE, "DynamicQuantize"))
        if rounds and graph.tensor(node.input[0]).dtype == "float32":
            factor, sign = np.float32(1 + sign * _NUDGE), -sign
            builder = Builder(model.graph, "nudged/", at=index)
            node.input[0] = builder.op("Mul", node.input[0], factor)
    return model


def encoding(graph: Graph, node: onnx.NodeProto) -> tuple[float, int] | None:
    """The node's scale and zero point, if it has one of each and both are constants."""
    numbers = []
    for name in filter(None, node.input[1:]):
        tensor = graph.stored.get(name)
        if tensor is None or tensor.external_data or any(size != 1 for size in tensor.dims):
            return None
        numbers.append(numpy_helper.to_array(tensor).item())
    scale, zero_point, *_ = *numbers, 0
    return float(scale), int(zero_point)
