"""Write a graph whose sizes may be open, putting each weight into its side file at once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

from npubench.models.graph import files
from npubench.models.graph.architecture import DECODER
from npubench.models.graph.skim import INLINE_BYTES, refer

# The first with RMSNormalization. Spelled out, that norm's squares overflow fp16.
_OPSET = 23


class Writer:
    def __init__(self, weights_file: BinaryIO) -> None:
        self._graph, self._file = onnx.GraphProto(name=DECODER), weights_file
        # An operator's name is this and its job, as in `layers.3/down`.
        self.scope = ""

    def op(
        self, op_type: str, job: str, *inputs: Any, to: Sequence[str] = (), **attributes: Any
    ) -> str:
        """Add a node, and return its first output. An input that is no name becomes a constant."""
        name = self.scope + job
        names = [
            one if isinstance(one, str) else self.constant(f"{name}/{position}", one)
            for position, one in enumerate(inputs)
        ]
        outputs = to or [f"{name}/out"]
        self._graph.node.append(helper.make_node(op_type, names, outputs, name, **attributes))
        return outputs[0]

    def constant(self, name: str, values: Any) -> str:
        array = np.asarray(values, order="C")
        if array.nbytes <= INLINE_BYTES:
            self._graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = self._graph.initializer.add(name=name, data_type=kind, dims=array.shape)
            offset = self._file.seek(files.aligned(self._file.tell()))
            refer(tensor, files.WEIGHTS_FILE, offset, self._file.write(array.data))
        return name

    def input(self, name: str, *shape: int | str, dtype: str = "float32") -> str:
        self._graph.input.append(_value(name, shape, dtype))
        return name

    def output(self, name: str, *shape: int | str, dtype: str = "float32") -> str:
        self._graph.output.append(_value(name, shape, dtype))
        return name

    def save(self, path: Path) -> None:
        domains = dict.fromkeys(node.domain for node in self._graph.node)
        opsets = [helper.make_opsetid(domain, 1 if domain else _OPSET) for domain in domains]
        model = helper.make_model(
            self._graph,
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),
            producer_name="npubench",
        )
        files.write_model(model, path)


def _value(name: str, shape: Sequence[int | str], dtype: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )
