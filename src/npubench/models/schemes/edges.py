"""Changes to a quantized model that the quantizer has no setting for."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from npubench.models.formats import Encodings
from npubench.models.graph import edit, files
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph


def narrow_live_operands(path: Path) -> None:
    """Spread each live signed operand over -64 to 63, which the quantizer does only for weights."""
    model = _read_to_overwrite(path)
    graph = Graph(model)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    sources = (graph.producer.get(n.input[1]) for n in graph.operators if n.op_type == "MatMul")
    live = (
        n for n in sources if n and n.op_type == DEQUANTIZE and n.input[0] not in graph.constants
    )
    for scale, zero_point in {(node.input[1], node.input[2]) for node in live}:
        step, zero = (numpy_helper.to_array(constants[name]) for name in (scale, zero_point))
        if zero.dtype == np.int8:
            narrow = np.rint((zero.astype(int) + 128) * 127 / 255 - 64).astype(np.int8)
            wider = (step * 255 / 127).astype(step.dtype)
            constants[scale].CopyFrom(numpy_helper.from_array(np.asarray(wider), scale))
            constants[zero_point].CopyFrom(numpy_helper.from_array(np.asarray(narrow), zero_point))
    files.write_model(model, path)


def strip_float_io(path: Path) -> Encodings:
    """Remove the conversions at the inputs and outputs, so that the caller passes integers."""
    model = _read_to_overwrite(path)
    graph = Graph(model)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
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
    encodings, names = {}, {}
    for value, node, integers in edges:
        if integers in names:
            continue
        scale, zero_point = (constants[name] for name in node.input[1:])
        encodings[value.name] = (
            numpy_helper.to_array(scale).item(),
            numpy_helper.to_array(zero_point).item(),
        )
        value.type.tensor_type.elem_type = zero_point.data_type
        names[integers] = value.name
        if node.op_type == DEQUANTIZE and graph.consumers[value.name]:
            names[value.name] = f"{value.name}_float"
        else:
            model.graph.node.remove(node)
    edit.rename(model, names)
    files.write_model(model, path)
    return encodings


def _read_to_overwrite(path: Path) -> onnx.ModelProto:
    """`files.read_model` would leave large tensors, such as scales per channel, in this file."""
    return onnx.load(path, load_external_data=False)
