"""Write a graph one operator at a time. Weights are described here and drawn only when needed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from npubench.models.graph.files import WEIGHTS_FILE, aligned
from npubench.models.graph.shapes import declared
from npubench.models.graph.skim import INLINE_BYTES, refer
from npubench.models.runtime import Array
from npubench.models.workloads.draft import Draft

OPSET = 21
_FLOAT = onnx.TensorProto.FLOAT


@dataclass(frozen=True)
class Ref:
    """A tensor in the graph being built."""

    name: str
    shape: tuple[int, ...]

    @property
    def channels(self) -> int:
        return self.shape[1]


class Builder:
    def __init__(self, name: str, seed: int) -> None:
        self.seed = seed
        self._graph = onnx.GraphProto(name=name)
        self._types: dict[str, onnx.TypeProto] = {}
        self._literals: dict[str, onnx.TensorProto] = {}
        self._stored: dict[int, Callable[[], Array]] = {}
        self._stored_bytes = 0

    def input(self, name: str, *shape: int) -> Ref:
        self._graph.input.append(helper.make_tensor_value_info(name, _FLOAT, shape))
        return self._declare(name, _FLOAT, shape)

    def constant(self, values: Any, dtype: type[np.generic] = np.int64) -> Ref:
        array = np.asarray(values, dtype)
        tensor = numpy_helper.from_array(array, f"c{len(self._graph.initializer)}")
        self._graph.initializer.append(tensor)
        self._literals[tensor.name] = tensor
        return self._declare(tensor.name, tensor.data_type, array.shape)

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
        size = 4 * math.prod(shape)
        if size <= INLINE_BYTES:
            return self.constant(draw(), np.float32)
        name = f"w{len(self._graph.initializer)}"
        tensor = self._graph.initializer.add(name=name, data_type=_FLOAT, dims=shape)
        offset = aligned(self._stored_bytes)
        refer(tensor, WEIGHTS_FILE, offset, size)
        self._stored[offset] = draw
        self._stored_bytes = offset + size
        return self._declare(tensor.name, _FLOAT, shape)

    def op(self, op_type: str, *inputs: Ref | None, **attributes: Any) -> Ref:
        return self.ops(op_type, 1, inputs, attributes)[0]

    def ops(
        self, op_type: str, outputs: int, inputs: Sequence[Ref | None], attributes: dict[str, Any]
    ) -> list[Ref]:
        """Add a node with any number of outputs. An input of None is an optional one left out."""
        name = f"{op_type.lower()}_{len(self._graph.node)}"
        names = [ref.name if ref else "" for ref in inputs]
        results = [f"{name}_out{index or ''}" for index in range(outputs)]
        node = helper.make_node(op_type, names, results, name, **attributes)
        self._graph.node.append(node)
        self._types |= onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(op_type, OPSET),
            node,
            {n: self._types[n] for n in names if n},
            {n: self._literals[n] for n in names if n in self._literals},
        )
        return [Ref(result, declared(self._value(result)).shape or ()) for result in results]

    def reshape(self, x: Ref, *shape: int) -> Ref:
        return self.op("Reshape", x, self.constant(shape))

    def finish(self, *outputs: Ref) -> Draft:
        self._graph.output.extend(self._value(ref.name) for ref in outputs)
        model = helper.make_model_gen_version(
            self._graph, opset_imports=[helper.make_opsetid("", OPSET)], producer_name="npubench"
        )
        return Draft(model=model, write_weights=self._write_weights)

    def _write_weights(self, folder: Path) -> None:
        with (folder / WEIGHTS_FILE).open("wb") as file:
            for offset, draw in self._stored.items():
                file.seek(offset)
                file.write(draw().data)

    def _value(self, name: str) -> onnx.ValueInfoProto:
        return helper.make_value_info(name, self._types[name])

    def _declare(self, name: str, element_type: int, shape: tuple[int, ...]) -> Ref:
        self._types[name] = helper.make_tensor_type_proto(element_type, shape)
        return Ref(name, shape)
