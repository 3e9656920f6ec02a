"""A TFLite file's main graph as an ONNX one: its operators' own names, shapes, and no weights.

Nothing can run an outline, but all that counts, draws or feeds a graph can read it.
"""

import math
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from npubench.errors import CellError
from npubench.models.graph.memory import known_sum
from npubench.models.graph.view import Graph
from npubench.models.tflite import files

_DOMAIN = "tflite"
_ONNX_TYPES = {"FLOAT32": "FLOAT", "FLOAT64": "DOUBLE"}
# Each product's activations and weights, by their positions among its inputs.
PRODUCTS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"), (0, 1)),
    "CONV_3D": (0, 1),
    "TRANSPOSE_CONV": (2, 1),
}
_UNCOUNTED = ("LSTM", "RNN", "SVDF", "CONV_3D", "WHILE", "IF", "STABLEHLO", "ethos-u", "edgetpu")


def read_outline(path: Path) -> onnx.ModelProto:
    files.require_identifier(path)
    files.require_litert()
    from ai_edge_litert import schema_py_generated as schema

    try:
        return _outline(schema, schema.ModelT.InitFromPackedBuf(path.read_bytes()))
    # A flatbuffer is followed by its offsets, so damage shows as any error at all.
    except Exception as error:
        message = f"{path.name} is truncated or corrupt. Copy or download it again."
        raise CellError("failed", message) from error


def node_macs(graph: Graph, node: onnx.NodeProto) -> int | None:
    """Multiply-adds in convolutions and matrix products. None where a count would be a guess."""
    if node.op_type.startswith(_UNCOUNTED) or node.op_type.endswith(_UNCOUNTED):
        return None
    if node.op_type not in PRODUCTS:
        return 0
    x, kernel = (graph.tensor(node.input[i]).shape or () for i in PRODUCTS[node.op_type])
    y = graph.tensor(node.output[0]).shape or ()
    if not (x and kernel and y):
        return None
    if node.op_type == "BATCH_MATMUL":
        return math.prod(y) * math.prod(kernel[-2:]) // y[-1]
    positions = x if node.op_type == "TRANSPOSE_CONV" else y
    return math.prod(positions[:-1]) * math.prod(kernel)


def total_macs(graph: Graph) -> int | None:
    return known_sum(node_macs(graph, node) for node in graph.operators)


def _outline(schema: Any, model: Any) -> onnx.ModelProto:
    main = model.subgraphs[0]
    types, builtins = _names(schema.TensorType), _names(schema.BuiltinOperator)
    graph = onnx.GraphProto(name="main")
    operators = main.operators or []
    live = {*_listed(main.inputs), *(i for op in operators for i in _listed(op.outputs))}
    used = {i for op in operators for i in _listed(op.inputs)}
    values: dict[str, onnx.ValueInfoProto] = {}
    for index, tensor in enumerate(main.tensors):
        name = (tensor.name or b"").decode(errors="replace")
        name = f"{name}#{index}" if not name or name in values else name
        kind = getattr(onnx.TensorProto, _ONNX_TYPES.get(t := types[tensor.type], t), 0)
        values[name] = helper.make_tensor_value_info(name, kind, _listed(tensor.shape))
        if index in live:
            graph.value_info.append(values[name])
        elif index in used:
            graph.initializer.add(name=name, data_type=kind, dims=_listed(tensor.shape))
    # An input that is left out has the index -1.
    names = [*values, ""]
    graph.input.extend(values[names[i]] for i in _listed(main.inputs))
    graph.output.extend(values[names[i]] for i in _listed(main.outputs))
    for operator in operators:
        code = model.operatorCodes[operator.opcodeIndex]
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        op_type = (code.customCode or b"").decode() or builtins.get(number, f"BUILTIN_{number}")
        reads, writes = (
            [names[i] for i in _listed(s)] for s in (operator.inputs, operator.outputs)
        )
        name = next(iter(writes), op_type)
        graph.node.append(helper.make_node(op_type, reads, writes, name, domain=_DOMAIN))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(_DOMAIN, model.version)])


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


def _listed(vector: Any) -> list[int]:
    return [] if vector is None else [int(number) for number in vector]
