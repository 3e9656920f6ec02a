"""Each operator that a scale can pass, computed from scaled operands.

A step gives the node's results, or none if it leaves the node to work on the true values.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    constant,
    number,
    operand,
    optional,
    reduced_axes,
    setting,
    shape_of,
)
from npubench.models.rewrites.arithmetic import power
from npubench.models.rewrites.ranges.scaled import Scaled, Scaler
from npubench.models.rewrites.ranges.survey import LARGE, PRODUCTS

_SMALLEST = 2.0**-14
# Before squares are added up, the largest root is brought to this. Two such squares fit in fp16.
_TOP = 128.0
_FIRST, _ALL = slice(1), slice(None)
# These move, choose or compare the values of some inputs, so they do the same with roots.
_ORDERING = {
    **dict.fromkeys(
        (
            *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"),
            *("Tile", "Slice", "Split", "Gather", "GatherElements", "GatherND", "Abs", "Relu"),
            *("ReduceMax", "ReduceMin", "MaxPool", "GlobalMaxPool", "ArgMax", "ArgMin", "TopK"),
        ),
        _FIRST,
    ),
    **dict.fromkeys(("Concat", "Max", "Min", "Clip"), _ALL),
    **dict.fromkeys(("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"), _ALL),
    "Where": slice(1, None),
    "Pad": slice(0, 3, 2),
}
# A scale on these inputs is the same scale on the result.
_LINEAR = {
    **dict.fromkeys(("Add", "Sub", "Sum", "Mean"), _ALL),
    **dict.fromkeys(("Neg", "LeakyRelu", "PRelu", "CumSum", "ReduceL1"), _FIRST),
    **dict.fromkeys(("ReduceSum", "ReduceMean", "AveragePool", "GlobalAveragePool"), _FIRST),
}
_NORMS = ("Layer", "SimplifiedLayer", "RMS", "Instance", "Group")


def _at_one_scale(scaler: Scaler, node: ir.Node) -> list[Scaled]:
    positions = range(len(node.inputs))[(_ORDERING | _LINEAR)[node.op_type]]
    operands = {i: value for i in positions if (value := node.inputs[i])}
    if any(value.dtype != ir.DataType.FLOAT for value in operands.values()):
        return []
    degree = scaler.degree(operands.values()) if node.op_type in _ORDERING else 1
    scale = scaler.scale_for([*operands.values(), node.outputs[0]], degree)
    inputs = [
        scaler.at(operands[i], scale, degree) if i in operands else value
        for i, value in enumerate(node.inputs)
    ]
    twin = scaler.editor.node(node.op_type, inputs, node.attributes, len(node.outputs))
    return [
        Scaled(new, scale, degree) if old.dtype == ir.DataType.FLOAT else Scaled(new)
        for old, new in zip(node.outputs, twin.outputs, strict=True)
    ]


def _root_of_sum(
    editor: Editor, roots: Sequence[ir.Value], axes: Sequence[int], add_up: Callable[..., ir.Value]
) -> ir.Value:
    """The root of `add_up` of their squares, which mixes only values along `axes`.

    The values that are mixed are first divided by the largest of them, so this fits at any level.
    """
    top = functools.reduce(functools.partial(editor.op, "Max"), roots)
    top = editor.reduce("ReduceMax", top, axes) if axes else top
    unit = editor.op("Max", editor.op("Mul", top, 1 / _TOP), _SMALLEST)
    ratios = (editor.op("Div", root, unit) for root in roots)
    total = add_up(*(editor.op("Mul", ratio, ratio) for ratio in ratios))
    return editor.op("Mul", editor.op("Sqrt", total), unit)


def _add(scaler: Scaler, node: ir.Node) -> list[Scaled]:
    operands, editor = [operand(node), operand(node, 1)], scaler.editor
    if scaler.degree(operands) == 1:
        return _at_one_scale(scaler, node)
    scale = scaler.scale_for([*operands, node.outputs[0]], 2)
    roots = [scaler.at(value, scale, 2) for value in operands]
    return [Scaled(_root_of_sum(editor, roots, (), functools.partial(editor.op, "Add")), scale, 2)]


def _square(scaler: Scaler, value: ir.Value) -> Scaled:
    scale = scaler.scale_for([value])
    return Scaled(scaler.editor.op("Abs", scaler.at(value, scale)), scale, 2)


def _reduction(scaler: Scaler, node: ir.Node) -> list[Scaled]:
    x, editor, squares_itself = operand(node), scaler.editor, node.op_type not in _LINEAR
    axes = reduced_axes(node)
    if not axes or not (squares_itself or scaler.held(x).degree == 2):
        return [] if squares_itself else _at_one_scale(scaler, node)
    form = _square(scaler, x) if squares_itself else scaler.held(x)
    root = _root_of_sum(editor, [form.value], axes, lambda s: editor.reduce("ReduceMean", s, axes))
    if not setting(node, "keepdims", 1):
        root = editor.op("Squeeze", root, axes)
    # A mean can't overflow, and a sum differs from it only by a scale.
    count = 1 if node.op_type == "ReduceMean" else math.prod(shape_of(x)[axis] for axis in axes)
    return [Scaled(root, form.scale * math.sqrt(count), 1 if node.op_type == "ReduceL2" else 2)]


def _pool(scaler: Scaler, node: ir.Node) -> list[Scaled]:
    form, editor = scaler.held(x := operand(node)), scaler.editor
    if form.degree == 1 or not (axes := list(range(2, len(shape_of(x))))):
        return _at_one_scale(scaler, node)
    root = _root_of_sum(editor, [form.value], axes, lambda squares: editor.again(node, [squares]))
    return [Scaled(root, form.scale, 2)]


def _filter_bank(scaler: Scaler, node: ir.Node) -> list[Scaled]:
    """Squares times weights that are not negative, as in a mel spectrogram."""
    operands, editor = [operand(node), operand(node, 1)], scaler.editor
    side = int(constant(operands[0]) is not None)
    weights, rank = constant(operands[1 - side]), len(shape_of(operands[side]))
    if weights is None or optional(node, 2) or scaler.degree(operands) == 1 or rank < 2:
        return _product(scaler, node)
    if node.op_type == "Conv" and side == 0:
        windows = {*weights.shape[2:], *setting(node, "strides", ())}
        is_pointwise = windows == {1} and not any(setting(node, "pads", ()))
        axes = [1] if is_pointwise else list(range(1, rank))
        gain = weights.reshape(len(weights), -1).sum(axis=1).max()
    elif node.op_type == "MatMul" and weights.ndim > 1:
        axes, gain = [rank - 1 - side], weights.sum(axis=side - 2).max()
    else:
        return _product(scaler, node)
    form, gain = scaler.held(operands[side]), float(gain) or 1.0
    bank = scaler.at(operands[1 - side], gain)

    def add_up(squares: ir.Value) -> ir.Value:
        return editor.again(node, [bank, squares] if side else [squares, bank])

    return [Scaled(_root_of_sum(editor, [form.value], axes, add_up), form.scale * gain**0.5, 2)]


def _product(scaler: Scaler, node: ir.Node) -> list[Scaled]:
    """The scales of two operands multiply, or divide. A constant takes on what it can."""
    operands, result = [operand(node), operand(node, 1)], node.outputs[0]
    if node.op_type == "Mul" and operands[0] is operands[1]:
        return [_square(scaler, operands[0])]
    degree = scaler.degree(operands) if node.op_type in ("Mul", "Div") else 1
    peaks = [scaler.peak(value, degree) for value in operands]
    if not all(peaks):
        return []
    signs = 1, -1 if node.op_type == "Div" else 1
    is_constant = [constant(value) is not None for value in operands]
    scales = [
        1.0 if fixed else scaler.scale_for([value], degree)
        for value, fixed in zip(operands, is_constant, strict=True)
    ]

    def natural() -> float:
        return float(scales[0] * scales[1] ** signs[1])

    wanted = scaler.scale_for([result], degree, natural())
    # Of two live factors, the first takes only half of the change.
    shares = [(0, 0.5), (1, 1), (0, 1)] if signs[1] == 1 else [(0, 1)]
    for side, share in [*((i, 1) for i in (0, 1) if is_constant[i]), *shares]:
        scale = scales[side] * (wanted / natural()) ** (share * signs[side])
        most = peaks[side] * LARGE if is_constant[side] else math.inf
        scales[side] = min(max(scale, peaks[side] / LARGE), most)
    inputs = [scaler.at(value, own, degree) for value, own in zip(operands, scales, strict=True)]
    biases = [bias and scaler.at(bias, natural()) for bias in node.inputs[2:]]
    return [Scaled(scaler.editor.again(node, [*inputs, *biases]), natural(), degree)]


def _power(scaler: Scaler, node: ir.Node) -> list[Scaled]:
    x, editor = operand(node), scaler.editor
    exponent = {"Sqrt": 0.5, "Reciprocal": -1.0}.get(node.op_type) or number(node.inputs[1])
    if exponent == 2:
        return [_square(scaler, x)]
    degree = scaler.held(x).degree
    if not math.isfinite(exponent := exponent * degree) or x.dtype != ir.DataType.FLOAT:
        return []
    scale = scaler.scale_for([x], degree)
    if abs(exponent) > 1:
        scale = scaler.scale_for([node.outputs[0]]) ** (1 / exponent)
    base = scaler.at(x, scale, degree)
    result = editor.op("Reciprocal", base) if exponent == -1 else power(editor, base, exponent)
    return [Scaled(result, scale**exponent)]


def _log(scaler: Scaler, node: ir.Node) -> list[Scaled]:
    x, editor = operand(node), scaler.editor
    degree = scaler.held(x).degree
    base = scaler.at(x, scale := scaler.scale_for([x], degree), degree)
    result = editor.op("Log", base)
    if scale != 1:
        result = editor.op("Add", result, math.log(scale))
    if degree == 2:
        result = editor.op("Mul", result, 2.0)
    floor = scaler.survey.floors.get(x.name, math.inf)
    # Silence lies on the floor. fp16 may round that to 0, so its logarithm is given outright.
    if (scaled_floor := floor ** (1 / degree) / scale) < _SMALLEST:
        result = editor.op("Where", editor.op("Equal", base, scaled_floor), math.log(floor), result)
    return [Scaled(result)]


def _norm(scaler: Scaler, node: ir.Node) -> list[Scaled]:
    """Only its epsilon depends on the scale of its input."""
    form = scaler.held(x := operand(node))
    if form == Scaled(x) or len(node.outputs) > 1:
        return []
    scale = scaler.scale_for([x])
    epsilon = max(setting(node, "epsilon", 1e-5) / scale**2, float(np.finfo(np.float32).tiny))
    inputs = [scaler.at(x, scale), *node.inputs[1:]]
    return [Scaled(scaler.editor.again(node, inputs, epsilon=epsilon))]


STEPS: dict[str, Callable[[Scaler, ir.Node], list[Scaled]]] = {
    **dict.fromkeys((*_ORDERING, *_LINEAR), _at_one_scale),
    "Add": _add,
    **dict.fromkeys(("ReduceSum", "ReduceMean", "ReduceL2", "ReduceSumSquare"), _reduction),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), _pool),
    **dict.fromkeys(PRODUCTS, _product),
    **dict.fromkeys(("Conv", "MatMul"), _filter_bank),
    **dict.fromkeys(("Pow", "Sqrt", "Reciprocal"), _power),
    "Log": _log,
    **dict.fromkeys((f"{kind}Normalization" for kind in _NORMS), _norm),
}
