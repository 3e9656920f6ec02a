"""Integer weights with many scales, read by an operator that computes in floats.

The NPU takes those only in a MatMulNBits with a 3-D input, whole blocks and no bias. What fits into
one keeps its integers and its size. Any other weights become a float constant of the same values.
This is part of `replace_ops`.

An 8-bit MatMul or Gemm with a zero point for each channel gets float weights too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor, Operand
from npubench.models.graph.nodes import (
    constant,
    is_used,
    operand,
    optional,
    permutation,
    producer,
    setting,
    shape_of,
)
from npubench.models.graph.view import DEQUANTIZE
from npubench.models.rewrites.arithmetic import times, with_zeros
from npubench.models.rewrites.folding import on_cpu
from npubench.models.runtime import Array

_DOMAIN = "com.microsoft"
_BLOCK_SIZES, _WIDTHS = (256, 128, 64, 32, 16), (2, 4, 8)
_FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16)
# The runtime adds the Cast to a model in fp16.
_ON_THE_WAY = ("Transpose", "Cast")


@dataclass(frozen=True)
class _Packed:
    """The weights of a MatMulNBits."""

    integers: Operand
    scales: Array
    zero_points: Operand
    columns: int
    bits: int
    block_size: int


def repack(editor: Editor) -> None:
    # Decided before any change, since a product's bias goes the way of its weights.
    readers = {node: _refusing_readers(editor, node) for node in editor.nodes(DEQUANTIZE)}
    for node in editor.nodes(*editor.rules.refused or ()):
        if node in readers:
            left = [reader for reader in readers[node] if not _repacked(editor, node, reader)]
            if left:
                editor.replace(node.outputs[0], editor.constant(_computed(editor, node)))
        elif node.op_type in ("MatMulNBits", "MatMulBnb4"):
            _from_product(editor, node)
        elif node.op_type == "GatherBlockQuantized":
            _from_table(editor, node)


def _refusing_readers(editor: Editor, node: ir.Node) -> list[ir.Node]:
    weights, in_blocks = node.outputs[0], bool(setting(node, "block_size"))
    has_many = in_blocks or math.prod(shape_of(node.inputs[1])) > 1
    if not has_many or not _are_constant(node.inputs):
        return []
    return [reader for reader in _readers(weights) if not _takes_them(editor, reader, in_blocks)]


def _takes_them(editor: Editor, reader: ir.Node, in_blocks: bool) -> bool:
    """Between DQ and Q, the NPU takes a scale for each channel, and blocks beside 16 bits."""
    bits = _activation_bits(reader)
    if in_blocks or bits is None:
        return bits == 16
    if reader.op_type not in ("MatMul", "Gemm") or editor.rules.offsets_per_channel:
        return True
    weights = producer(reader.inputs[1], DEQUANTIZE)
    zeros = constant(optional(weights, 2)) if weights else None
    return zeros is None or zeros.size == 1 or not zeros.any()


def _readers(value: ir.Value) -> list[ir.Node]:
    """Those behind a Transpose or a Cast too, but none that was replaced."""
    readers = []
    for user in value.consumers():
        result = user.outputs[0]
        if user.op_type in _ON_THE_WAY and not result.is_graph_output():
            readers += _readers(result)
        elif any(map(is_used, user.outputs)):
            readers.append(user)
    return readers


def _activation_bits(node: ir.Node) -> int | None:
    """None if it reads its activations as floats."""
    for conversion in filter(None, (producer(value, DEQUANTIZE) for value in node.inputs)):
        integers = operand(conversion)
        if constant(integers) is None and _are_constant(conversion.inputs[1:]):
            return integers.dtype.bitwidth if integers.dtype else 8
    return None


def _repacked(editor: Editor, conversion: ir.Node, reader: ir.Node) -> bool:
    """Whether the reader could become a MatMulNBits."""
    if reader.op_type not in ("MatMul", "Gemm") or _activation_bits(reader):
        return False
    x, weights, is_transposed = operand(reader), operand(reader, 1), setting(reader, "transB", 0)
    while (step := producer(weights, *_ON_THE_WAY)) and weights.dtype in _FLOATS:
        weights = operand(step)
        is_transposed ^= step.op_type == "Transpose" and permutation(step) == [1, 0]
    if weights is not conversion.outputs[0] or not shape_of(x) or setting(reader, "transA"):
        return False
    if (packed := _packed(conversion, int(is_transposed))) is None:
        return False
    result = times(editor, _product(editor, x, packed), setting(reader, "alpha", 1.0))
    if bias := optional(reader, 2):
        result = editor.op("Add", result, times(editor, bias, setting(reader, "beta", 1.0)))
    editor.replace(reader.outputs[0], result)
    return True


def _packed(conversion: ir.Node, summed_axis: int) -> _Packed | None:
    """None unless each scale is for a run of values that the product adds up."""
    integers, scales, zeros = (constant(optional(conversion, position)) for position in range(3))
    dtype, given_size = operand(conversion).dtype, setting(conversion, "block_size", 0)
    assert integers is not None and scales is not None and dtype is not None
    if integers.ndim != 2 or not dtype.is_integer() or dtype.bitwidth not in _WIDTHS:
        return None
    if (setting(conversion, "axis", 1) % 2 == summed_axis) != bool(given_size):
        return None
    length, columns = integers.shape[summed_axis], integers.shape[1 - summed_axis]
    if not 0 < given_size < length:
        # One scale for the whole column.
        given_size = math.ceil(length / min(_BLOCK_SIZES)) * min(_BLOCK_SIZES)
    if (size := next((size for size in _BLOCK_SIZES if given_size % size == 0), None)) is None:
        return None
    count, middle = math.ceil(length / size), 1 << dtype.bitwidth - 1

    def by_block(array: Array) -> Array:
        rows = array.T if summed_axis == 0 else array
        return rows.reshape(columns, -1).repeat(given_size // size, axis=1)[:, :count]

    def unsigned(array: Array) -> Array:
        return (array.astype(np.int16) + (middle if dtype.is_signed() else 0)).astype(np.uint8)

    rows = unsigned(integers.T if summed_axis == 0 else integers)
    blocks = np.pad(rows, ((0, 0), (0, count * size - length))).reshape(columns, count, size)
    zeros = by_block(unsigned(np.zeros(scales.shape) if zeros is None else zeros))
    return _Packed(
        integers=_in_bytes(blocks, dtype.bitwidth),
        scales=by_block(scales),
        # The NPU is more exact without them.
        zero_points=None if (zeros == middle).all() else _in_bytes(zeros, dtype.bitwidth),
        columns=columns,
        bits=dtype.bitwidth,
        block_size=size,
    )


def _in_bytes(values: Array, bits: int) -> Array:
    """Packed along the last axis, with the first value in the lowest bits."""
    digits = np.unpackbits(values[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(digits.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")


def _product(editor: Editor, x: ir.Value, weights: _Packed) -> ir.Value:
    (*outer, length), dtype = shape_of(x), (x.dtype or ir.DataType.FLOAT).numpy()
    rows = outer if len(outer) == 2 else [1, math.prod(outer)]
    missing = -length % weights.block_size
    x = with_zeros(editor, editor.reshape(x, (*rows, length)), 2, 0, missing)
    sizes = {"K": length + missing, "N": weights.columns, "block_size": weights.block_size}
    inputs = [x, weights.integers, weights.scales.astype(dtype), weights.zero_points]
    node = editor.node("MatMulNBits", inputs, sizes | {"bits": weights.bits})
    node.domain, editor.graph.opset_imports[_DOMAIN] = _DOMAIN, 1
    node.outputs[0].type, node.outputs[0].shape = x.type, ir.Shape((*rows, weights.columns))
    return editor.reshape(node.outputs[0], (*outer, weights.columns))


def _from_product(editor: Editor, node: ir.Node) -> None:
    x, zeros, order, bias = operand(node), *(optional(node, position) for position in (3, 4, 5))
    scales = constant(node.inputs[2])
    if not shape_of(x) or x.dtype is None or scales is None or not _are_constant(node.inputs[1:5]):
        return
    length, size = shape_of(x)[-1], setting(node, "block_size")
    has_plain_blocks = order is None and (zeros is None or zeros.dtype == ir.DataType.UINT8)
    if node.op_type == "MatMulNBits" and has_plain_blocks and _activation_bits(node) != 8:
        if len(shape_of(x)) == 3 and length % size == 0 and bias is None:
            return
        bits, columns = setting(node, "bits", 4), setting(node, "N")
        packed = _Packed(node.inputs[1], scales, zeros, columns, bits, size)
        result = _product(editor, x, packed)
    else:
        identity = np.eye(length, dtype=x.dtype.numpy())
        result = editor.op("MatMul", x, _computed(editor, node, [identity, *node.inputs[1:5]]))
    editor.replace(node.outputs[0], editor.op("Add", result, bias) if bias else result)


def _from_table(editor: Editor, node: ir.Node) -> None:
    table, indices, *encoding = node.inputs
    if _are_constant([table, *encoding]):
        axis = setting(node, "gather_axis", 0)
        every_row = np.arange(shape_of(table)[axis], dtype=np.int64)
        floats = _computed(editor, node, [table, every_row, *encoding])
        editor.replace(node.outputs[0], editor.op("Gather", floats, indices, axis=axis))


def _computed(
    editor: Editor, node: ir.Node, inputs: Sequence[ir.Value | Array | None] = ()
) -> Array:
    """The node's result from these constants, or its own. The runtime knows every packing."""
    arrays = [x if isinstance(x, np.ndarray) else constant(x) for x in inputs or node.inputs]
    # That setting lets the CPU round the activations.
    (result,) = on_cpu(editor, node, arrays, accuracy_level=None)
    return result


def _are_constant(values: Sequence[ir.Value | None]) -> bool:
    return all(ir.convenience.get_const_tensor(value) is not None for value in values if value)
