"""Equivalents of norms, and of the operators that reduce or run along an axis."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    constant,
    dtype_of,
    is_used,
    operand,
    optional,
    reduced_axes,
    resized,
    setting,
    shape_of,
    stored,
)
from npubench.models.rewrites.arithmetic import power
from npubench.models.rewrites.operators.indexing import flipped


def last_axis_norm(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU's LayerNormalization and RMSNormalization take one axis, and give no statistics.

    The standard's functions would square the values, which overflows fp16 from 256 on.
    """
    x, shape = operand(node), shape_of(operand(node))
    axis = setting(node, "axis", -1) % len(shape)
    if axis == len(shape) - 1 and not any(map(is_used, node.outputs[1:])):
        return []
    size = math.prod(shape[axis:])
    rows = editor.again(
        node, [editor.reshape(x, (*shape[:axis], size)), np.ones(size, dtype_of(x))], axis=-1
    )
    result = editor.op("Mul", editor.reshape(rows, shape), operand(node, 1))
    if offset := optional(node, 2):
        result = editor.op("Add", result, offset)
    mean, _, variance = _moments(editor, x, range(axis, len(shape)))
    deviation = editor.op("Sqrt", editor.op("Add", variance, setting(node, "epsilon", 1e-5)))
    statistics = mean, editor.op("Div", 1.0, deviation)
    return [
        result,
        *(editor.op("Cast", own, to=setting(node, "stash_type", 1)) for own in statistics),
    ]


def mean_variance_norm(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The standard's function subtracts two large squares, and fp16 loses the difference."""
    _, centred, variance = _moments(editor, operand(node), setting(node, "axes", (0, 2, 3)))
    return [editor.op("Div", centred, editor.op("Add", editor.op("Sqrt", variance), 1e-9))]


def batch_norm(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU's own takes only fixed statistics, and never those of the batch."""
    op, (x, *weights) = editor.op, filter(None, node.inputs)
    in_training, rank = setting(node, "training_mode"), len(shape_of(x))
    are_fixed = all(stored(weight) is not None for weight in weights)
    if (are_fixed and not in_training) or any(weight.dtype != x.dtype for weight in weights):
        return []
    column = shape_of(x)[1:2] + (1,) * (rank - 2)
    scale, offset, *before = (editor.reshape(weight, column) for weight in weights)
    mean, variance, updated = *before, []
    if in_training:
        mean, centred, variance = _moments(editor, x, [0, *range(2, rank)])
        share = 1 - setting(node, "momentum", 0.9)
        for old, new in zip(before, (mean, variance), strict=True):
            moved = op("Add", old, op("Mul", op("Sub", new, old), share))
            updated.append(editor.reshape(moved, column[:1]))
    else:
        centred = op("Sub", x, mean)
    gain = op("Div", scale, op("Sqrt", op("Add", variance, setting(node, "epsilon", 1e-5))))
    return [op("Add", op("Mul", centred, gain), offset), *updated]


def lp_norm(editor: Editor, node: ir.Node) -> list[ir.Value]:
    if setting(node, "p", 2) != 1:
        return []
    op, x = editor.op, operand(node)
    total = editor.reduce("ReduceSum", op("Abs", x), [setting(node, "axis", -1)])
    return [op("Div", x, op("Where", op("Less", 0.0, total), total, 1.0))]


def global_lp_pool(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, p = operand(node), setting(node, "p", 2)
    axes = list(range(2, len(shape_of(x))))
    if p == 2:
        return [editor.reduce("ReduceL2", x, axes)]
    total = editor.reduce("ReduceSum", power(editor, editor.op("Abs", x), p), axes)
    return [power(editor, total, 1 / p)]


def log_sum_exp(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU's own takes no quantized values, and the standard's function works in float64."""
    op, x, axes = editor.op, operand(node), reduced_axes(node)
    if not axes or dtype_of(x).kind != "f":
        return []
    peak, most = editor.reduce("ReduceMax", x, axes), float(np.finfo(dtype_of(x)).max)
    # Less an infinite peak, it would be NaN.
    below = op("Sub", x, op("Clip", peak, -most, most))
    total = editor.reduce("ReduceSum", op("Exp", below), axes)
    return [editor.reshape(op("Add", op("Log", total), peak), shape_of(node.outputs[0]))]


def product(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """One half times the other, until one value is left."""
    x, axes = operand(node), reduced_axes(node)
    if axes is None:
        return []
    for axis in axes:
        while (size := shape_of(x)[axis]) > 1:
            first, second, *odd = editor.split(x, axis, [size // 2] * 2 + [1] * (size % 2))
            x = editor.op("Mul", first, second)
            x = editor.op("Concat", x, *odd, axis=axis) if odd else x
    return [editor.reshape(x, shape_of(node.outputs[0]))]


def running(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """CumProd, or a CumSum that runs backwards or leaves out each value itself."""
    x, given, is_sum = operand(node), constant(node.inputs[1]), node.op_type == "CumSum"
    backwards, exclusive = setting(node, "reverse"), setting(node, "exclusive")
    if given is None or (is_sum and not backwards and not exclusive):
        return []
    shape = shape_of(x)
    axis = given.item() % len(shape)

    def delayed(value: ir.Value, steps: int) -> ir.Value:
        start = np.full(resized(shape, axis, steps), 0 if is_sum else 1, dtype_of(value))
        if steps == shape[axis]:
            return editor.constant(start)
        return editor.op(
            "Concat", start, editor.op("Slice", value, [0], [-steps], [axis]), axis=axis
        )

    x = flipped(editor, x, axis) if backwards else x
    x = delayed(x, 1) if exclusive else x
    if is_sum:
        x = editor.op("CumSum", x, np.array(axis))
    else:
        for doubling in range((shape[axis] - 1).bit_length()):
            x = editor.op("Mul", x, delayed(x, 1 << doubling))
    return [flipped(editor, x, axis) if backwards else x]


def _moments(
    editor: Editor, x: ir.Value, axes: Sequence[int]
) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The mean, `x` less the mean, and the variance."""
    mean = editor.reduce("ReduceMean", x, list(axes))
    centred = editor.op("Sub", x, mean)
    return (
        mean,
        centred,
        editor.reduce("ReduceMean", editor.op("Mul", centred, centred), list(axes)),
    )
