"""Operators that an NPU takes but gets wrong, written with others that it gets right.

Each fault was seen on an emulator. docs/accuracy.md lists them.
"""

from collections.abc import Callable, Container

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    constant,
    dtype_of,
    is_float,
    number,
    operand,
    optional,
    padding_before,
    setting,
    shape_of,
)
from npubench.models.rewrites.arithmetic import WHOLE_EXPONENTS, power, remainder
from npubench.models.rewrites.folding import on_cpu
from npubench.models.rewrites.operators.indexing import joined_with_borders, pad_sides
from npubench.models.runtime import Array

# Below this, Exp leaves the normal numbers of fp32 too.
_LEAST_EXPONENT = -87.0
# An NPU stores one axis in blocks of this many values.
_BLOCK = 32


def replace_wrong(editor: Editor, but: Container[ir.Node] = ()) -> None:
    if editor.opset < 13:
        return
    for node in editor.nodes(*_EQUIVALENTS):
        if node in but or node.domain or not all(value.dtype for value in node.inputs if value):
            continue
        if result := _EQUIVALENTS[node.op_type](editor, node):
            editor.replace(node.outputs[0], result)


def _like(value: ir.Value, scalar: float) -> Array:
    return np.array(scalar, dtype_of(value))


def _is_signed(value: ir.Value) -> bool:
    return value.dtype in (ir.DataType.INT32, ir.DataType.INT64)


def _power(editor: Editor, node: ir.Node) -> ir.Value | None:
    """Pow(-0, 2) is -4, and fp16 rounds any tiny negative number to -0."""
    x, exponent = operand(node), number(node.inputs[1])
    is_simple = exponent in WHOLE_EXPONENTS or (exponent == 0.5 and is_float(x))
    if is_simple and shape_of(x) == shape_of(node.outputs[0]):
        return power(editor, x, exponent)
    if exponent <= 0 or constant(x) is not None or not is_float(x):
        return None
    without_sign = editor.op("Where", editor.op("Equal", x, 0.0), 0.0, x)
    return editor.again(node, [without_sign, node.inputs[1]])


def _modulo(editor: Editor, node: ir.Node) -> ir.Value | None:
    """It is computed in fp16."""
    x, divisor = operand(node), operand(node, 1)
    if not _is_signed(x):
        return None
    rest = remainder(editor, x, divisor)
    if setting(node, "fmod"):
        return rest
    sign = editor.op("Min", editor.op("Max", divisor, _like(x, -1)), _like(x, 1))
    differs = editor.op("Less", editor.op("Mul", rest, sign), _like(x, 0))
    return editor.op("Where", differs, editor.op("Add", rest, divisor), rest)


def _cast(editor: Editor, node: ir.Node) -> ir.Value | None:
    """A negative integer becomes false."""
    if setting(node, "to") != ir.DataType.BOOL or not _is_signed(x := operand(node)):
        return None
    return editor.op("Not", editor.op("Equal", x, _like(x, 0)))


def _from_the_end(editor: Editor, indices: ir.Value, length: float) -> ir.Value | None:
    """A negative index gives 0, where it should count from the end."""
    if not length > 0 or constant(indices) is not None or not _is_signed(indices):
        return None
    zero, end = _like(indices, 0), _like(indices, length)
    wrapped = editor.op("Add", indices, end)
    # One that lies before the start must stay outside.
    wrapped = editor.op("Where", editor.op("Less", wrapped, zero), end, wrapped)
    return editor.op("Where", editor.op("Less", indices, zero), wrapped, indices)


def _gather_elements(editor: Editor, node: ir.Node) -> ir.Value | None:
    shape = shape_of(x := operand(node))
    indices = _from_the_end(
        editor, operand(node, 1), shape[setting(node, "axis", 0)] if shape else 0
    )
    return indices and editor.again(node, [x, indices])


def _one_hot(editor: Editor, node: ir.Node) -> ir.Value | None:
    indices = _from_the_end(editor, operand(node), number(node.inputs[1]))
    return indices and editor.again(node, [indices, *node.inputs[1:]])


def _exp(editor: Editor, x: ir.Value) -> ir.Value:
    """Below -88 it can be any number, as at the masked scores of a spelled-out softmax."""
    return editor.op("Exp", editor.op("Max", x, _LEAST_EXPONENT))


def _softplus(editor: Editor, node: ir.Node) -> ir.Value:
    """It is wrong after a convolution, and coarse elsewhere."""
    x = operand(node)
    tail = _exp(editor, editor.op("Neg", editor.op("Abs", x)))
    return editor.op("Add", editor.op("Relu", x), editor.op("Log", editor.op("Add", tail, 1.0)))


def _average_pool(editor: Editor, node: ir.Node) -> ir.Value | None:
    """Windows that reach past an edge are divided by the wrong count. A convolution sums them."""
    x, kernel = operand(node), list(setting(node, "kernel_shape"))
    shape, result = shape_of(x), shape_of(node.outputs[0])
    if not shape or not result or len(kernel) > 2 or {*setting(node, "dilations", [1])} != {1}:
        return None
    strides = list(setting(node, "strides", [1] * len(kernel)))
    overhang = np.maximum((np.array(result[2:]) - 1) * strides + kernel - shape[2:], 0)
    before = [padding_before(node, *pair) for pair in enumerate(overhang.tolist())]
    pads = [*before, *np.maximum(overhang - before, 0).tolist()]
    if not any(pads):
        return None
    weights = np.full((shape[1], 1, *kernel), _like(x, 1 / np.prod(kernel)))
    mean = editor.op("Conv", x, weights, group=shape[1], strides=strides, pads=pads)
    ones, conv = np.ones(shape, weights.dtype), mean.producer()
    assert conv
    pooled, convolved = (_answer(editor, own, ones)[:1, :1] for own in (node, conv))
    if not convolved.all():
        return None
    factors = pooled / convolved
    return mean if np.allclose(factors, 1) else editor.op("Mul", mean, factors)


def _pad(editor: Editor, node: ir.Node) -> ir.Value | None:
    """Repeated edges can hold any number, and so can a fill that only tops up the last block.

    Any axis may be the one in blocks, since the runtime moves Transposes past a Pad.
    """
    shape, mode, sides = shape_of(operand(node)), setting(node, "mode", "constant"), pad_sides(node)
    tops_up = any(before <= 0 < after <= -shape[axis] % _BLOCK for axis, before, after in sides)
    if sides and (mode == "edge" or (mode == "constant" and tops_up)):
        return next(iter(joined_with_borders(editor, node)), None)
    return None


def _conv_transpose(editor: Editor, node: ir.Node) -> ir.Value | None:
    """Where the output reaches past the last window, it holds whatever was in memory."""
    shape, result = shape_of(operand(node))[2:], shape_of(node.outputs[0])[2:]
    weights, is_dilated = constant(node.inputs[1]), {*setting(node, "dilations", [1])} != {1}
    if weights is None or not shape or not result or is_dilated:
        return None
    covered = (np.array(shape) - 1) * setting(node, "strides", 1) + weights.shape[2:]
    before = np.array(setting(node, "pads", [0] * len(shape))[: len(shape)])
    beyond = before + result - covered
    pads_itself = setting(node, "output_shape") and (beyond.min() < 0 or before.any())
    if beyond.max() <= 0 or pads_itself or setting(node, "auto_pad", "NOTSET") != "NOTSET":
        return None
    wider = np.pad(weights, [(0, 0), (0, 0), *((0, count) for count in beyond.clip(0))])
    kept = {name: own for name, own in node.attributes.items() if name in ("group", "strides")}
    pads = [*before.tolist(), *(-beyond).clip(0).tolist()]
    return editor.op("ConvTranspose", node.inputs[0], wider, *node.inputs[2:], pads=pads, **kept)


def _resize(editor: Editor, node: ir.Node) -> ir.Value | None:
    """The device derives the scales from the sizes, and has its own way to round a position."""
    x, mode = operand(node), setting(node, "mode", "nearest")
    shape, result = shape_of(x), shape_of(node.outputs[0])
    crops = setting(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
    is_fixed = shape and result and all(constant(v) is not None for v in node.inputs[1:] if v)
    if not is_fixed or crops or mode == "cubic" or setting(node, "antialias"):
        return None
    if x.dtype != ir.DataType.FLOAT or (mode == "linear" and _is_stretched_evenly(node)):
        return None
    positions = {}
    # Resizing the indices along an axis shows where each value of the result comes from.
    for axis, indices in enumerate(np.indices(shape, np.float32, sparse=True)):
        line = tuple(slice(None) if other == axis else 0 for other in range(len(shape)))
        own = _answer(editor, node, np.broadcast_to(indices, shape))[line]
        if len(own) != indices.size or not np.allclose(own, indices.ravel(), 0, 1e-4):
            positions[axis] = own
    repeated = (np.arange(shape[axis]).repeat(result[axis] // shape[axis]) for axis in positions)
    if mode == "nearest" and all(map(np.array_equal, positions.values(), repeated)):
        return None
    for axis, own in positions.items():
        x = _interpolated(editor, x, axis, own.clip(0, shape[axis] - 1), len(shape))
    return x


def _is_stretched_evenly(resize: ir.Node) -> bool:
    """Whether each scale is the ratio of the sizes."""
    before, after = np.array(shape_of(operand(resize))), np.array(shape_of(resize.outputs[0]))
    if ((after == 1) & (before > 1)).any():
        return False
    if (scales := constant(optional(resize, 2))) is None or not scales.size:
        return bool(setting(resize, "keep_aspect_ratio_policy", "stretch") == "stretch")
    return np.allclose((after / before)[list(setting(resize, "axes", range(len(after))))], scales)


def _interpolated(editor: Editor, x: ir.Value, axis: int, positions: Array, rank: int) -> ir.Value:
    below, above = np.floor(positions), np.ceil(positions)
    first = editor.op("Gather", x, below.astype(np.int64), axis=axis)
    if np.array_equal(below, above):
        return first
    step = editor.op("Sub", editor.op("Gather", x, above.astype(np.int64), axis=axis), first)
    shares = (positions - below).reshape(-1, *[1] * (rank - 1 - axis))
    return editor.op("Add", first, editor.op("Mul", step, shares))


def _answer(editor: Editor, node: ir.Node, x: Array) -> Array:
    """The node's other inputs are constants."""
    (result,) = on_cpu(editor, node, [x, *map(constant, node.inputs[1:])])
    return result


_EQUIVALENTS: dict[str, Callable[[Editor, ir.Node], ir.Value | None]] = {
    "AveragePool": _average_pool,
    "Cast": _cast,
    "ConvTranspose": _conv_transpose,
    "Exp": lambda editor, node: _exp(editor, operand(node)),
    "GatherElements": _gather_elements,
    "Mod": _modulo,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Pow": _power,
    "Resize": _resize,
    "Softplus": _softplus,
}
