"""Add nodes to a graph, whether it is new or was read from a file.

It writes protobuf directly, because planning and every check use it. onnx-ir takes longer to import
than onnx and ONNX Runtime together, and changes a file's bytes. To rewire a graph, use editor.py.
"""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from npubench.models.graph.files import WEIGHTS_FILE, aligned
from npubench.models.graph.skim import INLINE_BYTES, refer

# A size may have a name in place of a value. None leaves even the number of axes open.
Shape = Sequence[int | str] | None


class Builder:
    """Tensors are given and returned by name.

    `prefix` starts the names that it makes up. New nodes go at the position `at`, or else last.
    With a `weights_file`, each large constant is written there at once, and not kept in memory.
    """

    def __init__(
        self,
        graph: onnx.GraphProto,
        prefix: str = "",
        *,
        at: int | None = None,
        weights_file: BinaryIO | None = None,
    ) -> None:
        self.graph, self._prefix, self._weights_file = graph, prefix, weights_file
        self._position = len(graph.node) if at is None else at
        self._weights_end = 0

    def op(
        self,
        op_type: str,
        *inputs: ArrayLike,
        name: str | None = None,
        outputs: int | Sequence[str] = 1,
        **attributes: Any,
    ) -> str:
        """Add a node, and return its first output. An input that is no name becomes a constant."""
        if name is None:
            name = f"{self._prefix}{op_type.lower()}_{len(self.graph.node)}"
        if isinstance(outputs, int):
            outputs = [f"{name}_out{index or ''}" for index in range(outputs)]
        names = [
            given if isinstance(given, str) else self.constant(f"{name}/{position}", given)
            for position, given in enumerate(inputs)
        ]
        node = helper.make_node(op_type, names, outputs, name, **attributes)
        self.graph.node.insert(self._position, node)
        self._position += 1
        return next(iter(outputs), "")

    def constant(self, name: str, values: ArrayLike) -> str:
        array = np.asarray(values, order="C")
        if self._weights_file and array.nbytes > INLINE_BYTES:
            # numpy gives a 4-bit integer a whole byte, and ONNX packs two in one.
            is_packed = array.dtype.name.endswith("int4")
            data = numpy_helper.from_array(array).raw_data if is_packed else array.data
            size = memoryview(data).nbytes
            self._weights_file.seek(self.reserve(name, array.shape, array.dtype, size))
            self._weights_file.write(data)
        else:
            self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def reserve(self, name: str, shape: Sequence[int], dtype: np.dtype, size: int) -> int:
        """Add a constant of `size` bytes, and return where they belong in the weights file."""
        kind, offset = helper.np_dtype_to_tensor_dtype(dtype), aligned(self._weights_end)
        tensor = self.graph.initializer.add(name=name, data_type=kind, dims=shape)
        refer(tensor, WEIGHTS_FILE, offset, size)
        self._weights_end = offset + size
        return offset

    def input(self, name: str, shape: Shape, dtype: str = "float32") -> str:
        self.graph.input.append(value_info(name, shape, dtype))
        return name

    def output(self, name: str, shape: Shape = None, dtype: str = "float32") -> str:
        self.graph.output.append(value_info(name, shape, dtype))
        return name

    def model(self, opset: int) -> onnx.ModelProto:
        """A model around a new graph. Domains other than the standard one are at version 1."""
        domains = dict.fromkeys(node.domain for node in self.graph.node)
        opsets = [helper.make_opsetid(domain, 1 if domain else opset) for domain in domains]
        ir_version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
        return helper.make_model(
            self.graph, opset_imports=opsets, ir_version=ir_version, producer_name="npubench"
        )


def value_info(name: str, shape: Shape, dtype: str) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)
