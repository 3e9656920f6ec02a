"""Equivalents of convolutions and pools."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    constant,
    dtype_of,
    is_used,
    only_user,
    operand,
    optional,
    padding_before,
    producer,
    resized,
    setting,
    shape_of,
    stored,
)
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE
from npubench.models.rewrites.arithmetic import added, power
from npubench.models.runtime import Array


def depthwise_conv(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU takes one with strides or with dilations, but not with both."""
    strides, dilations = (setting(node, name, [1]) for name in ("strides", "dilations"))
    group, channels = setting(node, "group", 1), shape_of(node.inputs[1])[:2]
    if group == 1 or channels != (group, 1) or 1 in (max(strides), max(dilations)):
        return []
    if setting(node, "auto_pad", "").startswith("SAME"):
        return []
    # Zeros in the kernel are the faster cure, until they make it large.
    if max(dilations) == 2 and (spread := undilated(editor, node)):
        return spread
    ones = [1] * len(strides)
    dense = editor.again(node, node.inputs, strides=ones)
    if rounding := only_user(node.outputs[0], QUANTIZE):
        # Without these the convolution would no longer be a quantized one.
        encoding = rounding.inputs[1:]
        dense = editor.op(DEQUANTIZE, editor.again(rounding, [dense, *encoding]), *encoding)
    # A Slice would do too, but the compiler can't estimate every one.
    return [editor.op("MaxPool", dense, kernel_shape=ones, strides=strides)]


def undilated(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The same convolution, with its kernel spread out by zeros."""
    dilations, encoded = setting(node, "dilations", [1]), producer(node.inputs[1], DEQUANTIZE)
    kernel = stored(node.inputs[1])
    if max(dilations) == 1 or kernel is None or (encoded and setting(encoded, "block_size")):
        return []
    sizes = [(size - 1) * step + 1 for size, step in zip(kernel.shape[2:], dilations, strict=True)]
    spread = np.zeros((*kernel.shape[:2], *sizes), kernel.dtype)
    if encoded and (zeros := constant(optional(encoded, 2))) is not None:
        np.moveaxis(spread, setting(encoded, "axis", 1), -1)[...] = zeros
    spread[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = kernel
    weights = editor.again(encoded, [spread, *encoded.inputs[1:]]) if encoded else spread
    inputs = [operand(node), weights, *node.inputs[2:]]
    return [editor.again(node, inputs, kernel_shape=sizes, dilations=[1] * len(sizes))]


def deform_conv(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """Each tap is sampled where its offset puts it, and a 1x1 convolution weighs the taps."""
    op, x, weights, offsets = editor.op, operand(node), operand(node, 1), operand(node, 2)
    if len(shape_of(x)) != 4:
        return []
    (batch, channels, *size), (filters, depth, *kernel) = shape_of(x), shape_of(weights)
    result, groups = shape_of(offsets)[2:], setting(node, "offset_group", 1)
    layout = (batch * groups, math.prod(kernel), math.prod(result))
    rows, columns = (_taps(node, axis, kernel[axis], size[axis], result[axis]) for axis in (0, 1))
    # GridSample takes x before y, and counts from -1 to 1.
    points = np.stack(np.broadcast_arrays(columns[:, None], rows[:, None, :, None]), -1)
    step = 2 / np.array(size[::-1], dtype_of(x))
    centres = ((points.reshape(*layout[1:], 2) + 0.5) * step - 1).astype(dtype_of(x))
    offsets = op(
        "Transpose", editor.reshape(offsets, (*layout[:2], 2, layout[2])), perm=(0, 1, 3, 2)
    )
    grid = op("Add", op("Mul", op("Gather", offsets, [1, 0], axis=3), step), centres)
    taps = op("GridSample", editor.reshape(x, (layout[0], channels // groups, *size)), grid)
    if mask := optional(node, 4):
        taps = op("Mul", taps, editor.reshape(mask, (layout[0], 1, *layout[1:])))
    taps = editor.reshape(taps, (batch, channels * layout[1], *result))
    weights = editor.reshape(weights, (filters, depth * layout[1], 1, 1))
    return [op("Conv", taps, weights, optional(node, 3), group=setting(node, "group", 1))]


def col2im(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """A transposed convolution, in which each channel of a block goes to its own tap."""
    x, image, block = operand(node), constant(node.inputs[1]), constant(node.inputs[2])
    if image is None or block is None:
        return []
    (batch, channels, _), taps, rank = shape_of(x), int(block.prod()), len(block)
    strides, dilations = (setting(node, name, [1] * rank) for name in ("strides", "dilations"))
    padded = image + np.reshape(setting(node, "pads", [0] * 2 * rank), (2, rank)).sum(0)
    steps, spare = np.divmod(padded - (block - 1) * dilations - 1, strides)
    blocks = editor.reshape(x, (batch * channels // taps, taps, *(steps + 1).tolist()))
    kernel = np.eye(taps, dtype=dtype_of(x)).reshape(taps, 1, *block)
    summed = editor.op(
        "ConvTranspose", blocks, kernel, output_padding=spare.tolist(), **node.attributes
    )
    return [editor.reshape(summed, (batch, channels // taps, *image.tolist()))]


def max_pool(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """One axis at a time. The NPU's own takes only floats, without dilations or indices."""
    op, x, kernel = editor.op, operand(node), setting(node, "kernel_shape")
    shape, result = shape_of(x), shape_of(node.outputs[0])
    has_indices = any(map(is_used, node.outputs[1:]))
    is_plain = len(kernel) < 3 and not _is_dilated(node)
    if not result or (is_plain and dtype_of(x).kind == "f" and not has_indices):
        return []
    # The NPU's Max takes no more than four axes.
    planes = (shape[0] * shape[1], *shape[2:])
    x = editor.reshape(x, planes)
    places = x
    if has_indices:
        places = editor.constant(_places(shape, setting(node, "storage_order")).reshape(planes))
    # The last axis goes first, so that of equal values the CPU's choice wins.
    for axis, size in reversed(list(enumerate(shape[2:]))):
        taps = _pool_taps(node, axis)
        inside = (taps >= 0) & (taps < size)
        if not inside.any(0).all():
            return []
        # In place of padding, a window sees its first value again.
        taps = np.where(inside, taps, np.where(inside, taps, size).min(0))
        (x, places), *others = [
            [op("Gather", source, tap, axis=axis + 1) for source in (x, places)] for tap in taps
        ]
        for other, its_places in others:
            if has_indices:
                places = op("Where", op("Less", x, other), its_places, places)
            x = op("Max", x, other)
    indices = op("Cast", editor.reshape(places, result), to=ir.DataType.INT64)
    return [editor.reshape(x, result), indices]


def average_pool(editor: Editor, node: ir.Node) -> list[ir.Value]:
    if not _is_dilated(node) or not shape_of(node.outputs[0]):
        return []
    x, kernel = operand(node), setting(node, "kernel_shape")
    ends = setting(node, "pads", [0] * 2 * len(kernel))[len(kernel) :]
    for axis, (size, end) in enumerate(zip(shape_of(x)[2:], ends, strict=True)):
        taps = _pool_taps(node, axis)
        counted = inside = (taps >= 0) & (taps < size)
        if setting(node, "count_include_pad"):
            # What `ceil_mode` adds beyond the padding never counts.
            counted = (taps < size + end) | setting(node, "auto_pad", "").startswith("SAME")
        x = _weighed(editor, x, axis + 2, taps, inside / counted.sum(0).clip(1))
    return [x]


def lp_pool(editor: Editor, node: ir.Node) -> list[ir.Value]:
    p = setting(node, "p", 2)
    if (p <= 2 and not _is_dilated(node)) or not shape_of(node.outputs[0]):
        return []
    x = power(editor, editor.op("Abs", operand(node)), p)
    for axis, size in enumerate(shape_of(x)[2:]):
        taps = _pool_taps(node, axis)
        x = _weighed(editor, x, axis + 2, taps, (taps >= 0) & (taps < size))
    return [power(editor, x, 1 / p)]


def _is_dilated(node: ir.Node) -> bool:
    return bool(max(setting(node, "dilations", [1])) > 1)


def _weighed(editor: Editor, x: ir.Value, axis: int, taps: Array, weights: Array) -> ir.Value:
    """The sum over each window along one axis. `weights` has the shape of `taps`."""
    shape, terms = shape_of(x), []
    # With five axes the compiler crashes.
    rows = editor.reshape(x, (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))
    for tap, weight in zip(taps.clip(0, shape[axis] - 1), weights.astype(dtype_of(x)), strict=True):
        terms.append(editor.op("Mul", editor.op("Gather", rows, tap, axis=1), weight[:, None]))
    return editor.reshape(added(editor, *terms), resized(shape, axis, taps.shape[1]))


def _pool_taps(pool: ir.Node, axis: int) -> Array:
    size, windows = (shape_of(value)[axis + 2] for value in (operand(pool), pool.outputs[0]))
    return _taps(pool, axis, setting(pool, "kernel_shape")[axis], size, windows)


def _taps(node: ir.Node, axis: int, kernel: int, size: int, windows: int) -> Array:
    """For each tap and each window, the position along one of the image's axes."""
    stride, dilation = (setting(node, name, [1] * 3)[axis] for name in ("strides", "dilations"))
    spare = max((windows - 1) * stride + (kernel - 1) * dilation + 1 - size, 0)
    starts = np.arange(windows) * stride - padding_before(node, axis, spare)
    return np.asarray(np.add.outer(np.arange(kernel) * dilation, starts), np.int32)


def _places(shape: Sequence[int], by_column: int | None) -> Array:
    """The index that MaxPool gives for each value."""
    places = np.arange(math.prod(shape), dtype=np.int32)
    if not by_column:
        return places.reshape(shape)
    image_axes = range(2, len(shape))
    return places.reshape(*shape[:2], *shape[:1:-1]).transpose(0, 1, *reversed(image_axes))
