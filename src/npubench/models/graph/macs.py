"""Multiply-adds in convolutions and matrix products. Bias and activations don't count."""

import math
from collections.abc import Callable

import onnx

from npubench.models.graph.files import all_nodes, subgraphs
from npubench.models.graph.memory import known_sum
from npubench.models.graph.precompiled import is_context
from npubench.models.graph.products import is_product
from npubench.models.graph.view import TFLITE_DOMAIN, Graph, attribute

Shape = tuple[int, ...]
# Takes the node, a function from an input's position to its shape, and the first output's shape.
Counter = Callable[[onnx.NodeProto, Callable[[int], Shape], Shape], int]
# Each TFLite product's activations and weights, by their positions among its inputs.
TFLITE_PRODUCTS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"), (0, 1)),
    "CONV_3D": (0, 1),
    "TRANSPOSE_CONV": (2, 1),
}
_TFLITE_UNCOUNTED = (
    "LSTM",
    "RNN",
    "SVDF",
    "CONV_3D",
    "WHILE",
    "IF",
    "STABLEHLO",
    "ethos-u",
    "edgetpu",
)


class _UnknownError(Exception):
    pass


def total_macs(graph: Graph) -> int | None:
    """None where a count would be a guess: unknown shapes, or work that is out of sight."""
    return known_sum(node_macs(graph, node) for node in graph.operators)


def node_macs(graph: Graph, node: onnx.NodeProto) -> int | None:
    if node.domain == TFLITE_DOMAIN:
        return _tflite_macs(graph, node)
    if is_context(node) or any(function.name == node.op_type for function in graph.model.functions):
        return None
    if any(is_product(inner.op_type) for inner in all_nodes(*subgraphs(node))):
        return None
    if node.op_type not in _COUNTERS:
        return None if is_product(node.op_type) else 0

    def shape(name: str) -> Shape:
        if (known := graph.tensor(name).shape) is None:
            raise _UnknownError
        return known

    try:
        output = shape(next(name for name in node.output if name))
        return _COUNTERS[node.op_type](node, lambda index: shape(node.input[index]), output)
    except _UnknownError:
        return None


def _tflite_macs(graph: Graph, node: onnx.NodeProto) -> int | None:
    if node.op_type.startswith(_TFLITE_UNCOUNTED) or node.op_type.endswith(_TFLITE_UNCOUNTED):
        return None
    if node.op_type not in TFLITE_PRODUCTS:
        return 0
    x, kernel = (graph.tensor(node.input[i]).shape or () for i in TFLITE_PRODUCTS[node.op_type])
    y = graph.tensor(node.output[0]).shape or ()
    if not (x and kernel and y):
        return None
    if node.op_type == "BATCH_MATMUL":
        return math.prod(y) * math.prod(kernel[-2:]) // y[-1]
    positions = x if node.op_type == "TRANSPOSE_CONV" else y
    return math.prod(positions[:-1]) * math.prod(kernel)


def _conv(weights: int) -> Counter:
    return lambda _, given, output: math.prod(output) * math.prod(given(weights)[1:])


def _conv_transpose(_: onnx.NodeProto, given: Callable[[int], Shape], __: Shape) -> int:
    return math.prod(given(0)) * math.prod(given(1)[1:])


def _product(node: onnx.NodeProto, given: Callable[[int], Shape], output: Shape) -> int:
    return math.prod(output) * given(0)[-2 if attribute(node, "transA") else -1]


def _recurrent(_: onnx.NodeProto, given: Callable[[int], Shape], __: Shape) -> int:
    return math.prod(given(0)[:2]) * (math.prod(given(1)) + math.prod(given(2)))


def _einsum(node: onnx.NodeProto, given: Callable[[int], Shape], _: Shape) -> int:
    terms = attribute(node, "equation").replace(" ", "").split("->")[0].split(",")
    if len(terms) == 1:
        return 0
    if len(terms) > 2:
        raise _UnknownError
    sizes: dict[str, int] = {}
    for index, term in enumerate(terms):
        shape = given(index)
        # An ellipsis stands for as many dimensions as are left, aligned at the right.
        spare = len(shape) - len(term.replace("...", ""))
        labels = term.replace("...", "9876543210"[10 - spare :])
        for label, size in zip(labels, shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 1))
    return math.prod(sizes.values())


def _attention(node: onnx.NodeProto, given: Callable[[int], Shape], output: Shape) -> int:
    # Microsoft's operator of this name, and the standard one with a cache, have other layouts.
    if node.domain or any(node.input[4:]):
        raise _UnknownError
    return (math.prod(given(0)) + math.prod(output)) * given(1)[-2]


_COUNTERS: dict[str, Counter] = {
    **dict.fromkeys(("Conv", "ConvInteger", "FusedConv", "NhwcConv"), _conv(1)),
    "QLinearConv": _conv(3),
    "ConvTranspose": _conv_transpose,
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul", "FusedMatMul"), _product),
    **dict.fromkeys(("MatMulNBits", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"), _product),
    **dict.fromkeys(("Gemm", "FusedGemm", "QGemm"), _product),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent),
    "Einsum": _einsum,
    "Attention": _attention,
}
