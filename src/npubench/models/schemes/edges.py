"""Changes to a quantized model that the quantizer has no setting for."""

import numpy as np
import onnx
from onnx import numpy_helper

from npubench.models.graph import tidy
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph


def narrow_live_operands(model: onnx.ModelProto) -> None:
    """Spread each live signed operand over -64 to 63, which the quantizer does only for weights."""
    graph = Graph(model)
    sources = (graph.producer.get(n.input[1]) for n in graph.operators if n.op_type == "MatMul")
    live = (
        n for n in sources if n and n.op_type == DEQUANTIZE and n.input[0] not in graph.constants
    )
    for scale, zero_point in {(node.input[1], node.input[2]) for node in live}:
        step, zero = (numpy_helper.to_array(graph.stored[name]) for name in (scale, zero_point))
        if zero.dtype == np.int8:
            narrow = np.rint((zero.astype(int) + 128) * 127 / 255 - 64).astype(np.int8)
            wider = (step * 255 / 127).astype(step.dtype)
            for name, values in ((scale, wider), (zero_point, narrow)):
                graph.stored[name].CopyFrom(numpy_helper.from_array(np.asarray(values), name))


def strip_float_io(model: onnx.ModelProto) -> None:
    """Remove the conversions at the inputs and outputs, so that the caller passes integers."""
    graph = Graph(model)
    edges = [
        (value, node, node.output[0])
        for value in model.graph.input
        for node in graph.consumers[value.name]
        if node.op_type == QUANTIZE and len(graph.consumers[value.name]) == 1
    ]
    edges += [
        (value, node, node.input[0])
        for value in model.graph.output
        if (node := graph.producer.get(value.name)) and node.op_type == DEQUANTIZE
    ]
    names, dropped = {}, set()
    for value, node, integers in edges:
        if integers in names:
            continue
        value.type.tensor_type.elem_type = graph.stored[node.input[2]].data_type
        names[integers] = value.name
        if node.op_type == DEQUANTIZE and graph.consumers[value.name]:
            names[value.name] = f"{value.name}_float"
        else:
            dropped.add(node.output[0])
    tidy.keep(model.graph.node, lambda node: dropped.isdisjoint(node.output))
    tidy.rename(model, names)
