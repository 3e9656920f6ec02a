"""A Q/DQ model with the rounding of some activations taken out."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from npubench.models.graph import edit, qdq
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.models.tflite.encoding import Encoding
from npubench.store.records import Port


@dataclass(frozen=True)
class Rounding:
    """A QuantizeLinear on an activation, with the DequantizeLinear nodes after it."""

    tensor: str
    integers: str
    encoding: Encoding
    # The bounds of the Relu or Clip that the quantizer dropped because the range does its work.
    low: float = -math.inf
    high: float = math.inf


def with_float_edges(model: onnx.ModelProto, ports: Sequence[Port]) -> None:
    """Have the model itself convert the inputs and outputs that its caller would."""
    body, by_name = model.graph, {port.name: port for port in ports if port.scale}
    inputs = {value.name for value in body.input}
    for value in (value for value in (*body.input, *body.output) if value.name in by_name):
        port, name = by_name[value.name], value.name
        integers, scale, zero = (f"{name}/{part}" for part in ("integers", "scale", "zero"))
        edit.rename(model, {name: integers})
        body.initializer.append(numpy_helper.from_array(np.array(port.scale, np.float32), scale))
        body.initializer.append(
            numpy_helper.from_array(np.array(port.zero_point, port.dtype), zero)
        )
        if name in inputs:
            body.node.insert(0, helper.make_node(QUANTIZE, [name, scale, zero], [integers]))
        else:
            body.node.append(helper.make_node(DEQUANTIZE, [integers, scale, zero], [name]))
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT


def roundings(graph: Graph, original: Graph) -> list[Rounding]:
    """`original` is the float model, whose tensors may have other names."""
    found = []
    for node in graph.nodes:
        if node.op_type != QUANTIZE or node.input[0] in graph.constants:
            continue
        tensor, integers = node.input[0], node.output[0]
        users, dtype = graph.consumers[integers], graph.tensor(integers).dtype
        parameters = qdq.encoding(graph, node)
        if parameters and "int" in dtype and users and all(u.op_type == DEQUANTIZE for u in users):
            encoding = Encoding(dtype, *parameters)
            was = original.producer.get(tensor)
            if tensor in graph.inputs or (was and was.op_type not in ("Relu", "Clip")):
                found.append(Rounding(tensor, integers, encoding))
            else:
                clips = (
                    was.op_type == "Clip" if was else math.isclose(encoding.high, 6, rel_tol=0.01)
                )
                low = encoding.low if clips or encoding.low == 0 else -math.inf
                found.append(
                    Rounding(tensor, integers, encoding, low, encoding.high if clips else math.inf)
                )
    return found


def without(graph: Graph, dropped: Collection[Rounding]) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(graph.model)
    by_integers = {rounding.integers: rounding for rounding in dropped}
    for node in model.graph.node:
        if rounding := by_integers.get(node.output[0]):
            dtype = graph.tensor(rounding.tensor).dtype
            for side, bound in (("low", rounding.low), ("high", rounding.high)):
                name = f"{rounding.integers}/{side}"
                model.graph.initializer.append(
                    numpy_helper.from_array(np.array(bound, dtype), name)
                )
            _become(node, "Max", [rounding.tensor, f"{rounding.integers}/low"])
        elif node.op_type == DEQUANTIZE and node.input[0] in by_integers:
            _become(node, "Min", [node.input[0], f"{node.input[0]}/high"])
    edit.forget_shapes(model.graph, by_integers)
    return model


def _become(node: onnx.NodeProto, op_type: str, inputs: list[str]) -> None:
    node.CopyFrom(helper.make_node(op_type, inputs, list(node.output), node.name))
