"""Equivalents of the products, norms and activations that ONNX Runtime's optimizer fuses."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, operand, optional, setting, shape_of
from npubench.models.graph.view import DEQUANTIZE
from npubench.models.rewrites.arithmetic import added, times

_EPSILON = 1e-12
_FIRST_OPSET_WITH_GELU = 20


def conv(editor: Editor, node: ir.Node) -> list[ir.Value]:
    total = added(editor, as_standard(editor, node, "Conv", node.inputs[:3]), optional(node, 3))
    kind, numbers = setting(node, "activation"), setting(node, "activation_params", ())
    if kind == "Clip":
        return [editor.op(kind, total, *numbers)]
    return _activated(editor, kind, total, dict(zip(("alpha", "beta"), numbers, strict=False)))


def gemm(editor: Editor, node: ir.Node) -> list[ir.Value]:
    given = {name: setting(node, f"activation_{name}") for name in ("alpha", "beta", "gamma")}
    product = as_standard(editor, node, "Gemm", node.inputs)
    return _activated(editor, setting(node, "activation"), product, given)


def matmul(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU takes a FusedMatMul, unless it moves the batch's axes."""
    moves_batch = setting(node, "transBatchA") or setting(node, "transBatchB")
    if (node.op_type == "FusedMatMul" and not moves_batch) or not shape_of(node.inputs[1]):
        return []
    operands = []
    for position, side in enumerate("AB"):
        x = operand(node, position)
        axes = list(range(len(shape_of(x))))
        if setting(node, f"transBatch{side}"):
            axes.insert(-1, axes.pop(0))
        if setting(node, f"trans{side}"):
            axes[-2:] = reversed(axes[-2:])
        operands.append(x if axes == sorted(axes) else editor.op("Transpose", x, perm=axes))
    return [times(editor, editor.op("MatMul", *operands), setting(node, "alpha", 1.0))]


def dynamic_lstm(editor: Editor, node: ir.Node) -> Sequence[ir.Value]:
    """In floats, so its activations are no longer rounded to 8 bits."""
    inputs = [optional(node, position) for position in range(8)]
    for position, start in ((1, 8), (2, 10)):
        weights, scale, zero = (constant(node.inputs[p]) for p in (position, start, start + 1))
        if weights is None or scale is None or zero is None:
            return []
        # They lie transposed, with a scale for each direction, or for each of its columns.
        scale, zero = (array.reshape(len(weights), -1, 1) for array in (scale, zero))
        inputs[position] = editor.constant(
            (weights.swapaxes(1, 2) - zero.astype(scale.dtype)) * scale
        )
    return editor.node("LSTM", inputs, node.attributes, len(node.outputs)).outputs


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
    inputs = [optional(node, position) for position in range(9)]
    if node.op_type == "QEmbedLayerNormalization":
        # The scales of its five weights follow the mask, and then their zero points.
        weights = zip(inputs[2:7], node.inputs[8:13], node.inputs[13:18], strict=True)
        inputs[2:7] = [given[0] and editor.op(DEQUANTIZE, *given) for given in weights]
        inputs[8] = None
    ids, segment_ids, words, places, segments, scale, offset, mask, positions = inputs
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


def as_standard(
    editor: Editor, node: ir.Node, op_type: str, inputs: Sequence[ir.Value | None], **changed: float
) -> ir.Value:
    """A standard operator, with those of the node's attributes that it has too."""
    known = onnx.defs.get_schema(op_type, editor.opset).attributes
    attributes = {name: given for name, given in node.attributes.items() if name in known}
    return editor.op(op_type, *inputs, **(attributes | changed))


def scaled_product(
    editor: Editor, first: Sequence[ir.Value | None], second: Sequence[ir.Value | None]
) -> ir.Value:
    """As the dynamic quantizer writes it. Each operand is integers, a scale and a zero point."""
    (a, a_scale, a_zero), (b, b_scale, b_zero) = first, second
    scale = editor.op("Mul", a_scale, b_scale)
    sums = editor.op("MatMulInteger", a, b, a_zero, b_zero)
    return editor.op("Mul", editor.op("Cast", sums, to=scale.dtype or ir.DataType.FLOAT), scale)


def _activated(
    editor: Editor, kind: str | None, x: ir.Value, numbers: dict[str, float]
) -> list[ir.Value]:
    if not kind:
        return [x]
    if not onnx.defs.has(kind, editor.opset):
        return []
    known = onnx.defs.get_schema(kind, editor.opset).attributes
    return [editor.op(kind, x, **{name: numbers.get(name) for name in known})]


def _normed(
    editor: Editor, node: ir.Node, kind: str, x: ir.Value, *weights: ir.Value | None
) -> ir.Value:
    epsilon = setting(node, "epsilon", _EPSILON)
    result = editor.op(kind, x, *filter(None, weights), axis=-1, epsilon=epsilon)
    result.shape, result.type = x.shape, x.type
    return result
