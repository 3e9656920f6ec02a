"""A Q/DQ model with the rounding of some activations taken out."""

import copy
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from npubench.models.graph import qdq, tidy
from npubench.models.graph.builder import Builder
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
        integers = f"{name}/integers"
        tidy.rename(model, {name: integers})
        step = np.float32(port.scale), np.array(port.zero_point, port.dtype)
        if name in inputs:
            Builder(body, "npubench/", at=0).op(QUANTIZE, name, *step, outputs=[integers])
        else:
            Builder(body, "npubench/").op(DEQUANTIZE, integers, *step, outputs=[name])
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT


def roundings(graph: Graph, original: Graph) -> list[Rounding]:
    """`original` is the float model, whose tensors may have other names."""
    listed = []
    for node in graph.nodes:
        if node.op_type != QUANTIZE or node.input[0] in graph.constants:
            continue
        tensor, integers = node.input[0], node.output[0]
        users, dtype = graph.consumers[integers], graph.tensor(integers).dtype
        parameters = qdq.encoding(graph, node)
        if not (parameters and "int" in dtype and {user.op_type for user in users} == {DEQUANTIZE}):
            continue
        encoding, was = Encoding(dtype, *parameters), original.producer.get(tensor)
        if tensor in graph.inputs or (was and was.op_type not in ("Relu", "Clip")):
            listed.append(Rounding(tensor, integers, encoding))
            continue
        clips = was.op_type == "Clip" if was else math.isclose(encoding.high, 6, rel_tol=0.01)
        low = encoding.low if clips or encoding.low == 0 else -math.inf
        high = encoding.high if clips else math.inf
        listed.append(Rounding(tensor, integers, encoding, low, high))
    return listed


def without(graph: Graph, dropped: Collection[Rounding]) -> onnx.ModelProto:
    """Each QuantizeLinear becomes a Max, and each of its DequantizeLinear nodes a Min."""
    model = copy.deepcopy(graph.model)
    builder = Builder(model.graph)
    by_integers = {rounding.integers: rounding for rounding in dropped}
    for node in model.graph.node:
        if rounding := by_integers.get(node.output[0]):
            node.op_type, bound = "Max", rounding.low
        elif node.op_type == DEQUANTIZE and (rounding := by_integers.get(node.input[0])):
            node.op_type, bound = "Min", rounding.high
        else:
            continue
        limit = np.array(bound, graph.tensor(rounding.tensor).dtype)
        node.input[1:] = [builder.constant(f"{node.output[0]}/bound", limit)]
        node.domain = ""
        del node.attribute[:]
    tidy.forget_shapes(model.graph, by_integers)
    return model
