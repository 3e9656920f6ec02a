"""Weights and biases as TFLite's kernels take them."""

from collections.abc import Callable

import numpy as np
import onnx

from npubench.models.runtime import Array
from npubench.models.tflite.constants import refusal
from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.lowering import Lowering

_LIMIT = 127
_RESCALED = "TFLite's weights have no zero point, so some channels were rounded to a new scale."


def symmetric(
    w: Lowering, node: onnx.NodeProto, by_channel: Callable[[Array], Array], x: Encoding
) -> tuple[Array, Array]:
    """A node's weights and each channel's scale. `by_channel` puts the output channels first."""
    name = node.input[1]
    if name not in w.constants:
        raise refusal(node, "its weights are not constant")
    if x.is_float:
        return by_channel(w.constants[name]).astype(np.float32), np.empty(0)
    if (quantized := w.constants.steps(name)) is None:
        raise refusal(node, "its activations are quantized, but not its weights")
    steps, scales = map(by_channel, quantized)
    if steps.dtype != np.int16:
        raise refusal(node, "its weights have more than 8 bits. Use a16w8")
    if any(scales.strides[axis] and scales.shape[axis] > 1 for axis in range(1, scales.ndim)):
        raise refusal(node, "its weights' scales are not along the output channels")
    scale = np.array([channel.flat[0] for channel in scales])
    peaks = np.abs(steps).max(axis=tuple(range(1, steps.ndim)))
    # A channel that fits once its zero point is taken off keeps its scale and its exact values.
    for channel in np.flatnonzero(peaks > _LIMIT):
        steps[channel] = np.rint(steps[channel] * (_LIMIT / peaks[channel]))
        scale[channel] *= peaks[channel] / _LIMIT
        w.remarks[_RESCALED] = None
    return steps.astype(np.int8), scale


def stored(
    w: Lowering, weights: Array, scale: Array, bias: Array | float, x: Encoding, axis: int = 0
) -> list[int]:
    """The two constant inputs of a convolution or a dense layer."""
    biases = np.broadcast_to(bias, weights.shape[axis])
    if x.is_float:
        return [w.flat.constant(weights), w.flat.constant(biases.astype(np.float32))]
    scale = scale[:1] if (scale == scale[0]).all() else scale
    products = scale.astype(np.float64) * np.float32(x.scale)
    steps = np.rint(biases / products).astype(np.int32 if x.dtype == "int8" else np.int64)
    return [
        w.flat.constant(weights, scale.tolist(), axis=axis),
        w.flat.constant(steps, products.tolist()),
    ]
