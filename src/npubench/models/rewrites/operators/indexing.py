"""Equivalents of the operators that move or select values by their positions."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    constant,
    dtype_of,
    operand,
    optional,
    resized,
    setting,
    shape_of,
    stored,
)
from npubench.models.rewrites.arithmetic import remainder
from npubench.models.rewrites.operators.integers import as_int32
from npubench.models.runtime import Array

_INT64 = ir.DataType.INT64


def counting(size: int, axis: int, rank: int) -> Array:
    """0, 1, 2 and so on, along one axis."""
    return np.arange(size, dtype=np.int32).reshape(resized((1,) * rank, axis % rank, size))


def flipped(editor: Editor, x: ir.Value, axis: int) -> ir.Value:
    return editor.op("Gather", x, np.arange(shape_of(x)[axis], dtype=np.int32)[::-1], axis=axis)


def unchanged(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """Such as the sum of one tensor."""
    return [operand(node)] if len(node.inputs) == 1 else []


def dropout(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, training = operand(node), optional(node, 2)
    if training is not None and ((mode := constant(training)) is None or mode.any()):
        return []
    return [x, editor.op("Expand", np.array(True), shape_of(x))]


def concat(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU has no empty tensors."""
    filled = [x for x in node.inputs if x and 0 not in shape_of(x)]
    if len(filled) in (0, len(node.inputs)):
        return []
    return [editor.again(node, filled)] if filled[1:] else filled


def split(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, sizes, axis = operand(node), constant(optional(node, 1)), setting(node, "axis", 0)
    if sizes is None or sizes.all():
        return []
    filled = sizes[sizes > 0].tolist()
    pieces = iter(editor.split(x, axis, filled) if filled[1:] else [x])
    empty = np.zeros(resized(shape_of(x), axis % len(shape_of(x)), 0), dtype_of(x))
    return [next(pieces) if size else editor.constant(empty) for size in sizes]


def tensor_scatter(editor: Editor, node: ir.Node) -> list[ir.Value]:
    op, cache, update, starts = editor.op, operand(node), operand(node, 1), optional(node, 2)
    shape = shape_of(update)
    axis = setting(node, "axis", -2) % len(shape)
    # For each sequence of the batch, and each row that it writes: the place up to `axis`.
    places = np.indices(shape[: axis + 1], np.int32).reshape(axis + 1, shape[0], -1)
    places = np.moveaxis(places, 0, -1)
    indices = editor.constant(places)
    if starts is not None:
        rows = op(
            "Add", editor.reshape(as_int32(editor, starts), (shape[0], 1, 1)), places[..., -1:]
        )
        if setting(node, "mode") == "circular":
            rows = remainder(editor, rows, shape_of(cache)[axis])
        indices = op("Concat", places[..., :-1], rows, axis=-1)
    update = editor.reshape(update, (*places.shape[:2], *shape[axis + 1 :]))
    return [op("ScatterND", cache, op("Cast", indices, to=_INT64), update)]


def gather_nd(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """One Gather of rows. The NPU has no `batch_dims`, few types, and no indices of rank 5."""
    x, indices, batch_axes = operand(node), operand(node, 1), setting(node, "batch_dims", 0)
    shape, (*outer, depth) = shape_of(x), shape_of(indices)
    has_kernel = dtype_of(x).kind == "f" or x.dtype == ir.DataType.INT32
    if has_kernel and not batch_axes and len(outer) < 4:
        return []
    batch, end = math.prod(shape[:batch_axes]), batch_axes + depth
    rows = editor.constant(counting(batch, 0, 3))
    indices = as_int32(editor, editor.reshape(indices, (batch, math.prod(outer) // batch, depth)))
    columns = editor.split(indices, 2, [1] * depth) if depth > 1 else [indices]
    for column, size in zip(columns, shape[batch_axes:end], strict=True):
        start = editor.op("Mul", rows, np.array(size, np.int32))
        rows = editor.op("Add", start, _from_the_start(editor, column, size))
    table = editor.reshape(x, (math.prod(shape[:end]), *shape[end:]))
    # For booleans and int64, the compiler fails on indices with more axes.
    gathered = editor.op("Gather", table, editor.reshape(rows, [math.prod(outer)]))
    return [editor.reshape(gathered, (*outer, *shape[end:]))]


def scatter_elements(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """With sums or products, which ScatterND has too."""
    if (reduction := setting(node, "reduction")) not in ("add", "mul"):
        return []
    op, x, indices = editor.op, operand(node), as_int32(editor, operand(node, 1))
    shape, axis = shape_of(x), setting(node, "axis", 0) % len(shape_of(x))
    places = np.indices(shape_of(indices))
    places[axis] = 0
    step = np.array(math.prod(shape[axis + 1 :]), np.int32)
    offsets = op("Mul", _from_the_start(editor, indices, shape[axis]), step)
    flat = op("Add", offsets, np.ravel_multi_index(tuple(places), shape).astype(np.int32))
    return [_scattered(editor, x, flat, operand(node, 2), reduction)]


def max_unpool(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, given = operand(node), constant(optional(node, 2))
    if not (shape := shape_of(node.outputs[0]) if given is None else tuple(given.tolist())):
        return []
    zeros = editor.constant(np.zeros(shape, dtype_of(x)))
    return [_scattered(editor, zeros, operand(node, 1), x, "none")]


def reverse_sequence(editor: Editor, node: ir.Node) -> list[ir.Value]:
    op, x, time_axis = editor.op, operand(node), setting(node, "time_axis", 0)
    shape, batch_axis = shape_of(x), 1 - time_axis
    lengths = editor.reshape(as_int32(editor, operand(node, 1)), resized(shape[:2], time_axis, 1))
    steps = counting(shape[time_axis], time_axis, 2)
    sources = op("Where", op("Less", steps, lengths), op("Sub", lengths, steps + 1), steps)
    strides = np.array([shape[1], 1], np.int32)
    starts = counting(shape[batch_axis], batch_axis, 2) * strides[batch_axis]
    rows = op("Add", op("Mul", sources, np.asarray(strides[time_axis])), starts)
    return [op("Gather", editor.reshape(x, (shape[0] * shape[1], *shape[2:])), rows)]


def compress(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, kept, axis = operand(node), constant(node.inputs[1]), setting(node, "axis")
    if kept is None or not kept.any():
        return []
    if axis is None:
        x, axis = editor.reshape(x, [math.prod(shape_of(x))]), 0
    return [editor.op("Gather", x, np.flatnonzero(kept[: shape_of(x)[axis]]), axis=axis)]


def pad(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU pads only floats, with a fixed value, and never around or by named axes."""
    x, fill, mode = operand(node), optional(node, 2), setting(node, "mode", "constant")
    if not (sides := pad_sides(node)):
        return []
    is_plain = mode == "constant" or (mode != "wrap" and np.min(sides) >= 0)
    has_fixed_fill = fill is None or stored(fill) is not None
    if is_plain and has_fixed_fill and not optional(node, 3) and dtype_of(x).kind == "f":
        return []
    return joined_with_borders(editor, node)


def pad_sides(pad: ir.Node) -> list[tuple[int, int, int]]:
    """Each axis, with the counts before and after it. Empty unless they are fixed."""
    rank, pads, named = len(shape_of(operand(pad))), constant(pad.inputs[1]), optional(pad, 3)
    axes = np.arange(rank) if named is None else constant(named)
    if pads is None or axes is None or not rank:
        return []
    return list(zip((axes % rank).tolist(), *pads.reshape(2, -1).tolist(), strict=True))


def joined_with_borders(editor: Editor, pad: ir.Node) -> list[ir.Value]:
    """What a Pad with fixed sides gives, one axis at a time."""
    x, fill, mode = operand(pad), optional(pad, 2), setting(pad, "mode", "constant")
    for axis, before, after in pad_sides(pad):
        if min(before, after) < 0:
            x = editor.op(
                "Slice", x, [max(-before, 0)], [shape_of(x)[axis] + min(after, 0)], [axis]
            )
        if not shape_of(x)[axis]:
            return []
        if max(before, after) > 0:
            x = _padded(editor, x, axis, (max(before, 0), max(after, 0)), mode, fill)
    return [x]


def trilu(editor: Editor, node: ir.Node) -> list[ir.Value]:
    op, x, given = editor.op, operand(node), optional(node, 1)
    rows, columns = shape_of(x)[-2:]
    # A fixed diagonal may lie far outside, where no int32 reaches.
    if (fixed := np.array(0) if given is None else constant(given)) is not None:
        given = editor.constant(fixed.clip(-rows, columns))
    assert given
    distances, diagonal = counting(columns, 1, 2) - counting(rows, 0, 2), as_int32(editor, given)
    upper = setting(node, "upper", 1)
    kept = op("Less", diagonal, distances + 1) if upper else op("Less", distances - 1, diagonal)
    if x.dtype == ir.DataType.BOOL:
        return [op("And", x, kept)]
    return [op("Where", kept, x, np.zeros((), dtype_of(x)))]


def one_hot(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU takes it only for the last axis, whole numbers and fixed values."""
    indices, depth, values = operand(node), constant(node.inputs[1]), operand(node, 2)
    rank = len(shape_of(indices)) + 1
    axis = setting(node, "axis", -1) % rank
    is_plain = axis == rank - 1 and dtype_of(indices).kind == "i" and constant(values) is not None
    if depth is None or is_plain:
        return []
    size = int(depth.item())
    indices = editor.op(
        "Unsqueeze", _from_the_start(editor, as_int32(editor, indices), size), [axis]
    )
    off, on = editor.split(values, 0, [1, 1])
    return [editor.op("Where", editor.op("Equal", indices, counting(size, axis, rank)), on, off)]


def hardmax(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, axis = operand(node), setting(node, "axis", -1)
    first = as_int32(editor, editor.op("ArgMax", x, axis=axis))
    chosen = editor.op("Equal", first, counting(shape_of(x)[axis], axis, len(shape_of(x))))
    return [editor.op("Cast", chosen, to=x.dtype)]


def last_extreme(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """An ArgMax or ArgMin that takes the last of equal values."""
    if not setting(node, "select_last_index"):
        return []
    x, axis = operand(node), setting(node, "axis", 0)
    from_the_end = editor.again(node, [flipped(editor, x, axis)], select_last_index=0)
    return [editor.op("Sub", np.array(shape_of(x)[axis] - 1, np.int64), from_the_end)]


def _from_the_start(editor: Editor, indices: ir.Value, size: int) -> ir.Value:
    """A negative index counts from the end."""
    negative = editor.op("Less", indices, np.array(0, np.int32))
    return editor.op(
        "Where", negative, editor.op("Add", indices, np.array(size, np.int32)), indices
    )


def _scattered(
    editor: Editor, x: ir.Value, flat: ir.Value, updates: ir.Value, reduction: str
) -> ir.Value:
    """`flat` counts through all of `x`."""
    count, row = math.prod(shape_of(updates)), editor.reshape(x, [math.prod(shape_of(x))])
    indices = editor.op("Cast", editor.reshape(flat, (count, 1)), to=_INT64)
    settings = {} if reduction == "none" else {"reduction": reduction}
    written = editor.op("ScatterND", row, indices, editor.reshape(updates, [count]), **settings)
    return editor.reshape(written, shape_of(x))


def _padded(
    editor: Editor, x: ir.Value, axis: int, pads: tuple[int, int], mode: Any, fill: ir.Value | None
) -> ir.Value:
    op, shape, value = editor.op, shape_of(x), fill or np.zeros((), dtype_of(x))
    sources = np.pad(np.arange(shape[axis], dtype=np.int32), pads, mode)
    # The NPU gets integers wrong that are joined with constants along two axes.
    if dtype_of(x).kind in "iu":
        inside = np.pad(np.ones(shape[axis], bool), pads).reshape(-1, *[1] * len(shape[axis + 1 :]))
        gathered = op("Gather", x, sources, axis=axis)
        return op("Where", inside, gathered, value) if mode == "constant" else gathered

    def border(side: Array) -> list[ir.Value]:
        if not side.size:
            return []
        if mode == "constant":
            return [op("Expand", value, resized(shape, axis, side.size))]
        return [op("Gather", x, side, axis=axis)]

    before, _, after = np.split(sources, [pads[0], pads[0] + shape[axis]])
    return op("Concat", *border(before), x, *border(after), axis=axis)
