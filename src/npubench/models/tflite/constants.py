"""The values of an ONNX graph's constants, and the encodings that its Q and DQ nodes give."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from npubench.errors import CellError
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph, attribute
from npubench.models.runtime import Array
from npubench.models.tflite.encoding import Encoding


def optional(node: onnx.NodeProto, position: int) -> str:
    """The name of an input that may be left out."""
    return str(node.input[position]) if position < len(node.input) else ""


def refusal(node: onnx.NodeProto, what: str) -> CellError:
    return CellError(
        "unsupported", f"The TFLite writer can't take {node.op_type} '{node.name}': {what}."
    )


class Constants:
    def __init__(self, graph: Graph, folder: Path) -> None:
        self._graph, self._folder = graph, folder

    def __contains__(self, name: str) -> bool:
        return name in self._graph.constants

    def __getitem__(self, name: str) -> Array:
        if steps := self.steps(name):
            return np.asarray(steps[0] * steps[1], np.float32)
        return self._graph.value(name, str(self._folder), self.__getitem__)

    def of(self, node: onnx.NodeProto, position: int, default: Any = None) -> Any:
        """An input that must be constant, or `default` where it is left out."""
        if not (name := optional(node, position)):
            return default
        if name not in self:
            raise refusal(node, f"its input '{name}' is not constant")
        return self[name]

    def steps(self, name: str) -> tuple[Array, Array] | None:
        """A quantized constant's distances from its zero point, and the scale of each."""
        node = self._graph.producer.get(name)
        if node is None or node.op_type != DEQUANTIZE:
            return None
        if attribute(node, "block_size"):
            raise refusal(node, "it has a scale for each block")
        stored = self[node.input[0]]
        shape = [1] * stored.ndim
        scale, zero = self.of(node, 1), self.of(node, 2, np.zeros(()))
        if scale.size > 1:
            shape[attribute(node, "axis", 1)] = -1
        wide = np.int16 if stored.dtype.itemsize == 1 else np.int32
        steps = stored.astype(wide) - zero.astype(wide).reshape(shape)
        return steps, np.broadcast_to(scale.astype(np.float32).reshape(shape), stored.shape)

    def encoding(self, node: onnx.NodeProto) -> Encoding:
        """The type, scale and zero point of an activation's Q or DQ node, unchanged."""
        integers = node.output[0] if node.op_type == QUANTIZE else node.input[0]
        scale, zero = self.of(node, 1), self.of(node, 2)
        dtype = self._graph.tensor(integers).dtype if zero is None else zero.dtype.name
        if scale.size > 1:
            raise refusal(node, "an activation has a scale for each channel")
        if dtype not in ("int8", "uint8", "int16", "uint16"):
            raise refusal(node, f"an activation is in {dtype}")
        return Encoding(dtype, float(scale.item()), 0 if zero is None else int(zero.item()))
