"""Long sequences cut into rows, so that their convolutions fill an NPU's two-dimensional tiles.

A sequence is an image of one row, or of one column. That wastes most of each tile, and can't be
cut to fit on-chip memory. Here each row holds `_WIDTH` results, and its inputs overlap the next's.
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import Shape, constant, operand, padding_before, setting, shape_of
from npubench.models.rewrites.arithmetic import with_zeros

_WIDTH = 32
# Fewer rows gain nothing, and a longer overlap costs more than the rows gain.
_LEAST_ROWS, _MOST_ROWS_OF_OVERLAP = 4, 3
# The last row ends in filler, from which these make no infinity or NaN for a quantizer to see.
_ACTIVATIONS = (
    *("Add", "Sub", "Mul", "PRelu", "Clip", "Relu", "LeakyRelu", "Elu", "Gelu", "Erf", "Sigmoid"),
    *("HardSigmoid", "HardSwish", "Tanh", "Softplus", "Abs", "Sin", "Cos"),
)
_CHANNELS_LAST, _CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


@dataclass(frozen=True)
class _Window:
    """A convolution along its one long axis."""

    size: int
    stride: int
    dilation: int
    pad_before: int
    pads_after: bool


def conv_rows(editor: Editor) -> None:
    """The activations between the convolutions are as slow in one row, so they stay in rows."""
    windows = {node: window for node in editor.nodes("Conv") if (window := _window(node))}
    ends = (value for node in windows for value in (operand(node), *node.outputs))
    sequences = {_without_ones(shape_of(value)) for value in ends}
    rows_of: dict[ir.Value, ir.Value] = {}

    def in_rows(value: ir.Value, shape: Shape) -> ir.Value:
        if not shape_of(value):
            return value
        if shape_of(value) == shape:
            return rows_of.get(value) or editor.once(_as_rows, value, _WIDTH)
        batch, channels, *_ = _aligned(value, shape)
        return editor.reshape(value, [batch, channels, 1, 1])

    for node in editor.nodes("Conv", "InstanceNormalization", *_ACTIVATIONS):
        shape = shape_of(node.outputs[0])
        is_sequence = _without_ones(shape) in sequences
        if node in windows:
            rows = _convolved(editor, node, windows[node], rows_of.get(operand(node)))
        elif node.op_type == "InstanceNormalization" and is_sequence:
            rows = _normalized(editor, node, in_rows(operand(node), shape))
        elif node.op_type in _ACTIVATIONS and is_sequence and _is_pointwise(node):
            rows = editor.again(node, [value and in_rows(value, shape) for value in node.inputs])
        else:
            continue
        rows.shape = ir.Shape([*shape[:2], _row_count(shape), _WIDTH])
        sequence = _as_sequence(editor, rows, shape)
        editor.replace(node.outputs[0], sequence)
        rows_of[sequence] = rows


def _window(conv: ir.Node) -> _Window | None:
    """None unless it runs along one axis, and gains from rows."""
    given, kernel, made = map(shape_of, (operand(conv), operand(conv, 1), conv.outputs[0]))
    if not (given and kernel and made) or _row_count(made) < _LEAST_ROWS:
        return None
    axis = int(np.argmax(made[2:]))
    if any(_length(shape) != shape[2 + axis] for shape in (given, kernel, made)):
        return None
    ones = [1] * len(made[2:])
    stride, dilation = (setting(conv, name, ones)[axis] for name in ("strides", "dilations"))
    size, pads = _length(kernel), setting(conv, "pads", [0] * 2 * len(ones))
    span = (size - 1) * dilation + 1
    if sum(pads) != pads[axis] + pads[axis + len(ones)]:
        return None
    if span - stride > _MOST_ROWS_OF_OVERLAP * _WIDTH * stride and not _can_stack(conv, dilation):
        return None
    missing = max((_length(made) - 1) * stride + span - _length(given), 0)
    zeros = padding_before(conv, axis, missing)
    return _Window(size, stride, dilation, zeros, missing > zeros)


def _can_stack(conv: ir.Node, dilation: int) -> bool:
    return dilation == 1 and constant(operand(conv, 1)) is not None


def _convolved(editor: Editor, conv: ir.Node, window: _Window, rows: ir.Value | None) -> ir.Value:
    """`rows` is its input, if that is in rows already."""
    step, kernel = _WIDTH * window.stride, operand(conv, 1)
    filters, height, width = shape_of(kernel)[:2], 1, window.size
    if window.size > step and _can_stack(conv, window.dilation):
        # A long kernel is cut into rows too, which keeps the overlap within one row.
        height, width = math.ceil(window.size / step), step
        taps = np.asarray(constant(kernel)).reshape(*filters, -1)
        kernel = editor.constant(np.pad(taps, [(0, 0), (0, 0), (0, height * width - window.size)]))
    needed = (_WIDTH - 1) * window.stride + (width - 1) * window.dilation + 1
    count = _row_count(shape_of(conv.outputs[0])) + height - 1
    if rows is None:
        rows = editor.once(_as_rows, operand(conv), step)
    elif window.pads_after:
        rows = editor.once(_without_filler, rows, _length(shape_of(operand(conv))))
    return editor.op(
        "Conv",
        editor.once(_overlapping, rows, window.pad_before, count, step, needed),
        editor.reshape(kernel, [*filters, height, width]),
        *conv.inputs[2:],
        strides=[1, window.stride],
        dilations=[1, window.dilation],
        group=setting(conv, "group", 1),
    )


def _normalized(editor: Editor, norm: ir.Node, rows: ir.Value) -> ir.Value:
    """Filler that equals the mean leaves the mean alone, and lowers the variance by its share."""
    length, scale = _length(shape_of(norm.outputs[0])), operand(norm, 1)
    if (share := length / _length(shape_of(rows))) < 1:
        mean = editor.reduce("ReduceMean", _without_filler(editor, rows, length), [2, 3])
        centred = editor.op("Sub", rows, editor.op("Mul", mean, 1 / share))
        rows = _without_filler(editor, centred, length)
        scale = editor.op("Mul", scale, math.sqrt(share))
    epsilon = setting(norm, "epsilon", 1e-5) * share
    return editor.again(norm, [rows, scale, operand(norm, 2)], epsilon=epsilon)


def _without_filler(editor: Editor, rows: ir.Value, length: int) -> ir.Value:
    is_real = np.arange(_length(shape_of(rows))).reshape(1, 1, *shape_of(rows)[2:]) < length
    return rows if is_real.all() else editor.op("Mul", rows, is_real.astype(_dtype(rows)))


def _overlapping(
    editor: Editor, rows: ir.Value, zeros: int, count: int, step: int, width: int
) -> ir.Value:
    """`count` rows of `width`, which start `step` apart in the sequence after some zeros."""
    batch, channels, height, given = shape_of(rows)
    above, joined = math.ceil(zeros / step), step // given
    first = above * step - zeros
    spanned = math.ceil((first + width) / step)
    whole = max(count + spanned - 1, above + math.ceil(height / joined))
    rows = with_zeros(editor, rows, 2, above * joined, (whole - above) * joined - height)
    if joined > 1:
        last = editor.op("Transpose", rows, perm=_CHANNELS_LAST)
        wider = editor.op("Reshape", last, [batch, whole, step, channels])
        rows = editor.op("Transpose", wider, perm=_CHANNELS_FIRST)
    pieces = []
    for row in range(spanned):
        start, end = max(first - row * step, 0), min(first + width - row * step, step)
        pieces.append(editor.op("Slice", rows, [row, start], [row + count, end], [2, 3]))
    return editor.op("Concat", *pieces, axis=3) if spanned > 1 else pieces[0]


def _as_rows(editor: Editor, sequence: ir.Value, width: int) -> ir.Value:
    """The last row is filled with zeros.

    An NPU keeps the channels last, so only then does a Reshape move no data. The runtime cancels
    these Transposes against those that it puts around each convolution.
    """
    batch, channels, *_ = shape = shape_of(sequence)
    flat = editor.op(
        "Transpose", editor.reshape(sequence, [batch, channels, _length(shape)]), perm=[0, 2, 1]
    )
    filled = with_zeros(editor, flat, 1, 0, -_length(shape) % width)
    rows = editor.op("Reshape", filled, [batch, math.ceil(_length(shape) / width), width, channels])
    return editor.op("Transpose", rows, perm=_CHANNELS_FIRST)


def _dtype(value: ir.Value) -> np.dtype:
    return (value.dtype or ir.DataType.FLOAT).numpy()


def _as_sequence(editor: Editor, rows: ir.Value, shape: Shape) -> ir.Value:
    filled = _row_count(shape) * _WIDTH
    last = editor.op("Transpose", rows, perm=_CHANNELS_LAST)
    flat = editor.op("Reshape", last, [shape[0], filled, shape[1]])
    if filled > _length(shape):
        flat = editor.op("Slice", flat, [0], [_length(shape)], [1])
    return editor.reshape(editor.op("Transpose", flat, perm=[0, 2, 1]), shape)


def _is_pointwise(node: ir.Node) -> bool:
    """Whether each operand is a whole sequence, or the same at every time."""
    shape, given = shape_of(node.outputs[0]), [value for value in node.inputs if value]
    is_known = all(value.shape is not None and value.shape.is_static() for value in given)
    return is_known and all(
        shape_of(value) == shape or _length(_aligned(value, shape)) == 1 for value in given
    )


def _aligned(value: ir.Value, shape: Shape) -> Shape:
    return (*[1] * len(shape), *shape_of(value))[-len(shape) :]


def _without_ones(shape: Shape) -> Shape:
    """The same for a sequence and for an image of one row or one column."""
    return (*shape[:2], *(size for size in shape[2:] if size > 1))


def _length(shape: Shape) -> int:
    return math.prod(shape[2:])


def _row_count(shape: Shape) -> int:
    return math.ceil(_length(shape) / _WIDTH)
