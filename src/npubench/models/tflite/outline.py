"""A TFLite file's main graph as an ONNX one: its operators' own names, shapes, and no weights.

An outline can't be run, but the code that counts, draws and makes inputs for a graph can read it.
"""

from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from npubench.errors import CellError
from npubench.models.graph.builder import Builder
from npubench.models.graph.view import TFLITE_DOMAIN
from npubench.models.tflite import files

_ONNX_TYPES = {"FLOAT32": "FLOAT", "FLOAT64": "DOUBLE"}


def read_outline(path: Path) -> onnx.ModelProto:
    files.require_identifier(path)
    files.require_litert()
    from ai_edge_litert import schema_py_generated as schema

    try:
        return _outline(schema, schema.ModelT.InitFromPackedBuf(path.read_bytes()))
    # Reading follows the offsets in the file, so damage can raise any kind of exception.
    except Exception as error:
        message = f"{path.name} is truncated or corrupt. Copy or download it again."
        raise CellError("failed", message) from error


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
        Builder(graph).op(op_type, *reads, name=name, outputs=writes, domain=TFLITE_DOMAIN)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid(TFLITE_DOMAIN, model.version)]
    )


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


def _listed(vector: Any) -> list[int]:
    return [] if vector is None else [int(number) for number in vector]
