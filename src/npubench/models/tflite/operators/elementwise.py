"""Arithmetic and activations. Those with no 16-bit kernel are built from simpler operators."""

import math
from dataclasses import replace

import numpy as np
import onnx

from npubench.models.graph.view import attribute
from npubench.models.tflite.constants import refusal
from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.lowering import Lowering, Value, in_order

# GELU is within 0.0005 of x * sigmoid(x * (_GELU_LINEAR + _GELU_CUBIC * x * x)).
_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR
# Beyond this, a sigmoid is 0 or 1 in 16 bits.
_SIGMOID_REACH = 12.0


def combined(w: Lowering, kind: str, a: Value, b: Value, out: Encoding) -> Value:
    """ADD, SUB or MUL of two values in one order."""
    # By default, 16-bit sums assume scales that are powers of two.
    options = {} if kind == "MUL" else {"potScaleInt16": False}
    shape = np.broadcast_shapes(a.shape, b.shape)
    return w.op(kind, [a, b], out, shape=shape, order=a.order, **options)


def arithmetic(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    rank = len(w.shape(node.output[0]))
    live = {}
    for name in (name for name in node.input if name not in w.constants):
        x = w.operand(name, out)
        if extra := rank - x.rank:
            order = (*in_order(extra), *(axis + extra for axis in x.order))
            x = w.viewed(x, (1,) * extra + x.shape, order)
        live[name] = x
    largest = max(live.values(), key=lambda x: (math.prod(x.shape), x.order))
    if node.op_type == "Div":
        return combined(w, "MUL", largest, w.fitted(1 / w.constants.of(node, 1), largest), out)

    def operand(name: str) -> Value:
        if name in live:
            return w.arranged(live[name], largest.order)
        real = w.constants[name]
        return w.constant(real, largest.order, w.constant_encoding(name, real, out))

    a, b = map(operand, node.input)
    return combined(w, node.op_type.upper(), a, b, out)


def relu(w: Lowering, node: onnx.NodeProto, _: Encoding) -> Value:
    return clamped(w, w.values[node.input[0]], 0, math.inf)


def clip(w: Lowering, node: onnx.NodeProto, _: Encoding) -> Value:
    # Before opset 11 the bounds were attributes.
    low = w.constants.of(node, 1, attribute(node, "min", -math.inf))
    high = w.constants.of(node, 2, attribute(node, "max", math.inf))
    return clamped(w, w.values[node.input[0]], np.asarray(low).item(), np.asarray(high).item())


def leaky_relu(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    x = w.operand(node.input[0], out)
    return w.op("LEAKY_RELU", [x], out, alpha=attribute(node, "alpha", 0.01))


def prelu(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    x, slope = w.operand(node.input[0], out), w.constants.of(node, 1)
    if out.dtype != "int16":
        encoding = w.constant_encoding(node.input[1], slope, out)
        return w.op("PRELU", [x, w.constant(slope, x.order, encoding)], out)
    reach = x.encoding.reach * float(np.abs(slope - 1).max())
    below = clamped(w, x, -math.inf, 0)
    change = combined(w, "MUL", below, w.fitted(slope - 1, x), out.spanning(-reach, reach))
    return combined(w, "ADD", x, change, out)


def hard_sigmoid(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    x = w.operand(node.input[0], out)
    return _ramp(w, x, attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5), out)


def hard_swish(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    x = w.operand(node.input[0], out)
    if out.dtype != "int16":
        return w.op("HARD_SWISH", [x], out)
    return combined(w, "MUL", x, _ramp(w, x, 1 / 6, 0.5, out.spanning(0, 1)), out)


def sigmoid(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    return w.op("LOGISTIC", [w.operand(node.input[0], out)], _unit(out))


def tanh(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    fixed = Encoding("int8", 1 / 128) if out.dtype == "int8" else _unit(out)
    return w.op("TANH", [w.operand(node.input[0], out)], replace(fixed, rectified=False))


def gelu(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    x = w.operand(node.input[0], out)
    if out.dtype != "int16":
        return w.op("GELU", [x], out, approximate=attribute(node, "approximate") == "tanh")
    square = combined(w, "MUL", x, x, out.spanning(0, _SIGMOID_REACH**2))
    most = out.spanning(0, _GELU_LINEAR + _GELU_CUBIC * _SIGMOID_REACH**2)
    slope = _affine(w, square, _GELU_CUBIC, _GELU_LINEAR, most)
    inner = combined(w, "MUL", x, slope, out.spanning(0, _SIGMOID_REACH))
    return combined(w, "MUL", x, w.op("LOGISTIC", [inner], _unit(out)), out)


def softmax(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    x = w.operand(node.input[0], out)
    # Before opset 13 it took all axes from this one on as one.
    flattens = w.opset < 13
    axis = attribute(node, "axis", 1 if flattens else -1) % x.rank
    if flattens and math.prod(x.shape[axis + 1 :]) > 1:
        raise refusal(node, "it spans several axes")
    return w.op("SOFTMAX", [w.with_last(x, axis)], _unit(out), beta=1.0)


def _unit(out: Encoding) -> Encoding:
    """The one encoding that TFLite allows a result between 0 and 1."""
    fixed = {"int8": Encoding("int8", 1 / 256, -128), "int16": Encoding("int16", 2**-15, 0, True)}
    return fixed.get(out.dtype, out)


def _affine(w: Lowering, x: Value, slope: float, offset: float, out: Encoding) -> Value:
    ends = sorted((slope * x.encoding.low, slope * x.encoding.high))
    scaled = combined(w, "MUL", x, w.fitted(slope, x), out.spanning(*ends))
    return combined(w, "ADD", scaled, w.fitted(offset, x), out)


def _ramp(w: Lowering, x: Value, slope: float, offset: float, out: Encoding) -> Value:
    return clamped(w, _affine(w, x, slope, offset, replace(out, rectified=True)), 0, 1)


def clamped(w: Lowering, x: Value, low: float, high: float) -> Value:
    """Clamp `x`. No operator is added for a bound that its encoding already enforces."""
    slack = x.encoding.scale / 2
    if x.encoding.low < low - slack and low == 0:
        x = w.op("RELU6" if high == 6 else "RELU", [x], replace(x.encoding, rectified=True))
        high = math.inf if high == 6 else high
    elif x.encoding.low < low - slack:
        x = w.op("MAXIMUM", [x, w.constant(np.array(low), x.order, x.encoding)])
    if x.encoding.high > high + slack:
        x = w.op("MINIMUM", [x, w.constant(np.array(high), x.order, x.encoding)])
    return x
