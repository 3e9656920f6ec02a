"""Booleans and integers in operators that a device takes only for other types.

They travel as int32, and never as floats: fp16 has no odd numbers above 2,048, and a quantizer
would round them further.
"""

import numpy as np
import onnx
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, dtype_of, operand, setting
from npubench.models.rewrites.arithmetic import remainder
from npubench.models.rewrites.folding import on_cpu
from npubench.models.rewrites.operators.standard import truncated

_INT32 = ir.DataType.INT32
_NARROW = ("bool", "int8", "uint8", "int16", "uint16")
_BITWISE = ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
# In a wider type these give the same values, which all fit in the narrow one.
_EXACT = (
    *("Identity", "Transpose", "Expand", "Tile", "Slice", "Split", "Concat", "Where", "TopK"),
    *("Gather", "GatherElements", "ScatterElements", "ScatterND"),
    *("Max", "Min", "Clip", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", *_BITWISE),
)
# Marks a Cast back to the narrow type, which the next operator can skip.
_LOSSLESS = "lossless"


def carried(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The same operator in int32, between Casts."""
    if node.domain or node.op_type not in _EXACT or setting(node, "reduction", "none") != "none":
        return []
    position = 1 if node.op_type == "Where" else 0
    dtype, refused = dtype_of(operand(node, position)).name, editor.rules.refused_types
    if not (dtype in _NARROW if refused is None else f"{node.op_type}:{dtype}" in refused):
        return []
    schema = onnx.defs.get_schema(node.op_type, editor.opset)

    def is_data(formals: list[onnx.defs.OpSchema.FormalParameter], index: int) -> bool:
        # The last one stands for any number of them.
        return formals[min(index, len(formals) - 1)].type_str == schema.inputs[position].type_str

    inputs = [
        as_int32(editor, value) if value and is_data(list(schema.inputs), index) else value
        for index, value in enumerate(node.inputs)
    ]
    results = editor.node(node.op_type, inputs, node.attributes, len(node.outputs)).outputs
    return [
        _narrowed(editor, value, dtype) if is_data(list(schema.outputs), index) else value
        for index, value in enumerate(results)
    ]


def as_int32(editor: Editor, value: ir.Value) -> ir.Value:
    if value.dtype == _INT32:
        return value
    return _before_narrowing(value) or editor.once(_widened, value)


def cast(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """By way of int32: from what was carried in it, or from a float to int64."""
    x = operand(node)
    from_float = dtype_of(x).kind == "f" and setting(node, "to") == ir.DataType.INT64
    if _before_narrowing(x) or (from_float and "Cast:int64" in (editor.rules.refused_types or ())):
        return [editor.again(node, [as_int32(editor, x)])]
    return []


def signs(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """Neg or Sign."""
    x = operand(node)
    if (dtype := dtype_of(x)) not in (np.int32, np.int64):
        return []
    if node.op_type == "Neg":
        return [editor.op("Sub", np.array(0, dtype), x)]
    return [editor.op("Clip", x, np.array(-1, dtype), np.array(1, dtype))]


def bitwise_not(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x = operand(node)
    all_ones = np.asarray(~np.array(0, dtype := dtype_of(x)))
    if dtype.name in _NARROW:
        flipped = editor.op("Sub", all_ones.astype(np.int32), as_int32(editor, x))
        return [_narrowed(editor, flipped, dtype.name)]
    return [editor.op("Sub", all_ones, x)] if dtype.kind == "i" else []


def by_table(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """A function of two bytes, looked up among all its results. So it overflows as the CPU does."""
    a, b = operand(node), operand(node, 1)
    if a.dtype == _INT32 and node.op_type in _BITWISE:
        return _byte_by_byte(editor, node)
    if a.dtype != ir.DataType.UINT8 or not (table := _table(editor, node)):
        return []
    looked_up = _looked_up(editor, table, as_int32(editor, a), as_int32(editor, b))
    return [_narrowed(editor, looked_up, "uint8")]


def shift(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """Of bytes, or to the right by a constant."""
    op, x, bits = editor.op, operand(node), constant(node.inputs[1])
    if (dtype := dtype_of(x)).name not in ("uint16", "uint32", "int32"):
        return by_table(editor, node)
    if setting(node, "direction") != "RIGHT" or bits is None or not np.isin(bits, range(16)).all():
        return []
    negative, rest = _sign_and_rest(editor, as_int32(editor, x))
    # What the shift makes of the highest bit.
    top = np.asarray(np.array(1 << 31).astype(dtype) >> bits).astype(np.int32)
    low = op("Div", rest, np.asarray(1 << bits.astype(np.int32)))
    total = op("Add", low, op("Where", negative, top, np.array(0, np.int32)))
    return [total if x.dtype == _INT32 else op("Cast", total, to=x.dtype)]


def _sign_and_rest(editor: Editor, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Only the bits below the sign can be divided, since devices round negatives either way."""
    zero, lowest = np.array(0, np.int32), np.array(np.iinfo(np.int32).min, np.int32)
    negative = editor.op("Less", x, zero)
    return negative, editor.op("Sub", x, editor.op("Where", negative, lowest, zero))


def _byte_by_byte(editor: Editor, node: ir.Node) -> list[ir.Value]:
    if not (table := _table(editor, node)):
        return []
    op, pairs = editor.op, zip(*(_bytes(editor, operand(node, i)) for i in (0, 1)), strict=True)
    total, *lower = (_looked_up(editor, table, a, b) for a, b in pairs)
    # The highest byte holds the sign.
    base = np.array(256, np.int32)
    total = op("Where", op("Less", total, np.array(128, np.int32)), total, op("Sub", total, base))
    for byte in lower:
        total = op("Add", op("Mul", total, base), byte)
    return [total]


def _bytes(editor: Editor, x: ir.Value) -> list[ir.Value]:
    """The highest first."""
    op, (negative, rest) = editor.op, _sign_and_rest(editor, x)
    top, *lower = (op("Div", rest, np.array(1 << bits, np.int32)) for bits in (24, 16, 8))
    top = op("Where", negative, op("Add", top, np.array(128, np.int32)), top)
    return [top, *(remainder(editor, shifted, 256) for shifted in (*lower, rest))]


def _table(editor: Editor, node: ir.Node) -> ir.Value | None:
    a, b = np.indices((256, 256), np.uint8)
    # A division by zero has no answer, and would end the process.
    results = on_cpu(editor, node, [a, b.clip(1) if node.op_type == "Div" else b])
    return editor.constant(results[0].astype(np.int32).ravel()) if results else None


def _looked_up(editor: Editor, table: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    row = editor.op("Mul", a, np.array(256, np.int32))
    return editor.op("Gather", table, editor.op("Add", row, b))


def _widened(editor: Editor, value: ir.Value) -> ir.Value:
    # The NPU's Cast may round to the nearest.
    whole = truncated(editor, value) if dtype_of(value).kind == "f" else value
    return editor.op("Cast", whole, to=_INT32)


def _narrowed(editor: Editor, value: ir.Value, dtype: str) -> ir.Value:
    cast = editor.node("Cast", [value], {"to": ir.DataType.from_numpy(np.dtype(dtype))})
    cast.meta[_LOSSLESS] = True
    return cast.outputs[0]


def _before_narrowing(value: ir.Value) -> ir.Value | None:
    cast = value.producer()
    return operand(cast) if cast is not None and cast.meta.get(_LOSSLESS) else None
