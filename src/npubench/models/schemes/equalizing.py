"""Even out the channels of activations, and let the weights on either side make up for it.

An activation has one scale, so a few large channels leave few steps for the others. Dividing such a
channel in the layer that writes it, and multiplying the weights that read it, keeps the answer.
This is cross-layer equalization (Nagel et al., 2019), with the factors of Xiao et al. (2023).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    RESHAPES,
    constant,
    operand,
    optional,
    permutation,
    setting,
    shape_of,
)
from npubench.models.runtime import Array
from npubench.models.schemes import channels

# At 1 the activations would be quite even, and at 0 the weights that read them.
_STRENGTH = 0.75
_PRODUCTS = ("Conv", "Gemm", "MatMul")
# A positive factor on a channel of the input is the same factor on the output.
_BY_VALUE = ("Relu", "LeakyRelu", "Add")
_BY_CHANNEL = ("MaxPool", "AveragePool", "GlobalAveragePool")
# No channel is enlarged more than this against the largest: the samples may have left it idle.
_MOST_RAISED = 32

# A node's constant: its position, and its axis along the channels.
_Constant = tuple[ir.Node, int, int]


@dataclass
class _Group:
    """Activations whose channels can only be scaled together, and the constants around them."""

    axes: dict[ir.Value, int] = field(default_factory=dict)
    divided: list[_Constant] = field(default_factory=list)
    multiplied: list[_Constant] = field(default_factory=list)
    # False if some operator on the way would compute something else.
    is_closed: bool = True


def equalize(editor: Editor, path: Path) -> None:
    """`path` is the file that the editor has read."""
    groups = [group for group in _groups(editor) if group.is_closed]
    axes = {value.name or "": axis for group in groups for value, axis in group.axes.items()}
    seen = channels.observe(path, axes, editor.samples())
    for group in groups:
        activations = np.max([seen[value.name or ""].peak for value in group.axes], axis=0)
        weights = np.max([_peaks(*place) for place in group.multiplied], axis=0)
        if not (np.isfinite(activations).all() and activations.any() and weights.any()):
            continue
        factors = _floored(activations) ** _STRENGTH / _floored(weights) ** (1 - _STRENGTH)
        factors /= np.exp(np.log(factors).mean())
        for places, by in ((group.divided, 1 / factors), (group.multiplied, factors)):
            for place in places:
                _scale(editor, *place, by)


def _floored(peaks: Array) -> Array:
    return np.asarray(np.maximum(peaks, peaks.max() / _MOST_RAISED))


def _peaks(node: ir.Node, position: int, axis: int) -> Array:
    weights = np.abs(np.moveaxis(np.asarray(constant(node.inputs[position])), axis, 0))
    return np.asarray(weights.reshape(len(weights), -1).max(axis=1))


def _scale(editor: Editor, node: ir.Node, position: int, axis: int, factors: Array) -> None:
    array = np.asarray(constant(node.inputs[position]))
    scaled = np.moveaxis(np.moveaxis(array, axis, -1) * factors.astype(array.dtype), -1, axis)
    node.replace_input_with(position, editor.constant(scaled))
    editor.changed = True


def _groups(editor: Editor) -> Iterator[_Group]:
    done: set[ir.Value] = set()
    for node in editor.nodes(*_PRODUCTS):
        start = operand(node)
        if start in done or _weight_axes(node) is None:
            continue
        group, waiting, passed = _Group(), [(start, _channel_axis(node, start))], set[ir.Node]()
        while waiting:
            value, axis = waiting.pop()
            if value in group.axes:
                group.is_closed &= group.axes[value] == axis
                continue
            group.axes[value] = axis
            group.is_closed &= not value.is_graph_output() and value.producer() is not None
            for other in filter(None, (value.producer(), *value.consumers())):
                if other.op_type in _PRODUCTS:
                    group.is_closed &= _absorbs(group, other, value, axis)
                elif other not in passed:
                    passed.add(other)
                    waiting += _passed_on(group, other, value, axis)
        done.update(group.axes)
        yield group


def _channel_axis(product: ir.Node, value: ir.Value) -> int:
    return 1 if product.op_type == "Conv" else len(shape_of(value)) - 1


def _weight_axes(product: ir.Node) -> tuple[int, int] | None:
    """Those of the input and of the output channels, if the weights are constant and plain."""
    weights, x = constant(product.inputs[1]), operand(product)
    if weights is None or weights.dtype != np.float32 or len(shape_of(x)) < 2:
        return None
    if product.op_type == "Conv":
        groups = setting(product, "group", 1)
        return (1, 0) if groups == 1 else (0, 0) if weights.shape[:2] == (groups, 1) else None
    if weights.ndim != 2 or setting(product, "transA") or constant(x) is not None:
        return None
    return (1, 0) if setting(product, "transB") else (0, 1)


def _absorbs(group: _Group, node: ir.Node, value: ir.Value, axis: int) -> bool:
    """Note the constants of a product that make up for a factor on the value."""
    if (axes := _weight_axes(node)) is None or axis != _channel_axis(node, value):
        return False
    if value is not node.outputs[0]:
        group.multiplied.append((node, 1, axes[0]))
        return value not in node.inputs[1:]
    group.divided.append((node, 1, axes[1]))
    return _divides(group, node, 2, value, axis)


def _divides(group: _Group, node: ir.Node, position: int, value: ir.Value, axis: int) -> bool:
    """Note a bias, which must have a number for each channel along its last axis."""
    if (given := optional(node, position)) is None:
        return True
    group.divided.append((node, position, -1))
    return constant(given) is not None and shape_of(given)[-1:] == (shape_of(value)[axis],)


def _passed_on(
    group: _Group, node: ir.Node, value: ir.Value, axis: int
) -> list[tuple[ir.Value, int]]:
    """The values on the node's other sides that get the same factors, with their channel axes."""
    shape, result = shape_of(value), node.outputs[0]
    other = operand(node) if value is result and node.inputs else result
    if not node.domain and node.op_type in _BY_VALUE:
        live = [given for given in (*node.inputs, result) if given and constant(given) is None]
        for position in (p for p, given in enumerate(node.inputs) if given not in live):
            on_last = axis == len(shape) - 1
            group.is_closed &= on_last and _divides(group, node, position, value, axis)
        if all(shape_of(given) == shape for given in live):
            return [(given, axis) for given in live]
    elif node.op_type in _BY_CHANNEL and axis == 1 and len(node.outputs) == 1:
        return [(other, axis)]
    elif node.op_type == "Transpose":
        order = permutation(node)
        return [(other, order[axis] if value is result else order.index(axis))]
    elif node.op_type in RESHAPES:
        sizes, before = shape_of(other), math.prod(shape[:axis])
        for new, size in enumerate(sizes):
            if size == shape[axis] and math.prod(sizes[:new]) == before:
                return [(other, new)]
    group.is_closed = False
    return []
