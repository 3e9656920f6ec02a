"""Operators on quantized integers, as float operators between DequantizeLinear and QuantizeLinear.

A compiler runs such a group in integers, with the file's own scales. So nothing is calibrated
again, and an answer differs only where a sum lies on the edge between two integers.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor, Operand
from npubench.models.graph.nodes import (
    constant,
    only_user,
    operand,
    optional,
    producer,
    setting,
    shape_of,
)
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE
from npubench.models.rewrites.arithmetic import added
from npubench.models.rewrites.operators.fused import as_standard, scaled_product
from npubench.models.runtime import Array

# A scale and a zero point, of the same shape.
_Encoding = tuple[Array, Array]


@dataclass(frozen=True)
class _Form:
    """The float operator, and the positions of the integer operator's inputs."""

    op_type: str
    # Each is followed by its scale and its zero point.
    operands: slice
    # The result's scale, followed by its zero point.
    result: int
    bias: int | None = None


_ONE, _TWO = slice(0, 1), slice(0, 4, 3)
_UNARY = ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")
_FORMS = {
    **{f"QLinear{name}": _Form(name, _ONE, 3) for name in _UNARY},
    **{f"QLinear{name}": _Form(name, _TWO, 6) for name in ("Add", "Mul", "MatMul")},
    "QLinearConv": _Form("Conv", _TWO, 6, bias=8),
    "QGemm": _Form("Gemm", _TWO, 7, bias=6),
    "QLinearWhere": _Form("Where", slice(1, 5, 3), 7),
    "QLinearConcat": _Form("Concat", slice(2, None, 3), 0),
}
# The quantizer runs these straight on the integers, whose scale they keep.
_SCALE_KEEPING = (
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Split", "Slice", "Gather"),
    *("Pad", "Resize", "MaxPool", "ArgMax"),
)
_BYTES = (ir.DataType.INT8, ir.DataType.UINT8)


def to_qdq(editor: Editor) -> None:
    """It is no entry in the table of equivalents, since it needs the scales of other nodes."""
    for node in _refused(editor, "DynamicQuantizeMatMul", "MatMulIntegerToFloat"):
        editor.replace(node.outputs[0], _unfused(editor, node))
    for node in _refused(editor, "MatMulInteger", "ConvInteger"):
        if not _is_taken(node):
            _in_floats(editor, node)
    for node in _refused(editor, *_FORMS, "NhwcMaxPool"):
        convert = _in_qdq if node.op_type in _FORMS else _max_pool
        if (result := convert(editor, node)) is not None:
            editor.replace(node.outputs[0], result)
    # Each of the next takes its scale from the one before it.
    editor.graph.sort()
    for node in _refused(editor, *_SCALE_KEEPING):
        if operand(node).dtype in _BYTES and (encoding := _nearest_encoding(node)):
            _keep_scale(editor, node, encoding)


def _refused(editor: Editor, *op_types: str) -> Iterator[ir.Node]:
    return (n for n in editor.nodes(*editor.rules.refused or ()) if n.op_type in op_types)


def _in_qdq(editor: Editor, node: ir.Node) -> ir.Value | None:
    form, x = _FORMS[node.op_type], operand(node)
    if not (shape := shape_of(x)):
        return _between(editor, node, form, x)
    if setting(node, "channels_last"):
        return _channels_first(editor, x, lambda moved: _between(editor, node, form, moved))
    axis = setting(node, "axis", -1) % len(shape) if form.op_type == "Softmax" else -1
    if setting(node, "opset", 13) < 13 and axis < len(shape) - 1:
        # A softmax then took all axes from `axis` on.
        rows = editor.reshape(x, (*shape[:axis], math.prod(shape[axis:])))
        result = _between(editor, node, form, rows, axis=-1)
        return result and editor.reshape(result, shape)
    return _between(editor, node, form, x)


def _between(
    editor: Editor, node: ir.Node, form: _Form, first: ir.Value, **changed: float
) -> ir.Value | None:
    """`first` takes the place of the node's first input."""
    given, positions = [first, *node.inputs[1:]], range(len(node.inputs))[form.operands]
    encodings = [e for p in positions if (e := _encoding(node, p + 1, operand(node, p).dtype))]
    if len(encodings) < len(positions) or encodings[0][0].ndim:
        return None
    axis = -1
    if form.op_type == "Conv" or setting(node, "transB"):
        axis = 0
    if form.op_type == "Gemm":
        # The NPU's Gemm has no factor.
        (scale, zero), changed = encodings[1], {"alpha": 1.0}
        encodings[1] = np.asarray(scale * setting(node, "alpha", 1.0)), zero
    operands = [
        editor.op(DEQUANTIZE, given[position], *encoding, axis=axis)
        for position, encoding in zip(positions, encodings, strict=True)
    ]
    if form.bias and (bias := optional(node, form.bias)):
        scale = np.asarray(encodings[0][0] * encodings[1][0])
        if scale.ndim and shape_of(bias)[-1:] != scale.shape:
            return None
        zero = np.zeros(scale.shape, np.int32)
        operands.append(editor.op(DEQUANTIZE, bias, scale, zero, axis=len(shape_of(bias)) - 1))
    if form.op_type == "Where":
        operands.insert(0, first)
    if optional(node, form.result) is None:
        return as_standard(editor, node, form.op_type, operands, **changed)
    dtype = ir.DataType.from_numpy(encodings[0][1].dtype)
    if (encoding := _encoding(node, form.result, dtype)) is None:
        return None
    if form.op_type == "LeakyRelu" and dtype == ir.DataType.INT8:
        # The NPU has it only for unsigned integers.
        x = _unsigned(editor, operands[0], encodings[0])
        result = _unsigned(editor, as_standard(editor, node, form.op_type, [x]), encoding)
    else:
        result = as_standard(editor, node, form.op_type, operands, **changed)
    return editor.op(QUANTIZE, result, *encoding)


def _unsigned(editor: Editor, x: ir.Value, signed: _Encoding) -> ir.Value:
    """`x`, rounded to the same values as by that encoding."""
    encoding = signed[0], np.array(int(signed[1]) + 128, np.uint8)
    return editor.op(DEQUANTIZE, editor.op(QUANTIZE, x, *encoding), *encoding)


def _max_pool(editor: Editor, node: ir.Node) -> ir.Value | None:
    return _channels_first(
        editor, operand(node), lambda moved: as_standard(editor, node, "MaxPool", [moved])
    )


def _channels_first(
    editor: Editor, x: ir.Value, apply: Callable[[ir.Value], ir.Value | None]
) -> ir.Value | None:
    """The runtime's optimizer moves the channels last, which no standard operator takes."""
    if not (rank := len(shape_of(x))):
        return None
    result = apply(editor.op("Transpose", x, perm=(0, rank - 1, *range(1, rank - 1))))
    return result and editor.op("Transpose", result, perm=(0, *range(2, rank), 1))


def _encoding(node: ir.Node, position: int, dtype: ir.DataType | None) -> _Encoding | None:
    """From the scale at `position`, if it is a constant for the tensor or for each channel."""
    scale, given = constant(optional(node, position)), optional(node, position + 1)
    zero = np.zeros((), dtype.numpy()) if given is None and dtype else constant(given)
    if scale is None or zero is None or max(scale.ndim, zero.ndim) > 1:
        return None
    scale, zero = np.broadcast_arrays(scale.squeeze(), zero.squeeze())
    return scale, zero


def _nearest_encoding(node: ir.Node) -> _Encoding | None:
    """That of the integers which the node reads: from where they are made, or else used."""
    source = producer(operand(node), QUANTIZE)
    for conversion in [source] if source else _dequantizers(node):
        encoding = _encoding(conversion, 1, operand(node).dtype)
        if encoding and not encoding[0].ndim and encoding[0] > 0:
            return encoding
    return None


def _dequantizers(node: ir.Node) -> Iterator[ir.Node]:
    for user in node.successors():
        if user.op_type == DEQUANTIZE:
            yield user
        elif user.op_type in _SCALE_KEEPING:
            yield from _dequantizers(user)


def _keep_scale(editor: Editor, node: ir.Node, encoding: _Encoding) -> None:
    others: list[Operand] = list(node.inputs[1:])
    if node.op_type == "Pad":
        given, (scale, zero) = optional(node, 2), encoding
        if (fill := np.zeros(()) if given is None else constant(given)) is None:
            return
        others[1:2] = [np.asarray((float(fill.item()) - int(zero)) * scale, scale.dtype)]
    inputs: Sequence[Operand] = [editor.op(DEQUANTIZE, operand(node), *encoding), *others]
    converted = editor.node(node.op_type, inputs, node.attributes, len(node.outputs))
    for old, new in zip(node.outputs, converted.outputs, strict=True):
        is_index = new.dtype == ir.DataType.INT64
        editor.replace(old, new if is_index else editor.op(QUANTIZE, new, *encoding))


def _unfused(editor: Editor, node: ir.Node) -> ir.Value:
    if node.op_type == "DynamicQuantizeMatMul":
        a, a_scale, a_zero = editor.node("DynamicQuantizeLinear", node.inputs[:1], {}, 3).outputs
        b, b_scale, b_zero, bias = (optional(node, position) for position in range(1, 5))
        product = scaled_product(editor, (a, a_scale, a_zero), (b, b_scale, b_zero))
        return added(editor, product, bias)
    first, second = ([optional(node, position) for position in range(n, 6, 2)] for n in (0, 1))
    return added(editor, scaled_product(editor, first, second), optional(node, 6))


def _is_taken(node: ir.Node) -> bool:
    """Whether it has the form that the provider finds by itself, with the nodes around it."""
    weights, group = shape_of(node.inputs[1]), setting(node, "group", 1)
    if constant(node.inputs[1]) is None or not producer(operand(node), "DynamicQuantizeLinear"):
        return False
    if node.op_type == "MatMulInteger":
        return len(weights) == 2
    is_plain = setting(node, "auto_pad", "NOTSET") == "NOTSET" and len(weights) == 4
    return is_plain and (group == 1 or weights[:2] == (group, 1))


def _in_floats(editor: Editor, node: ir.Node) -> None:
    """The quantizer follows an integer product with a Cast, and a Mul by both operands' scales.

    An operand that was rounded at run time is now read as it was before, as the provider does too.
    """
    cast = only_user(node.outputs[0], "Cast")
    if cast is None or (scaling := only_user(cast.outputs[0], "Mul")) is None:
        return
    both = producer(next((x for x in scaling.inputs if x is not cast.outputs[0]), None), "Mul")
    if both is None:
        return
    operands = []
    for position in (0, 1):
        integers, zero = operand(node, position), optional(node, position + 2)
        scale, rounding = operand(both, position), producer(integers, "DynamicQuantizeLinear")
        size = math.prod(shape_of(scale))
        is_by_column = position == 1 and node.op_type != "ConvInteger" and len(shape_of(scale)) == 1
        if rounding and (scale, zero) == tuple(rounding.outputs[1:]):
            operands.append(operand(rounding))
        elif constant(scale) is None or (zero and math.prod(shape_of(zero)) != size):
            return
        elif size == 1 or is_by_column:
            operands.append(editor.op(DEQUANTIZE, integers, scale, zero, axis=-1))
        else:
            return
    product = as_standard(editor, node, node.op_type.removesuffix("Integer"), operands)
    editor.replace(scaling.outputs[0], product)
