"""The TFLite graph being built, and the steps from which each operator is lowered.

ONNX keeps channels first and TFLite last. So a value remembers the order that its axes are stored
in, and is moved only when an operator needs another: most Transposes then cancel.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from npubench.models.graph.view import DEQUANTIZE, Graph, opset
from npubench.models.runtime import Array
from npubench.models.tflite.constants import Constants
from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.flat import Flat

Axes = tuple[int, ...]

_TAKES_RELU = frozenset(
    ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "ADD", "SUB", "MUL")
)
_NEVER_NEGATIVE = frozenset(("RELU", "RELU6", "LOGISTIC", "SOFTMAX"))
_FUSED_RELU = 1


@dataclass(frozen=True)
class Value:
    index: int
    # As ONNX sees it.
    shape: Axes
    # The ONNX axis at each place in memory.
    order: Axes
    encoding: Encoding
    # Where the operator that made it had to round more coarsely than its encoding does.
    coarse_step: float = 0.0

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def stored_shape(self) -> Axes:
        return tuple(self.shape[axis] for axis in self.order)

    def transposed(self, permutation: Sequence[int]) -> "Value":
        shape = tuple(self.shape[axis] for axis in permutation)
        return replace(self, shape=shape, order=tuple(map(list(permutation).index, self.order)))


def in_order(rank: int) -> Axes:
    return tuple(range(rank))


def channels_last(rank: int) -> Axes:
    return (0, *range(2, rank), 1)


class Lowering:
    def __init__(self, graph: Graph, constants: Constants, suspects: Collection[str]) -> None:
        self.graph, self.constants, self.flat = graph, constants, Flat()
        # The nodes whose cheapest form was found to disagree with the model.
        self.suspects = suspects
        self.opset = opset(graph.model)
        self.values: dict[str, Value] = {}
        # The name of the ONNX node being lowered. Its tensors get it, and so do Vela's layers.
        self.label = ""
        # What a reader of the results must know, as sentences.
        self.remarks: dict[str, None] = {}
        self._copies: dict[tuple[Value, Axes | Encoding], Value] = {}

    def shape(self, name: str) -> Axes:
        return self.graph.tensor(name).shape or ()

    def op(
        self,
        kind: str,
        inputs: Sequence[Value | int],
        encoding: Encoding | None = None,
        *,
        shape: Axes | None = None,
        order: Axes | None = None,
        **options: Any,
    ) -> Value:
        """Add an operator. By default its result has its first input's shape and encoding."""
        values = [given for given in inputs if isinstance(given, Value)]
        encoding = encoding or values[0].encoding
        if encoding.rectified and kind in _TAKES_RELU:
            options["fusedActivationFunction"] = _FUSED_RELU
        elif kind not in _NEVER_NEGATIVE and any(value.encoding.low < 0 for value in values):
            encoding = replace(encoding, rectified=False)
        result = Value(
            index=-1,
            shape=values[0].shape if shape is None else shape,
            order=values[0].order if order is None else order,
            encoding=encoding,
        )
        index = self.flat.tensor(self.label, result.stored_shape, encoding)
        sources = [given.index if isinstance(given, Value) else given for given in inputs]
        self.flat.operator(kind, sources, index, **options)
        return replace(result, index=index)

    def constant(self, real: Array, order: Axes, encoding: Encoding) -> Value:
        real = real.reshape((1,) * (len(order) - real.ndim) + real.shape)
        scales = [] if encoding.is_float else [encoding.scale]
        index = self.flat.constant(encoding.encode(real).transpose(order), scales, encoding.zero)
        return Value(index, real.shape, order, encoding)

    def constant_encoding(self, name: str, real: Array, out: Encoding) -> Encoding:
        """The model's own encoding if it has the type of `out`, or else one that spans `real`."""
        node = self.graph.producer.get(name)
        if node and node.op_type == DEQUANTIZE and self.constants.of(node, 1).size == 1:
            dtype = self.graph.tensor(node.input[0]).dtype
            if dtype.removeprefix("u") == out.dtype:
                return self.constants.encoding(node).signed()
        return out.spanning(float(real.min()), float(real.max()))

    def fitted(self, real: Array | float, beside: Value) -> Value:
        """A constant operand, in the type and the order of the other."""
        array = np.asarray(real, np.float32)
        encoding = beside.encoding.spanning(float(array.min()), float(array.max()))
        return self.constant(array, beside.order, encoding)

    def viewed(self, x: Value, shape: Axes, order: Axes) -> Value:
        """The same memory under another shape."""
        view = replace(x, shape=shape, order=order)
        if view.stored_shape == x.stored_shape:
            return view
        target = self.flat.integers(view.stored_shape)
        return self.op("RESHAPE", [x, target], shape=shape, order=order)

    def arranged(self, x: Value, order: Axes) -> Value:
        if (x, order) not in self._copies:
            if _same_memory(x, order):
                self._copies[x, order] = self.viewed(x, x.shape, order)
            else:
                permutation = self.flat.integers([x.order.index(axis) for axis in order])
                self._copies[x, order] = self.op("TRANSPOSE", [x, permutation], order=order)
        return self._copies[x, order]

    def reshaped(self, x: Value, shape: Axes) -> Value:
        """ONNX's Reshape. Runs of axes that it doesn't mix stay where they are in memory."""
        runs = sorted(_runs(x.shape, shape), key=lambda run: min(map(x.order.index, run[0])))

        def order(side: int, sizes: Axes) -> Axes:
            moved = [axis for run in runs for axis in run[side]]
            if moved == sorted(moved):
                return in_order(len(sizes))
            return (*(axis for axis, size in enumerate(sizes) if size == 1), *moved)

        before = order(0, x.shape)
        return self.viewed(
            x if _same_memory(x, before) else self.arranged(x, before), shape, order(1, shape)
        )

    def sliced(self, x: Value, starts: Sequence[int], shape: Axes) -> Value:
        begin, size = (self.flat.integers([side[a] for a in x.order]) for side in (starts, shape))
        return self.op("SLICE", [x, begin, size], shape=shape)

    def with_last(self, x: Value, axis: int) -> Value:
        axis %= x.rank
        return self.arranged(x, (*(other for other in x.order if other != axis), axis))

    def recoded(self, x: Value, encoding: Encoding) -> Value:
        if (x, encoding) not in self._copies:
            y = x
            if not x.encoding.same_steps(encoding):
                y = self.op("DEQUANTIZE" if encoding.is_float else "QUANTIZE", [x], encoding)
            if encoding.rectified and y.encoding.low < 0:
                y = self.op("RELU", [y], encoding)
            coarse = max(x.coarse_step, x.encoding.scale)
            self._copies[x, encoding] = replace(y, coarse_step=coarse)
        return self._copies[x, encoding]

    def operand(self, name: str, out: Encoding) -> Value:
        """A live input in the type that its operator computes in."""
        x = self.values[name]
        if x.encoding.dtype == out.dtype:
            return x
        return self.recoded(x, Encoding(out.dtype) if out.is_float else x.encoding.widened())


def _same_memory(x: Value, order: Axes) -> bool:
    return [a for a in order if x.shape[a] > 1] == [a for a in x.order if x.shape[a] > 1]


def _runs(before: Axes, after: Axes) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes that hold the same elements on both sides of a Reshape."""
    shapes = before, after
    left = [[axis for axis, size in enumerate(shape) if size > 1] for shape in shapes]
    while left[0]:
        run: tuple[list[int], list[int]] = [], []
        sizes = [1, 1]
        while sizes[0] != sizes[1] or not run[0]:
            side = int(sizes[0] > sizes[1])
            run[side].append(left[side].pop(0))
            sizes[side] *= shapes[side][run[side][-1]]
        yield run
