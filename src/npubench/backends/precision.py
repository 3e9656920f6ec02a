"""One vocabulary for what kernels compute in: `fp16`, `int8`, `int16xint8`, `int8+fp32`."""

import re
from collections import Counter
from collections.abc import Iterable

import onnx

from npubench.models.graph.macs import TFLITE_PRODUCTS
from npubench.models.graph.view import Graph, attribute

_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float64": "fp64"}
_INTEGER_KERNELS = ("QLinear", "QGemm", "QAttention", "Integer", "DynamicQuantize")
# Unknown types, and those of conditions and indices.
_NO_ARITHMETIC = re.compile(r"\?|bool|int32|int64")


def of_operands(*dtypes: str) -> str:
    """From numpy's names. Signed and unsigned integers of one width are one precision."""
    return "x".join(dict.fromkeys(_NAMES.get(name, name.removeprefix("u")) for name in dtypes))


def of_kernel(op_type: str, activations: str, node: onnx.NodeProto | None) -> str:
    """For one of ONNX Runtime's own kernels, from the type of its first operand."""
    if any(mark in op_type for mark in _INTEGER_KERNELS):
        return "int8"
    # Only its cache has integers.
    if op_type == "GroupQueryAttention" and "int" in activations:
        return "fp32"
    if op_type != "MatMulNBits":
        return of_operands(activations)
    if node is None or node.op_type != op_type:
        return "?"
    activations = "int8" if attribute(node, "accuracy_level") == 4 else activations
    return of_operands(activations, f"int{attribute(node, 'bits', 4)}")


def of_graph(kernels: Iterable[str]) -> str | None:
    """Every precision that is used, the commonest first."""
    counts = Counter(kernel for kernel in kernels if not _NO_ARITHMETIC.search(kernel))
    return "+".join(sorted(counts, key=lambda name: (-counts[name], name))) or None


def of_tflite(outline: Graph) -> str | None:
    """The precision of a TFLite file's products or, if it has none, of its other operators."""
    products = [
        [node.input[position] for position in TFLITE_PRODUCTS[node.op_type]]
        for node in outline.operators
        if node.op_type in TFLITE_PRODUCTS
    ]
    others = [n.output[:1] for n in outline.operators if not n.op_type.endswith("QUANTIZE")]
    return of_graph(
        of_operands(*(outline.tensor(name).dtype for name in names)) for names in products or others
    )
