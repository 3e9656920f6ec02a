"""A TFLite flatbuffer, put together one tensor and one operator at a time."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from npubench.errors import CellError
from npubench.models.runtime import Array
from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.files import IDENTIFIER

_OPTIONS = {
    "ADD": "AddOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "BATCH_MATMUL": "BatchMatMulOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "GELU": "GeluOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "LOCAL_RESPONSE_NORMALIZATION": "LocalResponseNormalizationOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "MUL": "MulOptions",
    "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighborOptions",
    "SOFTMAX": "SoftmaxOptions",
    "SUB": "SubOptions",
    "TRANSPOSE_CONV": "TransposeConvOptions",
}
# Kernels read weights in place, with vector loads.
_ALIGNMENT = 16
_MOST_BYTES = 2**31 - 2**24


class _Buffer:
    def __init__(self, values: Array) -> None:
        self.data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)

    def Pack(self, builder: Any) -> Any:
        builder.Prep(_ALIGNMENT, self.data.size)
        return schema.BufferT(self.data).Pack(builder)


class Flat:
    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._buffers: list[_Buffer] = []
        self._kinds: list[str] = []
        self._names: set[str] = set()

    def tensor(self, name: str, shape: Sequence[int], encoding: Encoding) -> int:
        scales = [] if encoding.is_float else [encoding.scale]
        return self._add(name, shape, encoding.dtype, scales, encoding.zero)

    def constant(
        self, values: Array, scales: Sequence[float] = (), zero: int = 0, axis: int = 0
    ) -> int:
        index = self._add("constant", values.shape, values.dtype.name, scales, zero, axis)
        self._buffers.append(_Buffer(values))
        self._tensors[index].buffer = len(self._buffers)
        return index

    def integers(self, values: Any) -> int:
        """An operator's parameter, such as a shape."""
        return self.constant(np.asarray(values, np.int32))

    def operator(self, kind: str, inputs: Sequence[int], output: int, **options: Any) -> None:
        if kind not in self._kinds:
            self._kinds.append(kind)
        operator = schema.OperatorT(self._kinds.index(kind), list(inputs), [output])
        if table := _OPTIONS.get(kind):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")(**options)
        self._operators.append(operator)

    def finish(self, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        size = sum(buffer.data.size for buffer in self._buffers)
        if size > _MOST_BYTES:
            raise CellError("unsupported", "The weights take more than a TFLite file's 2 GB.")
        codes = [getattr(schema.BuiltinOperator, kind) for kind in self._kinds]
        model = schema.ModelT(
            version=3,
            description="npubench",
            # The older of the two fields is one byte wide.
            operatorCodes=[schema.OperatorCodeT(min(code, 127), None, 1, code) for code in codes],
            subgraphs=[
                schema.SubGraphT(self._tensors, [*inputs], [*outputs], self._operators, "main")
            ],
            # By convention the first buffer is the empty one.
            buffers=[schema.BufferT(), *self._buffers],
        )
        builder = flatbuffers.Builder(size + 2**20)
        builder.Finish(model.Pack(builder), IDENTIFIER)
        return bytes(builder.Output())

    def _add(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str,
        scales: Sequence[float],
        zero: int,
        axis: int = 0,
    ) -> int:
        if name in self._names:
            name = f"{name}_{len(self._tensors)}"
        self._names.add(name)
        tensor = schema.TensorT(list(shape), getattr(schema.TensorType, dtype.upper()), 0, name)
        if len(scales):
            tensor.quantization = schema.QuantizationParametersT(
                scale=np.asarray(scales, np.float32),
                zeroPoint=np.full(len(scales), zero, np.int64),
                quantizedDimension=axis,
            )
        self._tensors.append(tensor)
        return len(self._tensors) - 1
