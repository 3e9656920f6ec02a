"""Equivalents of ONNX's own operators."""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, operand, optional, setting, shape_of

# Fitted: erf(x) is within 4e-5 of tanh(a x + b x^3 + c x^5), less than fp16 can show near 1.
_ERF = (1.12814, 0.104091, -0.001791)
_ERF_IS_ONE_FROM = 4.0
# `Editor.op`.
_Op = Callable[..., ir.Value]


def depthwise_conv(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU takes one with strides or with dilations, but not with both."""
    strides, dilations = (setting(node, name, [1]) for name in ("strides", "dilations"))
    group, channels = setting(node, "group", 1), shape_of(node.inputs[1])[:2]
    if group == 1 or channels != (group, 1) or 1 in (max(strides), max(dilations)):
        return []
    if setting(node, "auto_pad", "").startswith("SAME"):
        return []
    # Zeros in the kernel are the faster cure, until they make it large.
    if max(dilations) == 2 and (spread := undilated(editor, node)):
        return spread
    ones = [1] * len(strides)
    dense = editor.again(node, node.inputs, strides=ones)
    # A Slice would do too, but the compiler can't estimate every one.
    return [editor.op("MaxPool", dense, kernel_shape=ones, strides=strides)]


def undilated(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The same convolution, with its kernel spread out by zeros."""
    dilations, kernel = setting(node, "dilations", [1]), constant(node.inputs[1])
    if max(dilations) == 1 or kernel is None:
        return []
    sizes = [(size - 1) * step + 1 for size, step in zip(kernel.shape[2:], dilations, strict=True)]
    spread = np.zeros((*kernel.shape[:2], *sizes), kernel.dtype)
    spread[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = kernel
    inputs = [operand(node), spread, *node.inputs[2:]]
    return [editor.again(node, inputs, kernel_shape=sizes, dilations=[1] * len(sizes))]


def by_formula(editor: Editor, node: ir.Node) -> list[ir.Value]:
    return [FORMULAS[node.op_type](editor.op, operand(node))]


def celu(editor: Editor, node: ir.Node) -> list[ir.Value]:
    op, alpha = editor.op, setting(node, "alpha", 1.0)
    return [op("Mul", op("Elu", op("Div", operand(node), alpha)), alpha)] if alpha > 0 else []


def shrink(editor: Editor, node: ir.Node) -> list[ir.Value]:
    op, x, limit = editor.op, operand(node), setting(node, "lambd", 0.5)
    if limit < 0 or x.dtype is None or not x.dtype.is_floating_point():
        return []
    shrunk = op("Sub", x, op("Mul", op("Sign", x), setting(node, "bias", 0.0)))
    return [op("Where", op("Less", limit, op("Abs", x)), shrunk, 0.0)]


def trilu(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, given = operand(node), optional(node, 1)
    if (diagonal := np.array(0) if given is None else constant(given)) is None or x.dtype is None:
        return []
    triangle = np.triu if setting(node, "upper", 1) else np.tril
    kept = triangle(np.ones(shape_of(x)[-2:], bool), diagonal.item())
    if x.dtype == ir.DataType.BOOL:
        return [editor.op("And", x, kept)]
    return [editor.op("Where", kept, x, np.zeros((), x.dtype.numpy()))]


def mean_variance_norm(editor: Editor, node: ir.Node) -> list[ir.Value]:
    op, x, axes = editor.op, operand(node), setting(node, "axes", (0, 2, 3))
    centred = op("Sub", x, editor.reduce("ReduceMean", x, axes))
    variance = editor.reduce("ReduceMean", op("Mul", centred, centred), axes)
    return [op("Div", centred, op("Add", op("Sqrt", variance), 1e-9))]


def global_lp_pool(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x = operand(node)
    axes = list(range(2, len(shape_of(x))))
    return [editor.reduce("ReduceL2", x, axes)] if setting(node, "p", 2) == 2 else []


def as_sum(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """ReduceL1, ReduceSumSquare or ReduceLogSum, with a ReduceSum over the same axes."""
    op, terms = editor.op, operand(node)
    if node.op_type == "ReduceL1":
        terms = op("Abs", terms)
    elif node.op_type == "ReduceSumSquare":
        terms = op("Mul", terms, terms)
    attributes = {name: given for name, given in node.attributes.items() if name != "axes"}
    total = op("ReduceSum", terms, setting(node, "axes") or optional(node, 1), **attributes)
    return [op("Log", total) if node.op_type == "ReduceLogSum" else total]


def _erf(op: _Op, x: ir.Value) -> ir.Value:
    a, b, c = _ERF
    x = op("Clip", x, -_ERF_IS_ONE_FROM, _ERF_IS_ONE_FROM)
    square = op("Mul", x, x)
    factor = op("Add", op("Mul", op("Add", op("Mul", square, c), b), square), a)
    return op("Tanh", op("Mul", x, factor))


def _asin(op: _Op, x: ir.Value) -> ir.Value:
    """By the half angle, which needs no division by zero at 1."""
    cosine = op("Sqrt", op("Sub", 1.0, op("Mul", x, x)))
    return op("Mul", op("Atan", op("Div", x, op("Add", cosine, 1.0))), 2.0)


# The functions of one input that have no attributes.
FORMULAS: dict[str, Callable[[_Op, ir.Value], ir.Value]] = {
    "Acos": lambda op, x: op("Sub", math.pi / 2, _asin(op, x)),
    "Asin": _asin,
    "Atanh": lambda op, x: op(
        "Mul", op("Log", op("Div", op("Add", x, 1.0), op("Sub", 1.0, x))), 0.5
    ),
    "Cosh": lambda op, x: op("Mul", op("Add", op("Exp", x), op("Exp", op("Neg", x))), 0.5),
    "Erf": _erf,
    "Sinh": lambda op, x: op("Mul", op("Sub", op("Exp", x), op("Exp", op("Neg", x))), 0.5),
    "Softsign": lambda op, x: op("Div", x, op("Add", op("Abs", x), 1.0)),
}
