"""Convolution, pooling and resizing, which TFLite does on images with their channels last."""

from dataclasses import dataclass, replace

import numpy as np
import onnx

from npubench.models.graph.view import attribute
from npubench.models.runtime import Array
from npubench.models.tflite.constants import refusal
from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.lowering import Axes, Lowering, Value, channels_last
from npubench.models.tflite.operators import weights

_SAME, _VALID = 0, 1
_IMAGE = channels_last(4)


@dataclass(frozen=True)
class _Window:
    """Height, then width. A one-dimensional window gets a height of 1."""

    shape: Axes
    strides: Axes
    dilations: Axes
    pads: tuple[tuple[int, int], ...]
    # Whether the pads are those that TFLite adds by itself.
    same: bool


def conv(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    x = _image(w, node, w.operand(node.input[0], out))
    window = _window(w, node, x, w.shape(node.input[1])[2:])

    def by_channel(kernel: Array) -> Array:
        return (kernel if kernel.ndim == 4 else kernel[:, :, None]).transpose(_IMAGE)

    kernel, scale = weights.symmetric(w, node, by_channel, x.encoding)
    kind, axis, options = "CONV_2D", 0, {}
    if 1 < attribute(node, "group", 1) == x.shape[1]:
        kind, axis, kernel = "DEPTHWISE_CONV_2D", 3, kernel.swapaxes(0, 3)
        options["depthMultiplier"] = window.shape[1] // x.shape[1]
    constants = weights.stored(w, kernel, scale, w.constants.of(node, 2, 0.0), x.encoding, axis)
    options["dilationHFactor"], options["dilationWFactor"] = window.dilations
    return _slide(w, node, kind, [_padded(w, x, window), *constants], window, out, options)


def conv_transpose(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    """TFLite gives the whole result, or crops it as SAME does. Any other crop is a SLICE."""
    if (groups := attribute(node, "group", 1)) > 1:
        raise refusal(node, f"it has {groups} groups, and TFLite's TRANSPOSE_CONV has only one")
    if max(attribute(node, "dilations", (1,))) > 1:
        raise refusal(node, "it is dilated, and TFLite's TRANSPOSE_CONV has no dilation")
    x = _image(w, node, w.operand(node.input[0], out))

    def by_channel(kernel: Array) -> Array:
        return (kernel if kernel.ndim == 4 else kernel[:, :, None]).transpose(1, 2, 3, 0)

    kernel, scale = weights.symmetric(w, node, by_channel, x.encoding)
    filters, bias = weights.stored(w, kernel, scale, w.constants.of(node, 2, 0.0), x.encoding)
    result = w.shape(node.output[0])
    wanted = (*result[:2], *_two(result[2:]))
    # Each of these holds a height and a width.
    given, sizes = np.array(x.shape[2:]), np.array(wanted[2:])
    strides = np.array(_two(attribute(node, "strides", (1, 1))))
    overlaps = np.maximum(np.array(kernel.shape[1:3]) - strides, 0)
    starts = _cropped_starts(node, (given - 1) * strides + kernel.shape[1:3] - sizes)
    same = (sizes == given * strides).all() and (starts == overlaps // 2).all()
    shape = wanted
    if not same:
        # Output padding may reach past the last window. More input, all zeros, gives it the bias.
        more = np.maximum(-((given * strides + overlaps - starts - sizes) // strides), 0)
        if more.any():
            pads = w.flat.integers([(0, 0), (0, more[0]), (0, more[1]), (0, 0)])
            x = w.op("PAD", [x, pads], shape=(*x.shape[:2], *(given + more).tolist()))
        shape = (*result[:2], *((given + more) * strides + overlaps).tolist())
    y = w.op(
        "TRANSPOSE_CONV",
        [w.flat.integers([shape[axis] for axis in _IMAGE]), filters, x, bias],
        out,
        shape=shape,
        padding=_SAME if same else _VALID,
        strideH=int(strides[0]),
        strideW=int(strides[1]),
    )
    if shape != wanted:
        y = w.sliced(y, (0, 0, *starts), wanted)
    return w.viewed(y, result, channels_last(len(result)))


def _cropped_starts(node: onnx.NodeProto, surplus: Array) -> Array:
    """The rows and columns that a ConvTranspose drops in front, of the `surplus` that it makes."""
    mode = attribute(node, "auto_pad", "NOTSET")
    if mode.startswith("SAME") or attribute(node, "output_shape"):
        total = np.maximum(surplus + _two(attribute(node, "output_padding", (0, 0)), 0), 0)
        return np.asarray(total // 2 if mode == "SAME_UPPER" else total - total // 2)
    pads = attribute(node, "pads", (0,) * 4)
    return np.array(_two(pads[: len(pads) // 2], 0))


def pool(w: Lowering, node: onnx.NodeProto, _: Encoding) -> Value:
    """MaxPool and AveragePool. TFLite's keep their input's scale."""
    x = _image(w, node, w.values[node.input[0]])
    kernel = _two(attribute(node, "kernel_shape"))
    window = _window(w, node, x, kernel)
    if max(window.dilations) > 1 or any(node.output[1:]):
        raise refusal(node, "it is dilated, or gives indices")
    padded = any(map(any, window.pads))
    if node.op_type == "MaxPool":
        kind, x = "MAX_POOL_2D", _padded(w, x, window, x.encoding.low)
    elif padded and attribute(node, "count_include_pad") and not attribute(node, "ceil_mode"):
        window = replace(window, same=False)
        kind, x = "AVERAGE_POOL_2D", _padded(w, x, window)
    elif not padded or (window.same and not attribute(node, "count_include_pad")):
        kind = "AVERAGE_POOL_2D"
    else:
        raise refusal(node, "TFLite can't leave this padding out of an average")
    options = {"filterHeight": kernel[0], "filterWidth": kernel[1]}
    return _slide(w, node, kind, [x], window, x.encoding, options)


def resize(w: Lowering, node: onnx.NodeProto, _: Encoding) -> Value:
    x, shape = w.values[node.input[0]], w.shape(node.output[0])
    grid = attribute(node, "coordinate_transformation_mode", "half_pixel")
    rounding = attribute(node, "nearest_mode", "round_prefer_floor")
    # With whole factors, each of these repeats every pixel.
    repeats = rounding == "floor" if grid == "asymmetric" else "half_pixel" in grid
    if attribute(node, "mode", "nearest") != "nearest" or not repeats:
        raise refusal(node, "only the mode that repeats the nearest pixel is written")
    if x.rank != 4 or shape[:2] != x.shape[:2] or np.remainder(shape, x.shape).any():
        raise refusal(node, "it does not enlarge an image by whole factors")
    inputs: list[Value | int] = [w.arranged(x, _IMAGE), w.flat.integers(shape[2:])]
    return w.op("RESIZE_NEAREST_NEIGHBOR", inputs, shape=shape)


def _two(sizes: Axes, first: int = 1) -> Axes:
    return (first, *sizes)[-2:]


def _image(w: Lowering, node: onnx.NodeProto, x: Value) -> Value:
    if x.rank not in (3, 4):
        raise refusal(node, f"it has {x.rank - 2} spatial axes")
    x = w.arranged(x, channels_last(x.rank))
    return w.viewed(x, (*x.shape[:2], *_two(x.shape[2:])), _IMAGE)


def _window(w: Lowering, node: onnx.NodeProto, x: Value, kernel: Axes) -> _Window:
    result = w.shape(node.output[0])
    sizes = _two(result[2:])
    strides, dilations = (_two(attribute(node, name, (1, 1))) for name in ("strides", "dilations"))
    starts = _two(attribute(node, "pads", (0,) * 4)[: len(result) - 2], 0)
    mode, pads, same = attribute(node, "auto_pad", "NOTSET"), [], True
    for axis, size in enumerate(x.shape[2:]):
        reach = (sizes[axis] - 1) * strides[axis] + (_two(kernel)[axis] - 1) * dilations[axis] + 1
        total = max(reach - size, 0)
        start = {"SAME_UPPER": total // 2, "SAME_LOWER": total - total // 2}.get(mode, starts[axis])
        # The end is padded as far as the last window reaches, which also covers ceil_mode.
        pads.append((start, max(total - start, 0)))
        same &= start == total // 2 and sizes[axis] == -(-size // strides[axis])
    return _Window((*result[:2], *sizes), strides, dilations, tuple(pads), same)


def _padded(w: Lowering, x: Value, window: _Window, filler: float = 0.0) -> Value:
    if window.same or not any(map(any, window.pads)):
        return x
    sizes = (size + sum(pads) for size, pads in zip(x.shape[2:], window.pads, strict=True))
    inputs: list[Value | int] = [x, w.flat.integers([(0, 0), *window.pads, (0, 0)])]
    if filler:
        inputs.append(w.constant(np.array([filler]), (0,), x.encoding))
    return w.op("PADV2" if filler else "PAD", inputs, shape=(*x.shape[:2], *sizes))


def _slide(
    w: Lowering,
    node: onnx.NodeProto,
    kind: str,
    inputs: list[Value | int],
    window: _Window,
    out: Encoding,
    options: dict[str, int],
) -> Value:
    options["strideH"], options["strideW"] = window.strides
    options["padding"] = _SAME if window.same else _VALID
    y = w.op(kind, inputs, out, shape=window.shape, order=_IMAGE, **options)
    shape = w.shape(node.output[0])
    return w.viewed(y, shape, channels_last(len(shape)))
