"""Norms whose squares stay within fp16, which ends at 65,504.

A norm gives the same answer for any multiple of its input, but for its epsilon. So large vectors
are scaled down first, and stay so large that the epsilon doesn't count. Others are left as they are.
"""

import math

import onnx_ir as ir

from npubench.models.rewrites.editor import Editor, constant, only_user, operand, setting, shape_of

_PEAK = 64.0
_FUSED = ("LayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization")


def rescale_norms(editor: Editor) -> None:
    for node in editor.nodes(*_FUSED, "Pow", "Mul"):
        x, found = operand(node), None
        if node.op_type not in _FUSED:
            found = _spelled_out(node)
        elif shape_of(x) and not any(extra.uses() for extra in node.outputs[1:]):
            rank = len(shape_of(x))
            found = node, list(range(setting(node, "axis", -1) % rank, rank)), _PEAK
        if found is None:
            continue
        last, axes, peak = found
        largest = editor.op("ReduceMax", editor.op("Abs", x), axes)
        largest.dtype = x.dtype
        excess = editor.op("Mul", largest, 1 / peak)
        excess.dtype = x.dtype
        scaled = editor.op("Div", x, editor.op("Max", excess, 1.0))
        for user in (node, last):
            for position in (i for i, value in enumerate(user.inputs) if value is x):
                user.replace_input_with(position, scaled)
        editor.changed = True


def _spelled_out(square: ir.Node) -> tuple[ir.Node, list[int], float] | None:
    """If a norm starts with this square: the node that ends it, its axes, and a safe peak."""
    x, other = operand(square), operand(square, 1)
    power = constant(other) if square.op_type == "Pow" else None
    if not (square.op_type == "Mul" and other is x) and (power is None or (power != 2).any()):
        return None
    reduction = only_user(square.outputs[0], "ReduceMean", "ReduceSum")
    axes = constant(reduction.inputs[1]) if reduction and len(reduction.inputs) > 1 else None
    if reduction is None or axes is None or not shape_of(x):
        return None
    node: ir.Node | None = reduction
    while node and x not in node.inputs:
        steps = ("Add", "Max", "Clip", "Sqrt", "Pow", "Reciprocal", "Div", "Mul")
        node = only_user(node.outputs[0], *steps)
    if node is None or node.op_type not in ("Div", "Mul"):
        return None
    summed = math.prod(shape_of(x)[axis] for axis in axes) if "Sum" in reduction.op_type else 1
    return node, axes.tolist(), _PEAK / math.sqrt(summed)
