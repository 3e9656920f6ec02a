"""Other forms of a linear layer: a product with constant weights, and perhaps a bias."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, only_user, operand, setting, shape_of
from npubench.models.runtime import Array
from npubench.models.workloads.matmul import image_width


@dataclass(frozen=True)
class _Linear:
    x: ir.Value
    # A row for each input feature.
    weights: Array
    bias: list[Array]
    result: ir.Value

    @property
    def rows(self) -> int:
        return math.prod(shape_of(self.x)[:-1])


def as_gemm(editor: Editor) -> None:
    """The runtime does this too, but not in an attention that follows a fused LayerNorm."""
    for layer in (layer for layer in _layers(editor, "MatMul") if layer.bias):
        flat = editor.reshape(layer.x, (layer.rows, len(layer.weights)))
        product = editor.op("Gemm", flat, layer.weights, *layer.bias)
        editor.replace(layer.result, editor.reshape(product, shape_of(layer.result)))


def as_conv(editor: Editor) -> None:
    for layer in _layers(editor, "MatMul", "Gemm"):
        width, kernel = image_width(layer.rows), layer.weights.T[:, :, None, None]
        image = editor.reshape(layer.x, (1, layer.rows // width, width, len(layer.weights)))
        # The NPU keeps channels last, so for it these two Transposes cancel its own.
        image = editor.op("Transpose", image, perm=(0, 3, 1, 2))
        image = editor.op("Conv", image, kernel, *layer.bias, kernel_shape=(1, 1))
        image = editor.op("Transpose", image, perm=(0, 2, 3, 1))
        editor.replace(layer.result, editor.reshape(image, shape_of(layer.result)))


def _layers(editor: Editor, *op_types: str) -> Iterator[_Linear]:
    for node in editor.nodes(*op_types):
        x, weights, result = operand(node), constant(node.inputs[1]), node.outputs[0]
        plain = not setting(node, "transA") and setting(node, "alpha", 1) == 1
        if weights is None or not plain or not shape_of(x) or weights.dtype.kind != "f":
            continue
        if weights.ndim < 2 or math.prod(weights.shape[:-2]) > 1:
            continue
        weights = weights.T if setting(node, "transB") else weights.reshape(weights.shape[-2:])
        bias = []
        if len(node.inputs) > 2:
            if not (bias := _bias(node.inputs[2], weights)):
                continue
            bias = [bias[0] * weights.dtype.type(setting(node, "beta", 1))]
        elif (add := only_user(result, "Add")) and not result.is_graph_output():
            bias = _bias(next((term for term in add.inputs if term is not result), None), weights)
            result = add.outputs[0] if bias else result
        if shape_of(result):
            yield _Linear(x, weights, bias, result)


def _bias(value: ir.Value | None, weights: Array) -> list[Array]:
    """Empty unless it is a constant with one value for each output feature."""
    array = constant(value)
    if array is None or array.shape[-1:] != weights.shape[1:] or array.size != weights.shape[1]:
        return []
    return [array.ravel()]
