"""Norms whose squares stay within fp16, which ends at 65,504.

A norm gives the same answer for any multiple of its input, but for its epsilon. So large vectors
are scaled down first, and stay so large that the epsilon doesn't count. Small ones don't change.
Only spelled-out norms need this: the NPU's own LayerNorm and RMSNorm don't overflow.
"""

import math

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    is_float,
    number,
    only_user,
    operand,
    optional,
    reduced_axes,
    setting,
    shape_of,
)

_PEAK = 64.0
_LARGEST_EPSILON = 1e-3
_STEPS = ("Add", "Max", "Clip", "Sqrt", "Pow", "Reciprocal", "Expand", "Div", "Mul")


def rescale_norms(editor: Editor) -> None:
    for square in filter(_is_square, editor.nodes("Pow", "Mul", "ReduceL2")):
        x, whole = operand(square), square.op_type == "ReduceL2"
        reduction = square if whole else _next(square, "ReduceMean", "ReduceSum")
        if reduction is None or not setting(reduction, "keepdims", 1):
            continue
        if not (axes := reduced_axes(reduction)) or not (last := _division(reduction, x)):
            continue
        peak = _PEAK
        if reduction.op_type != "ReduceMean":
            peak /= math.sqrt(math.prod(shape_of(x)[axis] for axis in axes))
        excess = editor.op("Mul", editor.reduce("ReduceMax", editor.op("Abs", x), axes), 1 / peak)
        scaled = editor.op("Div", x, editor.op("Max", excess, 1.0))
        for user, position in x.uses():
            if user in (square, last):
                user.replace_input_with(position, scaled)
        editor.changed = True


def _is_square(node: ir.Node) -> bool:
    x, other = operand(node), optional(node, 1)
    if not is_float(x):
        return False
    return {"Mul": other is x, "Pow": number(other) == 2}.get(node.op_type, True)


def _division(reduction: ir.Node, x: ir.Value) -> ir.Node | None:
    """The node that divides `x` by the root of the reduction, so that the scale of `x` cancels."""
    # The power of that scale in the result of `node`.
    node, power = reduction, 1.0 if reduction.op_type == "ReduceL2" else 2.0
    while user := _next(node, *_STEPS):
        kind, is_first = user.op_type, user.inputs[0] is node.outputs[0]
        others = [other for other in user.inputs if other not in (None, node.outputs[0])]
        if kind == "Div" and not is_first:
            power = -power
        if others == [x]:
            divides = kind == "Mul" or (kind == "Div" and not is_first)
            return user if divides and power == -1 else None
        numbers = [number(other) for other in others]
        if kind in ("Add", "Max", "Clip"):
            # Clip's third input would be an upper bound.
            floor = power > 0 and len(numbers) == 1 and not any(user.inputs[2:])
            if not (floor and abs(numbers[0]) <= _LARGEST_EPSILON):
                return None
        elif kind == "Pow":
            power *= numbers[0] if is_first and numbers else math.nan
        elif kind in ("Mul", "Div") and not others:
            return None
        node, power = user, power * {"Sqrt": 0.5, "Reciprocal": -1}.get(kind, 1)
    return None


def _next(node: ir.Node, *op_types: str) -> ir.Node | None:
    result = node.outputs[0]
    return None if result.is_graph_output() else only_user(result, *op_types)
