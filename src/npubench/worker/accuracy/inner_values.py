"""Read the tensors inside a model, by running a copy of it that has more outputs."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.runtime import Array, Feed
from npubench.worker.accuracy.snr import sample_positions

_VALUES_PER_TENSOR = 2048


class Probed:
    """A model in the folder of `source`. Each method adds outputs, after the model's own."""

    def __init__(self, source: Path, model: onnx.ModelProto | None = None) -> None:
        self._source, self._model = source, model or files.read_model(source)
        self._own, self._numbers = len(self._model.graph.output), itertools.count()
        self._flat = self._constant(np.array([-1], np.int64))

    def sample(self, name: str, size: int | None) -> None:
        """A few of the tensor's values, always from the same positions: its first, with no size."""
        flat = self._node("Reshape", name, self._flat)
        if size is None:
            ends = (self._constant(np.array([end], np.int64)) for end in (0, _VALUES_PER_TENSOR))
            self._output(self._as_float(self._node("Slice", flat, *ends)), None)
        else:
            positions = sample_positions(size, _VALUES_PER_TENSOR).astype("int64")
            values = self._node("Gather", flat, self._constant(positions))
            self._output(self._as_float(values), [len(positions)])

    def extremes(self, name: str) -> None:
        """Two outputs: the tensor's least value, and its greatest."""
        values = self._as_float(name)
        for reduction in ("ReduceMin", "ReduceMax"):
            self._output(self._node(reduction, values, keepdims=0), [])

    def whole(self, name: str) -> None:
        self._output(self._as_float(name), None)

    def shape(self, name: str) -> None:
        self._output(self._node("Shape", name), None, onnx.TensorProto.INT64)

    def run(self, run: Callable[[Path], list[Array]]) -> list[Array]:
        """The added outputs, as `run` computes the outputs of a model file."""
        with files.written_beside(self._model, self._source) as path:
            return run(path)[self._own :]

    def on_cpu(self, feeds: Iterable[Feed]) -> Iterator[list[Array]]:
        """The added outputs for each feed, with exact float arithmetic."""
        with files.written_beside(self._model, self._source) as path:
            session = runtime.open_literal(path)
        return (runtime.run_once(session, feed)[self._own :] for feed in feeds)

    def _constant(self, values: Array) -> str:
        name = f"npubench/{next(self._numbers)}"
        self._model.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def _as_float(self, name: str) -> str:
        return self._node("Cast", name, to=onnx.TensorProto.FLOAT)

    def _node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"npubench/{next(self._numbers)}"
        self._model.graph.node.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _output(
        self, name: str, shape: Sequence[int] | None, kind: int = onnx.TensorProto.FLOAT
    ) -> None:
        self._model.graph.output.append(helper.make_tensor_value_info(name, kind, shape))
