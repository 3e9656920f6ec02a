"""No tensor above the highest rank that the device takes.

Each operator is given its operands with those neighbouring axes merged that it treats alike. Its
result is reshaped back, and that Reshape is dropped once the next operator has been lowered too.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    ELEMENTWISE,
    RESHAPES,
    Shape,
    constant,
    operand,
    optional,
    permutation,
    producer,
    reduced_axes,
    setting,
    shape_of,
)

_Groups = list[list[int]]
_REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")


def lower_rank(editor: Editor) -> None:
    for node in editor.nodes(*_LOWERED):
        values = [value for value in (*node.inputs, *node.outputs) if value is not None]
        if any(value.shape is None or not value.shape.is_static() for value in values):
            continue
        shapes = list(map(shape_of, values))
        if max(map(len, shapes)) <= editor.rules.most_axes or any(0 in shape for shape in shapes):
            continue
        for old, new in zip(node.outputs, _LOWERED[node.op_type](editor, node), strict=False):
            editor.replace(old, editor.reshape(new, shape_of(old)))


def _reshape(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The last of a chain, which then reads what the first one read."""
    is_last = (
        len(shape_of(node.outputs[0])) <= editor.rules.most_axes
        or node.outputs[0].is_graph_output()
    )
    return [operand(node)] if is_last and producer(operand(node), *RESHAPES) else []


def _transpose(editor: Editor, node: ir.Node) -> list[ir.Value]:
    return [_transposed(editor, operand(node), shape_of(operand(node)), permutation(node))]


def _transposed(editor: Editor, x: ir.Value, shape: Shape, perm: Sequence[int]) -> ir.Value:
    moved = [axis for axis in perm if shape[axis] > 1]
    # Neighbours that stay neighbours move by the same distance.
    distance = {axis: moved.index(axis) - place for place, axis in enumerate(sorted(moved))}
    groups = _grouped(shape, distance.get)
    shape = _merged(shape, groups)
    perm = sorted(range(len(groups)), key=lambda group: moved.index(groups[group][0]))
    if len(perm) <= 1:
        return x
    if len(perm) <= max(editor.rules.most_axes, 4):
        return editor.op("Transpose", editor.reshape(x, shape), perm=perm)
    # Bringing one axis to its place takes at most four groups.
    placed = next(place for place, axis in enumerate(perm) if place != axis) + 1
    step = [*perm[:placed], *sorted(perm[placed:])]
    x = _transposed(editor, x, shape, step)
    return _transposed(editor, x, tuple(shape[i] for i in step), [step.index(i) for i in perm])


def _broadcasting(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """An elementwise operator, an Expand, or a MatMul with its two last axes left as they are."""
    result, own = shape_of(node.outputs[0]), 2 if node.op_type == "MatMul" else 0
    operands = node.inputs[:1] if node.op_type == "Expand" else node.inputs
    if any(len(shape_of(x)) < own for x in operands):
        return []
    shapes = [(1,) * (len(result) - len(shape_of(x))) + shape_of(x) for x in operands]
    batch = len(result) - own
    groups = _grouped(result[:batch], lambda axis: tuple(shape[axis] > 1 for shape in shapes))
    groups += [[axis] for axis in range(batch, len(result))]
    if len(groups) > editor.rules.most_axes:
        return []
    # Scalars and a linear layer's weights keep their shape.
    lowered = [
        editor.reshape(x, _merged(shape, groups)) if x and len(shape_of(x)) > own else x
        for x, shape in zip(operands, shapes, strict=True)
    ]
    if node.op_type == "Expand":
        return [editor.op("Expand", lowered[0], _merged(result, groups))]
    return [editor.again(node, lowered)]


def _along_axis(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """All that matters to it is what lies before its axis, and what lies after."""
    rank = len(shape_of(operand(node)))
    axis = setting(node, "axis", -1 if "Softmax" in node.op_type else 0) % rank
    groups = [[*range(axis)], [axis], [*range(axis + 1, rank)]]
    if not groups[-1]:
        groups.pop()
    count = len(node.inputs) if node.op_type == "Concat" else 1
    inputs = [editor.reshape(x, _merged(shape_of(x), groups)) for x in node.inputs[:count] if x]
    if node.op_type == "Gather":
        indices = operand(node, 1)
        inputs.append(editor.reshape(indices, [math.prod(shape_of(indices))]))
    attributes = {**node.attributes, "axis": 1}
    operands = [*inputs, *node.inputs[len(inputs) :]]
    return list(editor.node(node.op_type, operands, attributes, len(node.outputs)).outputs)


def _slice(editor: Editor, node: ir.Node) -> list[ir.Value]:
    shape, given = shape_of(operand(node)), optional(node, 3)
    axes = range(shape_of(operand(node, 1))[0]) if given is None else constant(given)
    if axes is None:
        return []
    cut = [int(axis) % len(shape) for axis in axes]
    groups = _grouped(shape, lambda axis: axis if axis in cut else None)
    if len(groups) > editor.rules.most_axes or any([axis] not in groups for axis in cut):
        return []
    x = editor.reshape(operand(node), _merged(shape, groups))
    places = [groups.index([axis]) for axis in cut]
    return [editor.again(node, [x, *node.inputs[1:3], places, *node.inputs[4:]])]


def _reduction(editor: Editor, node: ir.Node) -> list[ir.Value]:
    shape = shape_of(operand(node))
    if not (axes := reduced_axes(node)):
        return []
    groups = _grouped(shape, lambda axis: axis in axes)
    places = [place for place, group in enumerate(groups) if group[0] in axes]
    if not places:
        # To ONNX, an empty list means every axis.
        groups, places = [*groups, []], [len(groups)]
    if len(groups) > editor.rules.most_axes:
        return []
    x = editor.reshape(operand(node), _merged(shape, groups))
    return [editor.reduce(node.op_type, x, places)]


def _grouped(shape: Shape, role: Callable[[int], Hashable]) -> _Groups:
    """Runs of axes with the same role, without the axes of size 1."""
    axes = (axis for axis, size in enumerate(shape) if size > 1)
    return [list(run) for _, run in itertools.groupby(axes, role)]


def _merged(shape: Shape, groups: _Groups) -> Shape:
    return tuple(math.prod(shape[axis] for axis in group) for group in groups)


# Each gives the node's results in any shape, or none to leave it as it is.
_LOWERED: dict[str, Callable[[Editor, ir.Node], list[ir.Value]]] = {
    **dict.fromkeys(RESHAPES, _reshape),
    "Transpose": _transpose,
    **dict.fromkeys((*ELEMENTWISE, "Expand", "MatMul"), _broadcasting),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Concat", "Split", "Gather"), _along_axis),
    "Slice": _slice,
    **dict.fromkeys((f"Reduce{kind}" for kind in _REDUCTIONS), _reduction),
}
