"""The ONNX operators that the writer takes."""

from collections.abc import Callable

import onnx

from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.lowering import Lowering, Value
from npubench.models.tflite.operators import elementwise, movement, products, statistics, windows

# Lowers one node. It is given the encoding that the result should have, but may return another.
Form = Callable[[Lowering, onnx.NodeProto, Encoding], Value | list[Value]]

FORMS: dict[str, Form] = {
    "Conv": windows.conv,
    "ConvTranspose": windows.conv_transpose,
    **dict.fromkeys(("MatMul", "Gemm"), products.matmul),
    **dict.fromkeys(("MaxPool", "AveragePool"), windows.pool),
    "Resize": windows.resize,
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), elementwise.arithmetic),
    "Relu": elementwise.relu,
    "Clip": elementwise.clip,
    "LeakyRelu": elementwise.leaky_relu,
    "PRelu": elementwise.prelu,
    "HardSigmoid": elementwise.hard_sigmoid,
    "HardSwish": elementwise.hard_swish,
    "Sigmoid": elementwise.sigmoid,
    "Tanh": elementwise.tanh,
    "Gelu": elementwise.gelu,
    "Softmax": elementwise.softmax,
    **dict.fromkeys(("GlobalAveragePool", "ReduceMean"), statistics.mean),
    "LayerNormalization": statistics.layer_normalization,
    "LRN": statistics.lrn,
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"), movement.reshape),
    "Cast": movement.cast,
    "Transpose": movement.transpose,
    "Concat": movement.concat,
    "Split": movement.split,
    "Slice": movement.slice_,
    "Pad": movement.pad,
}
