"""A mask's constant, such as -3.4e38, made just large enough to hide a position from a softmax.

No 8-bit or 16-bit scale can hold both that constant and the scores that it is added to.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx
import onnx_ir as ir

from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph
from npubench.models.rewrites.editor import Editor, constant, operand
from npubench.models.runtime import Array
from npubench.models.workloads.masks import real_positions

# A value this large on the way into a softmax is a mask's.
_LEAST_MASK = 500.0
# Large scores need a large constant. The one that is used is twice the least that was enough.
_BOUNDS = (15.0, 30.0, 60.0, 120.0, 240.0)
_SAME_WITHIN = 1e-3


def clamp_masks(editor: Editor) -> None:
    nodes = list(_before_softmax(editor))
    if not any(_is_mask(editor, node, one) for node in nodes for one in node.inputs):
        return
    expected = editor.answers()
    sites = [(node, list(node.inputs)) for node in nodes]
    for bound in _BOUNDS:
        _clamp(editor, sites, bound)
        if _same(editor, expected):
            _clamp(editor, sites, 2 * bound)
            editor.changed = True
            return


def input_floors(graph: Graph) -> dict[str, Array]:
    """For each input that is clamped before any other use, the least value that counts."""
    floors = {}
    for name in graph.inputs:
        node, *others = graph.consumers[name] or [onnx.NodeProto()]
        floor = graph.stored.get(node.input[-1]) if node.op_type == "Max" and not others else None
        if floor is not None and not floor.dims and len(node.input) == 2:
            floors[name] = onnx.numpy_helper.to_array(floor)
    return floors


def _before_softmax(editor: Editor) -> Iterator[ir.Node]:
    """The nodes from which a softmax is reached with no product between."""
    leading: set[ir.Node | None] = set()
    for node in reversed(list(editor.nodes())):
        if "Softmax" in node.op_type or (node in leading and not is_product(node.op_type)):
            leading.update(one.producer() for one in node.inputs if one is not None)
            yield node


def _is_mask(editor: Editor, node: ir.Node, value: ir.Value | None) -> bool:
    if value is None or value.dtype is None or not value.dtype.is_floating_point():
        return False
    if value.is_graph_input():
        return any(one[value.name or ""].min(initial=0) <= -_LEAST_MASK for one in editor.samples)
    if (logarithm := value.producer()) and logarithm.op_type == "Log":
        return node.op_type == "Add"
    if (array := constant(value)) is None:
        return False
    # Some exporters subtract a positive constant, or multiply by one.
    either_sign = node.op_type in ("Mul", "Sub", "Where")
    return bool((np.abs(array) if either_sign else -array).max(initial=0) >= _LEAST_MASK)


def _clamp(
    editor: Editor, sites: Sequence[tuple[ir.Node, list[ir.Value | None]]], bound: float
) -> None:
    """`sites` has each node with the inputs that it had at first."""
    clamped: dict[ir.Value, ir.Value] = {}
    for node, inputs in sites:
        for position, value in enumerate(inputs):
            if value is not None and _is_mask(editor, node, value):
                if value not in clamped:
                    clamped[value] = _clamped(editor, value, bound)
                node.replace_input_with(position, clamped[value])


def _clamped(editor: Editor, value: ir.Value, bound: float) -> ir.Value:
    if (array := constant(value)) is not None:
        small = np.where(np.abs(array) < _LEAST_MASK, array, np.sign(array) * bound)
        return editor.constant(small.astype(array.dtype))
    if logarithm := value.producer():
        # Of zeros and ones.
        return editor.op("Mul", editor.op("Sub", operand(logarithm), 1.0), bound)
    return editor.op("Max", value, -bound)


def _same(editor: Editor, expected: list[list[Array]]) -> bool:
    for sample, actual, right in zip(editor.samples, editor.answers(), expected, strict=True):
        real = real_positions(editor.view, sample, right)
        for own, theirs, counts in zip(actual, right, real, strict=True):
            if own.shape != theirs.shape:
                return False
            kept = counts & np.isfinite(theirs)
            own, theirs = own[kept].astype(float), theirs[kept].astype(float)
            if not np.linalg.norm(own - theirs) <= _SAME_WITHIN * np.linalg.norm(theirs):
                return False
    return True
