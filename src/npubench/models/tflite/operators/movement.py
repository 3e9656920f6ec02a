"""Operators that move values and change none."""

import numpy as np
import onnx

from npubench.models.graph.view import attribute
from npubench.models.tflite.constants import refusal
from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.lowering import Lowering, Value


def reshape(w: Lowering, node: onnx.NodeProto, _: Encoding) -> Value:
    return w.reshaped(w.values[node.input[0]], w.shape(node.output[0]))


def cast(w: Lowering, node: onnx.NodeProto, _: Encoding) -> Value:
    if any("float" not in w.graph.tensor(n).dtype for n in (node.input[0], node.output[0])):
        raise refusal(node, "it is not between floats")
    return w.values[node.input[0]]


def transpose(w: Lowering, node: onnx.NodeProto, _: Encoding) -> Value:
    x = w.values[node.input[0]]
    return x.transposed(attribute(node, "perm", range(x.rank)[::-1]))


def concat(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    """TFLite joins only tensors that have the scale of the whole."""
    order = next(w.values[name].order for name in node.input if name not in w.constants)
    pieces = [
        w.constant(w.constants[name], order, out)
        if name in w.constants
        else w.arranged(w.recoded(w.values[name], out), order)
        for name in node.input
    ]
    axis = order.index(attribute(node, "axis") % len(order))
    return w.op("CONCATENATION", pieces, out, shape=w.shape(node.output[0]), axis=axis)


def split(w: Lowering, node: onnx.NodeProto, _: Encoding) -> list[Value]:
    x, axis = w.values[node.input[0]], attribute(node, "axis", 0)
    starts, pieces = [0] * x.rank, []
    for name in node.output:
        pieces.append(w.sliced(x, starts, w.shape(name)))
        starts[axis] += w.shape(name)[axis]
    return pieces


def slice_(w: Lowering, node: onnx.NodeProto, _: Encoding) -> Value:
    x = w.values[node.input[0]]
    # Before opset 10 these were attributes.
    given = w.constants.of(node, 1, attribute(node, "starts"))
    axes = w.constants.of(node, 3, attribute(node, "axes", range(len(given))))
    if np.any(w.constants.of(node, 4, 1) != 1):
        raise refusal(node, "it has a step other than 1")
    starts = [0] * x.rank
    for axis, start in zip(axes, given, strict=True):
        starts[axis] = slice(int(start), None).indices(x.shape[axis])[0]
    return w.sliced(x, starts, w.shape(node.output[0]))


def pad(w: Lowering, node: onnx.NodeProto, _: Encoding) -> Value:
    x = w.values[node.input[0]]
    # Before opset 11 these were attributes.
    given = np.reshape(w.constants.of(node, 1, attribute(node, "pads")), (2, -1)).T
    filler = w.constants.of(node, 2, attribute(node, "value", 0))
    if attribute(node, "mode", "constant") != "constant" or np.any(filler) or given.min() < 0:
        raise refusal(node, "it does other than add zeros")
    pads = np.zeros((x.rank, 2), int)
    pads[w.constants.of(node, 3, slice(None))] = given
    return w.op("PAD", [x, w.flat.integers(pads[list(x.order)])], shape=w.shape(node.output[0]))
