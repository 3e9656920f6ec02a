"""1-D convolutions as the 2-D ones that an NPU is built for."""

from typing import Any

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import ELEMENTWISE, setting, shape_of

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
