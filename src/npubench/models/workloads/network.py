"""What a generated workload is written with: tensors that know their shapes, and seeded weights.

The weights are only described here. They are drawn when the workload is written.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from npubench.models.graph.builder import Builder, value_info
from npubench.models.graph.files import WEIGHTS_FILE
from npubench.models.graph.shapes import declared
from npubench.models.graph.skim import INLINE_BYTES
from npubench.models.runtime import Array
from npubench.models.workloads.draft import Draft

OPSET = 21


@dataclass(frozen=True)
class Ref:
    """A tensor in the graph being built."""

    value: onnx.ValueInfoProto
    # Where it is a small constant, which may decide the shapes after it.
    literal: onnx.TensorProto | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return declared(self.value).shape or ()

    @property
    def channels(self) -> int:
        return self.shape[1]


class Network:
    def __init__(self, name: str, seed: int) -> None:
        self.seed, self._graph = seed, onnx.GraphProto(name=name)
        self._builder = Builder(self._graph)
        self._draws: dict[int, Callable[[], Array]] = {}

    def input(self, name: str, *shape: int) -> Ref:
        return Ref(value_info(self._builder.input(name, shape), shape, "float32"))

    def constant(self, values: Any, dtype: type[np.generic] = np.int64) -> Ref:
        array = np.asarray(values, dtype)
        name = self._builder.constant(f"c{len(self._graph.initializer)}", array)
        return Ref(value_info(name, array.shape, array.dtype.name), self._graph.initializer[-1])

    def weight(self, *shape: int, deviation: float, mean: float = 0.0) -> Ref:
        """Normal values. Each weight has its own random stream, so it can be drawn at any time."""
        stream = self.seed, len(self._graph.initializer) + 1

        def draw() -> Array:
            values = np.random.default_rng(stream).standard_normal(shape, np.float32)
            values *= deviation
            values += mean
            return values

        return self.stored(shape, draw)

    def stored(self, shape: tuple[int, ...], draw: Callable[[], Array]) -> Ref:
        """A float32 constant whose values, unless they are few, are made when it is written."""
        name, size = f"w{len(self._graph.initializer)}", 4 * math.prod(shape)
        if size <= INLINE_BYTES:
            return self.constant(draw(), np.float32)
        self._draws[self._builder.reserve(name, shape, np.dtype(np.float32), size)] = draw
        return Ref(value_info(name, shape, "float32"))

    def op(self, op_type: str, *inputs: Ref | None, **attributes: Any) -> Ref:
        return self.results(op_type, *inputs, **attributes)[0]

    def results(self, op_type: str, *inputs: Ref | None, **attributes: Any) -> list[Ref]:
        """Add a node, and return all its `outputs`. None leaves out an optional input."""
        self._builder.op(op_type, *(ref.value.name if ref else "" for ref in inputs), **attributes)
        node = self._graph.node[-1]
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(op_type, OPSET),
            node,
            {ref.value.name: ref.value.type for ref in inputs if ref},
            {ref.value.name: ref.literal for ref in inputs if ref and ref.literal},
        )
        return [Ref(onnx.helper.make_value_info(name, types[name])) for name in node.output]

    def reshape(self, x: Ref, *shape: int) -> Ref:
        return self.op("Reshape", x, self.constant(shape))

    def finish(self, *outputs: Ref) -> Draft:
        self._graph.output.extend(ref.value for ref in outputs)
        return Draft(model=self._builder.model(OPSET), write_weights=self._write_weights)

    def _write_weights(self, folder: Path) -> None:
        with (folder / WEIGHTS_FILE).open("wb") as file:
            for offset, draw in self._draws.items():
                file.seek(offset)
                file.write(draw().data)
