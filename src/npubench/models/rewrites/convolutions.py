"""Convolutions in forms that an NPU is built for: in two dimensions, and not too large."""

import math
from typing import Any

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import ELEMENTWISE, operand, optional, setting, shape_of

_WINDOWS = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")
# What each attribute holds for an axis of size 1.
_NEUTRAL = {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_padding": 0, "output_shape": 1}
# An NPU computes at least this many rows and output channels at a time.
_TILE_ROWS, _TILE_CHANNELS = 8, 32
# In elements: 4 MB of fp16 or 2 MB of int8. A convolution that needs more is cut to half of it.
_MOST_ON_CHIP = 2**21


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


def split_channels(editor: Editor) -> None:
    """A compiler cuts a convolution by rows and by output channels, but not by input channels."""
    for node in editor.nodes("Conv", "ConvTranspose"):
        image, kernel, groups = operand(node), operand(node, 1), setting(node, "group", 1)
        if not (shape_of(image) and shape_of(kernel)):
            continue
        channels, per_channel = shape_of(image)[1] // groups, _on_chip_per_channel(node)
        if channels == 1 or channels * per_channel <= _MOST_ON_CHIP:
            continue
        most = max(_MOST_ON_CHIP // 2 // per_channel, 1)
        most -= most % _TILE_CHANNELS if most > _TILE_CHANNELS else 0
        sizes = [min(most, channels - start) for start in range(0, channels, most)]
        parts = [_by_group(editor, value, axis, groups) for value, axis in _operands(node)]
        sums = [_summed(editor, node, sizes, *group) for group in zip(*parts, strict=True)]
        joined = editor.op("Concat", *sums, axis=1) if groups > 1 else sums[0]
        editor.replace(node.outputs[0], joined)


def _operands(node: ir.Node) -> list[tuple[ir.Value, int]]:
    """Each with the axis along which its groups lie."""
    bias = optional(node, 2)
    return [(operand(node), 1), (operand(node, 1), 0), *([(bias, 0)] if bias else [])]


def _on_chip_per_channel(node: ir.Node) -> int:
    """The weights and the inputs that one tile of the result needs, of one input channel."""
    (*heights, width), window = shape_of(operand(node))[2:], shape_of(operand(node, 1))[2:]
    strides, dilations = (
        setting(node, name, [1] * len(window)) for name in ("strides", "dilations")
    )
    rows = math.prod(
        min(height, (size - 1) * dilation + 1 + (_TILE_ROWS - 1) * stride)
        for height, size, stride, dilation in zip(heights, window, strides, dilations, strict=False)
    )
    return _TILE_CHANNELS * math.prod(window) + max(rows, _TILE_ROWS) * width


def _by_group(editor: Editor, value: ir.Value, axis: int, groups: int) -> list[ir.Value]:
    sizes = [shape_of(value)[axis] // groups] * groups
    return editor.split(value, axis, sizes) if groups > 1 else [value]


def _summed(
    editor: Editor,
    node: ir.Node,
    sizes: list[int],
    image: ir.Value,
    kernel: ir.Value,
    *bias: ir.Value,
) -> ir.Value:
    kernels = editor.split(kernel, 1 if node.op_type == "Conv" else 0, sizes)
    first, *others = zip(editor.split(image, 1, sizes), kernels, strict=True)
    total = editor.again(node, [*first, *bias], group=1)
    for inputs in others:
        total = editor.op("Add", total, editor.again(node, inputs, group=1))
    return total
