"""Rewrites of a model's inputs and outputs, which its caller has to follow."""

import itertools
import math

import numpy as np
import onnx_ir as ir

from npubench.models import runtime
from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    ELEMENTWISE,
    operand,
    permutation,
    producer,
    resized,
    same_cut,
    setting,
    shape_of,
)

# A slice that is this many times smaller than its neighbour loses three bits to their shared scale.
_UNLIKE = 8
_ON_IMAGES = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "Resize", "DepthToSpace")
# An axis, and the tensors that make a whole along it.
_Slices = tuple[int, list[ir.Value]]


def channels_last(editor: Editor) -> None:
    """An NPU keeps channels last, and otherwise transposes each image on its way in and out."""
    for value in [port for port in editor.graph.inputs if _is_image(port, forward=True)]:
        shape, uses = shape_of(value), value.uses()
        value.shape = ir.Shape([shape[0], *shape[2:], shape[1]])
        first = editor.op("Transpose", value, perm=[0, len(shape) - 1, *range(1, len(shape) - 1)])
        for node, position in uses:
            node.replace_input_with(position, first)
        editor.channels_last.add(value.name or "")
    for value in [port for port in editor.graph.outputs if _is_image(port, forward=False)]:
        shape, name = shape_of(value), value.name or ""
        last = editor.op("Transpose", value, perm=[0, *range(2, len(shape)), 1])
        value.name, last.name = last.name, name
        editor.graph.outputs[editor.graph.outputs.index(value)] = last
        editor.channels_last.add(name)
    editor.changed = bool(editor.channels_last)


def _is_image(value: ir.Value, *, forward: bool) -> bool:
    """Whether a convolution or its like meets it, with only elementwise operators between."""
    pending, seen = [value], {value}
    while pending:
        shape = shape_of(value := pending.pop())
        if len(shape) < 3 or shape[1] == 1 or math.prod(shape[2:]) == 1:
            continue
        for node in value.consumers() if forward else filter(None, [value.producer()]):
            if node.op_type in _ON_IMAGES and (not forward or node.inputs[0] is value):
                return True
            if node.op_type in ELEMENTWISE:
                beyond = set(filter(None, node.outputs if forward else node.inputs)) - seen
                pending += beyond
                seen |= beyond
    return False


def split_outputs(editor: Editor) -> None:
    """Each slice then gets a scale of its own, which a detector's boxes and scores need."""
    sliced = [_slices(editor, value) for value in editor.graph.outputs]
    if not any(sliced):
        return
    session, outputs = editor.session(), []
    # They only choose where to split, and any split keeps the answer.
    answers = [runtime.run_once(session, feed) for feed in itertools.islice(editor.samples(), 8)]
    for index, (value, slices) in enumerate(zip(editor.graph.outputs, sliced, strict=True)):
        groups = _alike(slices, [answer[index] for answer in answers]) if slices else []
        if slices is None or len(groups) < 2:
            outputs.append(value)
            continue
        for number, group in enumerate(groups):
            piece = _joined(editor, slices[0], group)
            piece.name, editor.changed = f"{value.name}_part_{number + 1}", True
            outputs.append(piece)
            if number:
                editor.continues[piece.name] = slices[0]
    editor.graph.outputs.clear()
    editor.graph.outputs.extend(outputs)


def _alike(slices: _Slices, wholes: list[np.ndarray]) -> list[list[ir.Value]]:
    """The slices, with neighbours of like range together."""
    axis, values = slices
    ends = itertools.accumulate((shape_of(piece)[axis] for piece in values), initial=0)
    peaks = [
        max(np.abs(whole.take(range(*span), axis)).max(initial=0) for whole in wholes)
        for span in itertools.pairwise(ends)
    ]
    runs = itertools.groupby(zip(values, peaks, strict=True), lambda p: p[1] * _UNLIKE > max(peaks))
    return [[value for value, _ in run] for _, run in runs]


def _slices(editor: Editor, value: ir.Value) -> _Slices | None:
    """The tensors of the last Concat, each taken through the moves that follow that Concat."""
    node, shape = producer(value, "Concat", "Reshape", "Transpose"), shape_of(value)
    if node is None or not shape or value.dtype is None or not value.dtype.is_floating_point():
        return None
    if node.op_type == "Concat":
        return _concatenated(editor, node)
    if (before := _slices(editor, operand(node))) is None:
        return None
    old, pieces = before
    if node.op_type == "Transpose":
        return permutation(node).index(old), [editor.again(node, [piece]) for piece in pieces]
    if (cut := same_cut(shape_of(operand(node)), old, shape)) is None:
        return None
    row = math.prod(shape) // shape[cut]
    sizes = [divmod(math.prod(shape_of(piece)), row) for piece in pieces]
    if any(left for _, left in sizes):
        return None
    pairs = zip(pieces, sizes, strict=True)
    return cut, [editor.reshape(piece, resized(shape, cut, size)) for piece, (size, _) in pairs]


def _concatenated(editor: Editor, node: ir.Node) -> _Slices | None:
    """Where it joins several levels of a detector, each with the same slices, it is those."""
    axis = setting(node, "axis") % len(shape_of(node.outputs[0]))
    levels = [level for level in node.inputs if level is not None]
    if not all(map(shape_of, levels)):
        return None
    inner = list(filter(None, (_slices(editor, level) for level in levels)))
    forms = {(along, *(shape_of(piece)[along] for piece in pieces)) for along, pieces in inner}
    if len(inner) < len(levels) or len(forms) > 1 or inner[0][0] == axis:
        return axis, levels
    columns = zip(*(pieces for _, pieces in inner), strict=True)
    return inner[0][0], [_joined(editor, axis, list(column)) for column in columns]


def _joined(editor: Editor, axis: int, values: list[ir.Value]) -> ir.Value:
    """Always a new tensor, so that it can take a name."""
    if len(values) == 1:
        return editor.op("Identity", *values)
    return editor.op("Concat", *values, axis=axis)
