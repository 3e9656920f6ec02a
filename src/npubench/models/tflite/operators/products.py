"""Matrix products."""

import numpy as np
import onnx

from npubench.models.graph.view import attribute
from npubench.models.tflite.constants import optional, refusal
from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.lowering import Lowering, Value, in_order
from npubench.models.tflite.operators import weights


def matmul(w: Lowering, node: onnx.NodeProto, out: Encoding) -> Value:
    """MatMul and Gemm."""
    if (attribute(node, "alpha", 1.0), attribute(node, "beta", 1.0)) != (1, 1):
        raise refusal(node, "alpha or beta is not 1")
    if min(len(w.shape(name)) for name in node.input[:2]) < 2:
        raise refusal(node, "an operand is a vector")
    a = _operand(w, node, 0, out)
    a = w.arranged(a, in_order(a.rank))
    shape = w.shape(node.output[0])
    if node.input[1] in w.constants and len(w.shape(node.input[1])) == 2:
        return _dense(w, node, a, shape, out)
    if optional(node, 2):
        raise refusal(node, "it has a bias, and weights that are not constant")
    b = _operand(w, node, 1, out)
    turned = (*range(b.rank - 2), b.rank - 1, b.rank - 2)
    b = b if b.order == turned else w.arranged(b, in_order(b.rank))
    order = in_order(len(shape))
    return w.op("BATCH_MATMUL", [a, b], out, shape=shape, order=order, adjY=b.order == turned)


def _operand(w: Lowering, node: onnx.NodeProto, position: int, out: Encoding) -> Value:
    name = node.input[position]
    if name in w.constants:
        real = w.constants[name]
        x = w.constant(real, in_order(real.ndim), w.constant_encoding(name, real, out))
    else:
        x = w.operand(name, out)
    return x.transposed((1, 0)) if attribute(node, ("transA", "transB")[position]) else x


def _dense(
    w: Lowering, node: onnx.NodeProto, x: Value, shape: tuple[int, ...], out: Encoding
) -> Value:
    by_channel = np.asarray if attribute(node, "transB") else np.transpose
    matrix, scale = weights.symmetric(w, node, by_channel, x.encoding)
    bias = w.constants.of(node, 2, np.zeros(1))
    if bias.ndim == 2 and len(bias) > 1:
        raise refusal(node, "its bias differs from row to row")
    constants = weights.stored(w, matrix, scale, bias.reshape(-1), x.encoding)
    return w.op("FULLY_CONNECTED", [x, *constants], out, shape=shape, keepNumDims=x.rank > 2)
