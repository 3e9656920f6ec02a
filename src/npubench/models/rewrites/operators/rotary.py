"""Rotary position embedding, in products and sums."""

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import Shape, operand, setting, shape_of


def rotary_embedding(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, positions, cos, sin = (operand(node, position) for position in range(4))
    shape, table = shape_of(x), shape_of(cos)
    plain = setting(node, "scale", 1) == 1 and not setting(node, "is_packed_batching")
    if not plain or not table:
        return []
    batch, length, turned = shape[0], shape[-2], 2 * table[1]
    if len(shape) == 3:
        heads = setting(node, "num_heads") or shape[2] // turned
        x = editor.reshape(x, (batch, length, heads, shape[2] // heads))
    if (setting(node, "rotary_embedding_dim") or shape_of(x)[-1]) != turned:
        return []
    if shape_of(positions) in ((1,), (1, 1)):
        positions = editor.once(counted_from, positions, length)
    elif shape_of(positions) != (batch, length):
        return []
    layout = (length, 1) if len(shape) == 3 else (1, length)
    result = rotated(editor, x, positions, (cos, sin), layout, setting(node, "interleaved", 0))
    return [editor.reshape(result, shape)]


def counted_from(editor: Editor, starts: ir.Value, length: int) -> ir.Value:
    """One row of positions for each start."""
    column = editor.op(
        "Cast", editor.reshape(starts, (shape_of(starts)[0], 1)), to=ir.DataType.INT32
    )
    return editor.op("Add", column, np.arange(length, dtype=np.int32))


def rotated(
    editor: Editor,
    x: ir.Value,
    positions: ir.Value,
    tables: tuple[ir.Value, ir.Value],
    layout: Shape,
    interleaved: int,
) -> ir.Value:
    """`layout` is the shape of the positions on the two middle axes of `x`."""
    op, (*outer, size), half = editor.op, shape_of(x), shape_of(tables[0])[1]
    x, *rest = editor.split(x, 3, [2 * half, size - 2 * half]) if size > 2 * half else [x]
    shape = (shape_of(positions)[0], *layout, half)
    if interleaved:
        x, shape = editor.reshape(x, (*outer, half, 2)), (*shape, 1)
    cos, sin = (editor.once(_rows, table, positions, shape) for table in tables)
    real, imaginary = editor.split(x, -1, [shape[-1]] * 2)
    first = op("Sub", op("Mul", real, cos), op("Mul", imaginary, sin))
    second = op("Add", op("Mul", imaginary, cos), op("Mul", real, sin))
    x = editor.reshape(op("Concat", first, second, axis=-1), (*outer, 2 * half))
    return op("Concat", x, *rest, axis=-1) if rest else x


def _rows(editor: Editor, table: ir.Value, positions: ir.Value, shape: Shape) -> ir.Value:
    return editor.reshape(editor.op("Gather", table, positions), shape)
