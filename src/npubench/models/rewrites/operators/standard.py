"""Equivalents of ONNX's own operators that work on each value by itself."""

import math
from collections.abc import Callable

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    constant,
    dtype_of,
    operand,
    optional,
    producer,
    setting,
    stored,
)
from npubench.models.rewrites.arithmetic import WHOLE_EXPONENTS, power, remainder

# Fitted: erf(x) is within 4e-5 of tanh(a x + b x^3 + c x^5), less than fp16 can show near 1.
_ERF = (1.12814, 0.104091, -0.001791)
_ERF_IS_ONE_FROM = 4.0
_ASINH_IS_X_BELOW = 0.03
# `Editor.op`.
_Op = Callable[..., ir.Value]


def by_formula(editor: Editor, node: ir.Node) -> list[ir.Value]:
    return [FORMULAS[node.op_type](editor.op, operand(node))]


def clip(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU takes only fixed limits that are in order."""
    x, limits = operand(node), {"Max": optional(node, 1), "Min": optional(node, 2)}
    fixed = [stored(limit) for limit in limits.values() if limit is not None]
    known = [limit.item() for limit in fixed if limit is not None]
    if len(known) == len(fixed) and known == sorted(known):
        return []
    for op_type, limit in limits.items():
        x = x if limit is None else editor.op(op_type, x, limit)
    return [x]


def modulo(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU takes it only for integers, and without `fmod`."""
    op, a, b = editor.op, operand(node), operand(node, 1)
    if dtype_of(a).kind != "f":
        is_wide = a.dtype in (ir.DataType.INT32, ir.DataType.INT64)
        return [remainder(editor, a, b)] if is_wide and setting(node, "fmod") else []
    quotient = op("Div", a, b)
    whole = truncated(editor, quotient) if setting(node, "fmod") else op("Floor", quotient)
    return [op("Sub", a, op("Mul", whole, b))]


def typed_power(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU's Pow takes only two floats of one type."""
    base, exponent = operand(node), operand(node, 1)
    if dtype_of(base).kind == "f":
        if base.dtype == exponent.dtype:
            return []
        return [editor.op("Pow", base, editor.op("Cast", exponent, to=base.dtype))]
    count = constant(exponent)
    if count is None or count.shape or count.item() not in WHOLE_EXPONENTS:
        return []
    return [power(editor, base, count.item())]


def inverse_root(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The compiler fails on an RMS norm with a Reciprocal, as PyTorch exports it for Llama."""
    root = operand(node)
    return [editor.op("Div", 1.0, root)] if producer(root, "Sqrt") else []


def truncated(editor: Editor, x: ir.Value) -> ir.Value:
    return editor.op("Mul", editor.op("Sign", x), editor.op("Floor", editor.op("Abs", x)))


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


def _acosh(op: _Op, x: ir.Value) -> ir.Value:
    """With two roots, since the square would overflow fp16 from 256 on."""
    root = op("Mul", op("Sqrt", op("Sub", x, 1.0)), op("Sqrt", op("Add", x, 1.0)))
    half = op("Add", op("Mul", x, 0.5), op("Mul", root, 0.5))
    return op("Add", op("Log", half), math.log(2))


def _asinh(op: _Op, x: ir.Value) -> ir.Value:
    """log(x + sqrt(x^2 + 1)), with large values scaled down before they are squared."""
    size = op("Abs", x)
    scale = op("Max", size, 1.0)
    a, b = op("Min", size, 1.0), op("Div", 1.0, scale)
    root = op("Sqrt", op("Add", op("Mul", a, a), op("Mul", b, b)))
    far = op("Mul", op("Sign", x), op("Add", op("Log", scale), op("Log", op("Add", a, root))))
    # Near 0 the sum with 1 would round x away, and asinh(x) is x.
    return op("Where", op("Less", size, _ASINH_IS_X_BELOW), x, far)


# The functions of one input that have no attributes.
FORMULAS: dict[str, Callable[[_Op, ir.Value], ir.Value]] = {
    "Acos": lambda op, x: op("Sub", math.pi / 2, _asin(op, x)),
    "Acosh": _acosh,
    "Asin": _asin,
    "Asinh": _asinh,
    "Atanh": lambda op, x: op(
        "Mul", op("Log", op("Div", op("Add", x, 1.0), op("Sub", 1.0, x))), 0.5
    ),
    "Cosh": lambda op, x: op("Mul", op("Add", op("Exp", x), op("Exp", op("Neg", x))), 0.5),
    "Erf": _erf,
    "Sinh": lambda op, x: op("Mul", op("Sub", op("Exp", x), op("Exp", op("Neg", x))), 0.5),
}
