"""Products in the form that an NPU is built for: the two-dimensional convolution."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from npubench.models.rewrites.editor import (
    ELEMENTWISE,
    Editor,
    constant,
    only_user,
    operand,
    setting,
    shape_of,
)
from npubench.models.workloads.matmul import image_width

_WINDOWS = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")
# What each attribute holds for an axis of size 1.
_NEUTRAL = {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_padding": 0, "output_shape": 1}


def as_2d(editor: Editor, new_axis: int) -> None:
    """The operators between two convolutions stay in four dimensions too."""

    def lifted(value: ir.Value | None) -> ir.Value | None:
        shape = list((1, 1, *shape_of(value))[-3:])
        if value is None or not shape_of(value):
            return value
        return editor.reshape(value, [*shape[:new_axis], 1, *shape[new_axis:]])

    def both_axes(values: list[int], neutral: int) -> list[int]:
        return [*values, neutral] if new_axis == 3 else [neutral, *values]

    images: set[ir.Value] = set()
    for node in editor.nodes(*_WINDOWS, *ELEMENTWISE):
        shape, follows = shape_of(node.outputs[0]), not images.isdisjoint(node.inputs)
        if len(shape) != 3 or len(node.outputs) > 1 or not ("Conv" in node.op_type or follows):
            continue
        changed: dict[str, Any] = {
            name: both_axes(setting(node, name), neutral)
            for name, neutral in _NEUTRAL.items()
            if name in node.attributes
        }
        if pads := setting(node, "pads"):
            changed["pads"] = [*both_axes(pads[:1], 0), *both_axes(pads[1:], 0)]
        count = 2 if "Conv" in node.op_type else len(node.inputs)
        inputs = [*map(lifted, node.inputs[:count]), *node.inputs[count:]]
        image = editor.again(node, inputs, **changed)
        image.shape = ir.Shape([*shape[:new_axis], 1, *shape[new_axis:]])
        images.add(flat := editor.reshape(image, shape))
        editor.replace(node.outputs[0], flat)


def linear_as_conv(editor: Editor) -> None:
    for node in editor.nodes("MatMul", "Gemm"):
        x, weights, result = operand(node), constant(node.inputs[1]), node.outputs[0]
        plain = not setting(node, "transA") and setting(node, "alpha", 1) == 1
        if weights is None or not plain or not shape_of(x) or not x.dtype.is_floating_point():
            continue
        if weights.ndim < 2 or math.prod(weights.shape[:-2]) > 1:
            continue
        weights = weights.reshape(weights.shape[-2:])
        kernel = (weights if setting(node, "transB") else weights.T)[:, :, None, None]
        bias = []
        if len(node.inputs) > 2:
            if (given := _bias(node.inputs[2], len(kernel))) is None:
                continue
            bias = [given * given.dtype.type(setting(node, "beta", 1))]
        elif (add := only_user(result, "Add")) and not result.is_graph_output():
            other = next((value for value in add.inputs if value is not result), None)
            if (given := _bias(other, len(kernel))) is not None:
                bias, result = [given], add.outputs[0]
        rows = math.prod(shape_of(x)[:-1])
        width = image_width(rows)
        # The NPU keeps channels last, so for it these two Transposes cancel its own.
        image = editor.reshape(x, (1, rows // width, width, shape_of(x)[-1]))
        image = editor.op("Transpose", image, perm=(0, 3, 1, 2))
        image = editor.op("Conv", image, kernel, *bias, kernel_shape=(1, 1))
        image = editor.op("Transpose", image, perm=(0, 2, 3, 1))
        image.shape = ir.Shape((1, rows // width, width, len(kernel)))
        editor.replace(result, editor.reshape(image, shape_of(result)))


def _bias(value: ir.Value | None, channels: int) -> Any:
    array = constant(value)
    fits = array is not None and array.size == channels and array.shape[-1:] == (channels,)
    return np.ravel(array) if array is not None and fits else None
