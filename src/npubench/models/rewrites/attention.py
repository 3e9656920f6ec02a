"""Attention with its own projections and products for each head, whose scores are then smaller."""

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    ELEMENTWISE,
    Shape,
    constant,
    only_user,
    operand,
    permutation,
    resized,
    same_cut,
    setting,
    shape_of,
)


def split_heads(editor: Editor) -> None:
    for softmax in editor.nodes("Softmax"):
        scores, shape = softmax.outputs[0], shape_of(softmax.outputs[0])
        has_heads = len(shape) >= 3 and shape[-3] > 1
        if not has_heads or setting(softmax, "axis", -1) not in (-1, len(shape) - 1):
            continue
        weights = scores
        while node := only_user(weights, "Reshape", "Cast", "Identity"):
            weights = node.outputs[0]
        product = only_user(weights, "MatMul")
        if not product or shape_of(product.outputs[0])[-3:-2] != shape[-3:-2]:
            continue
        heads = _Heads(editor, shape[-3], scores)
        end, axis = heads.joined_at(product.outputs[0])
        editor.replace(end, editor.op("Concat", *heads.computed(end, axis), axis=axis))
        if scores.is_graph_output():
            pieces = heads.of(scores, len(shape) - 3)
            editor.replace(scores, editor.op("Concat", *pieces, axis=len(shape) - 3))


class _Heads:
    """Cuts tensors into heads, by cutting what they are computed from."""

    def __init__(self, editor: Editor, count: int, scores: ir.Value) -> None:
        self._editor, self._count, self._scores = editor, count, scores
        self._known: dict[tuple[ir.Value, int], list[ir.Value]] = {}

    def joined_at(self, value: ir.Value) -> tuple[ir.Value, int]:
        """The last tensor in which the heads of a product still lie apart, and along which axis."""
        axis = len(shape_of(value)) - 3
        while not value.is_graph_output() and (node := only_user(value, "Reshape", "Transpose")):
            after = shape_of(node.outputs[0])
            if node.op_type == "Transpose":
                moved: int | None = permutation(node).index(axis)
            else:
                moved = self._cut(shape_of(value), axis, after)
            if moved is None:
                break
            value, axis = node.outputs[0], moved
        return value, axis

    def of(self, value: ir.Value, axis: int) -> list[ir.Value]:
        if (value, axis) not in self._known:
            shared = len(value.consumers()) > 1 or value.is_graph_output()
            apart = value is self._scores or not shared
            self._known[value, axis] = (
                self.computed(value, axis) if apart else self._split(value, axis)
            )
        return self._known[value, axis]

    def computed(self, value: ir.Value, axis: int) -> list[ir.Value]:
        editor, node, shape = self._editor, value.producer(), shape_of(value)
        if node is None:
            return self._split(value, axis)
        own, kind = resized(shape, axis, shape[axis] // self._count), node.op_type
        if kind == "Reshape":
            before = self._cut(shape, axis, shape_of(operand(node)))
            if before is not None:
                return [editor.reshape(piece, own) for piece in self.of(operand(node), before)]
        if kind == "Transpose":
            perm, pieces = permutation(node), self.of(operand(node), permutation(node)[axis])
            moved = [source for source, size in zip(perm, own, strict=True) if size > 1]
            if moved == sorted(moved):
                return [editor.reshape(piece, own) for piece in pieces]
            return [editor.again(node, [piece]) for piece in pieces]
        if kind == "MatMul" and axis == len(shape) - 1 and constant(node.inputs[1]) is not None:
            weights = self._split(operand(node, 1), 1)
            return [editor.again(node, [operand(node), piece]) for piece in weights]
        batched = kind in ("MatMul", "Softmax") and axis < len(shape) - 2
        if kind in ELEMENTWISE or batched:
            columns = [self._broadcast(given, axis - len(shape)) for given in node.inputs]
            return [editor.again(node, inputs) for inputs in zip(*columns, strict=True)]
        return self._split(value, axis)

    def _broadcast(self, value: ir.Value | None, axis: int) -> list[ir.Value | None]:
        """`axis` counts from the end. An operand that lacks it serves every head."""
        shape = shape_of(value)
        if value is None or len(shape) < -axis or shape[axis] == 1:
            return [value] * self._count
        return [*self.of(value, len(shape) + axis)]

    def _split(self, value: ir.Value, axis: int) -> list[ir.Value]:
        return self._editor.split(value, axis, [shape_of(value)[axis] // self._count] * self._count)

    def _cut(self, shape: Shape, axis: int, other: Shape) -> int | None:
        cut = same_cut(shape, axis, other)
        return None if cut is None or other[cut] % self._count else cut
