"""Means, and the normalizations that TFLite has no integer kernel for.

Those are spelled out in 16 bits. The model gives no ranges for the steps inside them, so each
step's range is the bound that follows from the input's.
"""

import math

import numpy as np
import onnx

from npubench.models.graph.view import attribute
from npubench.models.tflite.constants import refusal
from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.lowering import Axes, Lowering, Value, channels_last, in_order
from npubench.models.tflite.operators import weights
from npubench.models.tflite.operators.elementwise import combined

# How far a deviation may be above 1 after a pass that RSQRT's table made inexact.
_OVERSHOOT = 1.4


def mean(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    """GlobalAveragePool and ReduceMean."""
    x = w.operand(node.input[0], out)
    if node.op_type == "GlobalAveragePool":
        x, shape = w.arranged(x, channels_last(x.rank)), w.shape(node.output[0])
        if x.shape[0] == 1:
            return _mean(w, x, in_order(x.rank)[2:], out)
        # Vela takes a mean only with a batch of 1.
        rows = w.viewed(x, (1, x.shape[0], math.prod(x.shape[2:]), x.shape[1]), in_order(4))
        return w.viewed(_mean(w, rows, (2,), out), shape, x.order)
    # Before opset 18 the axes were an attribute.
    given = w.constants.of(node, 1, attribute(node, "axes", ()))
    y = _mean(w, x, tuple(int(axis) % x.rank for axis in given) or in_order(x.rank), out)
    return w.reshaped(y, w.shape(node.output[0]))


def layer_normalization(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    x = _wide(w, node, out)
    span = x.encoding.spanning
    if attribute(node, "axis", -1) % x.rank != x.rank - 1 or any(node.output[1:]):
        raise refusal(node, "it spans several axes, or gives its statistics")
    shape, rows = x.shape, math.prod(x.shape[:-1])
    # Vela takes a mean over the last axis only where the others are one axis.
    x = w.reshaped(w.arranged(x, in_order(x.rank)), (1, rows, shape[-1]))
    reach, epsilon = x.encoding.reach, attribute(node, "epsilon", 1e-5)
    y = combined(w, "SUB", x, _mean(w, x, (2,), x.encoding), span(0, 2 * reach))
    most = _OVERSHOOT * math.sqrt(shape[-1])
    # With outliers, one pass can't scale the other rows up enough, so it is repeated.
    careful = node.name in w.suspects and not out.is_float
    y = _unit_variance(w, y, reach**2 + epsilon, epsilon, most, 24 if careful else 64)
    for _ in range(2 if careful else 0):
        y = _unit_variance(w, y, _OVERSHOOT**2, 0, most, 20)
    gain, bias = w.constants.of(node, 1), w.constants.of(node, 2, np.zeros(1))
    y = combined(w, "MUL", y, w.fitted(gain, y), span(0, most * float(np.abs(gain).max())))
    return w.reshaped(combined(w, "ADD", y, w.fitted(bias, y), out.widened()), shape)


def lrn(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    size, bias = attribute(node, "size"), attribute(node, "bias", 1.0)
    alpha, beta = attribute(node, "alpha", 1e-4) / size, attribute(node, "beta", 0.75)
    if len(w.shape(node.input[0])) != 4 or size % 2 == 0 or min(alpha, beta, bias) <= 0:
        raise refusal(node, "it needs an image, an odd size, and positive settings")
    x = w.arranged(_wide(w, node, out), channels_last(4))
    if out.is_float:
        kind = "LOCAL_RESPONSE_NORMALIZATION"
        return w.op(kind, [x], out, radius=size // 2, bias=bias, alpha=alpha, beta=beta)
    span, reach = x.encoding.spanning, x.encoding.reach
    squares = combined(w, "MUL", x, x, span(0, reach**2))
    # The sum over neighbouring channels is a 1x1 convolution with a band of ones.
    channels = np.arange(x.shape[1])
    band = (np.abs(channels[:, None] - channels) <= size // 2).astype(np.int8)[:, None, None]
    constants = weights.stored(w, band, np.array([alpha]), bias, squares.encoding)
    # The margin keeps the sums off the last entry of LOG's table.
    most = 1.01 * (bias + alpha * size * reach**2)
    sums = w.op("CONV_2D", [squares, *constants], span(0, most), strideH=1, strideW=1)
    widest = max(abs(math.log(bias)), abs(math.log(most)), 1)
    logarithm = w.op("LOG", [sums], span(0, widest))
    exponent = combined(w, "MUL", logarithm, w.fitted(-beta, x), span(0, beta * widest))
    factor = w.op("EXP", [exponent], span(0, 2 * bias**-beta))
    return combined(w, "MUL", x, factor, out.widened())


def _unit_variance(
    w: Lowering, x: Value, bound: float, epsilon: float, most: float, most_gain: float
) -> Value:
    """Divide each row by its deviation, but by no less than the largest over `most_gain`."""
    span = x.encoding.spanning
    squares = combined(w, "MUL", x, x, span(0, x.encoding.reach**2))
    variance = _mean(w, squares, (2,), span(0, bound))
    if epsilon:
        variance = combined(w, "ADD", variance, w.fitted(epsilon, x), span(0, bound))
    inverse = w.op("RSQRT", [variance], span(0, most_gain / math.sqrt(bound)))
    return combined(w, "MUL", x, inverse, span(0, most))


def _wide(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    if not out.is_float:
        w.remarks[f"{node.op_type} is spelled out in 16-bit operators."] = None
    return w.operand(node.input[0], out.widened())


def _mean(w: Lowering, x: Value, axes: Axes, out: Encoding) -> Value:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    places = w.flat.integers(sorted(x.order.index(axis) for axis in axes))
    return w.op("MEAN", [x, places], out, shape=shape, keepDims=True)
