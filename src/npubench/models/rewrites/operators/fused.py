"""Equivalents of the norms and activations that ONNX Runtime's optimizer fuses."""

import functools

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, operand, optional, setting, shape_of

_EPSILON = 1e-12
_FIRST_OPSET_WITH_GELU = 20


def gelu(editor: Editor, node: ir.Node) -> list[ir.Value]:
    if editor.opset < _FIRST_OPSET_WITH_GELU:
        return []
    approximate = "tanh" if node.op_type == "FastGelu" else "none"
    return [editor.op("Gelu", added(editor, *node.inputs), approximate=approximate)]


def skip_layer_norm(editor: Editor, node: ir.Node) -> list[ir.Value | None]:
    kind = node.op_type.removeprefix("Skip")
    # The simplified norm has a scale, but no offset.
    end = 4 if kind == "LayerNormalization" else 3
    total = added(editor, operand(node), optional(node, end), operand(node, 1))
    return [_normed(editor, node, kind, total, *node.inputs[2:end]), None, None, total]


def embed_layer_norm(editor: Editor, node: ir.Node) -> list[ir.Value | None]:
    ids, segment_ids, words, places, segments, scale, offset, mask, positions = (
        optional(node, position) for position in range(9)
    )
    batch, length = shape_of(ids)
    if positions is None and (table := constant(places)) is not None:
        placed = editor.constant(table[None, :length])
    else:
        placed = editor.op("Gather", places, positions or np.arange(length))
    segment = editor.op("Gather", segments, segment_ids) if segments and segment_ids else None
    total = added(editor, editor.op("Gather", words, ids), placed, segment)
    lengths = editor.constant(np.zeros(batch, np.int32))
    if mask is not None:
        lengths = editor.op("ReduceSum", mask, [1], keepdims=0)
    return [_normed(editor, node, "LayerNormalization", total, scale, offset), lengths, total]


def added(editor: Editor, *terms: ir.Value | None) -> ir.Value:
    """The sum of those that are given."""
    given = [term for term in terms if term is not None]
    return functools.reduce(lambda total, term: editor.op("Add", total, term), given)


def _normed(
    editor: Editor, node: ir.Node, kind: str, x: ir.Value, *weights: ir.Value | None
) -> ir.Value:
    epsilon = setting(node, "epsilon", _EPSILON)
    result = editor.op(kind, x, *filter(None, weights), axis=-1, epsilon=epsilon)
    result.shape, result.type = x.shape, x.type
    return result
