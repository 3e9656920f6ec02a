"""Bring a model to an opset in which ONNX Runtime can load it.

onnx is ahead of the runtime: it writes a newer opset by default, and the runtime lacks some
operators even in opsets that it accepts. onnx's converter lowers an operator only where it keeps
its meaning. One that is too new for that is first spelled out, as the standard defines it.
"""

import contextlib
import copy
import math
from collections.abc import Container

import numpy as np
import onnx
import onnx.inliner
import onnxruntime as ort

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import files, opsets, tidy
from npubench.models.graph.opsets import Add
from npubench.models.graph.simplify import OPSET
from npubench.models.graph.view import Graph, opset

# The opsets that ONNX Runtime 1.32 accepts.
_OLDEST, NEWEST = 7, 28
_FATAL_ONLY = 4
# Near 0, adding or subtracting 1 would round the result away. There these series give it.
_SERIES = {
    "Log1p": [(-1) ** power / (power + 1) for power in range(6)],
    "Expm1": [1 / math.factorial(power + 1) for power in range(6)],
}
_SERIES_BELOW = 1 / 16


def in_known_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    """Raises CellError if the runtime refuses the opset, and some operator can't leave it."""
    if 0 < opset(model) < _OLDEST:
        with best_effort("The conversion to opset 13"):
            return opsets.converted(model, 13)
    while opset(model) > NEWEST:
        model = _one_lower(model)
    if opset(model) <= OPSET or _loads(model):
        return model
    lower = model
    # If no opset helps, the runtime's own message later names the operator.
    with contextlib.suppress(CellError):
        while opset(lower) > OPSET:
            if _loads(lower := _one_lower(lower)):
                return lower
    return model


def _one_lower(model: onnx.ModelProto) -> onnx.ModelProto:
    version, model = opset(model), copy.deepcopy(model)
    new = [op_type for op_type in _changed(model) if not onnx.defs.has(op_type, version - 1)]
    for op_types in (new, _changed(model)):
        try:
            if op_types:
                model = _spelled_out(model, op_types)
            for op_type in sorted(_SERIES.keys() & _changed(model)):
                opsets.repair(model, op_type, _with_series)
            return opsets.converted(model, version - 1)
        except Exception as error:  # onnx's C++ raises several kinds.
            said = runtime.plain_message(str(error).rpartition("failed: ")[2])
    named = [op_type for op_type in _changed(model) if op_type in said] or _changed(model)
    raise CellError(
        "unsupported",
        f"ONNX Runtime loads no opset above {NEWEST}, and {' or '.join(named) or 'the model'} "
        f"can't be converted from opset {version}: {said}. Export the model in an older opset.",
    )


def _spelled_out(model: onnx.ModelProto, op_types: list[str]) -> onnx.ModelProto:
    """Those of these operators that the standard defines as functions."""
    # A definition may depend on its operands' types, and the inliner doesn't look at weights.
    for graph in files.all_graphs(model.graph):
        listed = {value.name for value in graph.value_info}
        graph.value_info.extend(
            _declared(t.name, t) for t in graph.initializer if t.name not in listed
        )
    functions = [("", op_type) for op_type in op_types]
    return onnx.inliner.inline_selected_functions(model, functions, inline_schema_functions=True)


def _declared(name: str, tensor: onnx.TensorProto) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)


def _changed(model: onnx.ModelProto) -> list[str]:
    """Its operators that the model's opset introduced or changed."""
    version = opset(model)
    op_types = {node.op_type for node in files.all_nodes(model.graph) if not node.domain}
    known = (op_type for op_type in sorted(op_types) if onnx.defs.has(op_type, version))
    return [name for name in known if onnx.defs.get_schema(name, version).since_version == version]


def _with_series(node: onnx.NodeProto, _: Graph, add: Add) -> None:
    """The standard defines these two in words only."""
    x = node.input[0]

    def number(value: float) -> str:
        return add("CastLike", opsets.constant(add, np.float64(value)), x)

    *others, last = _SERIES[node.op_type]
    series = add("Mul", x, number(last))
    for factor in reversed(others):
        series = add("Mul", x, add("Add", series, number(factor)))
    if node.op_type == "Log1p":
        plain = add("Log", add("Add", x, number(1)))
    else:
        plain = add("Sub", add("Exp", x), number(1))
    is_small = add("Less", add("Abs", x), number(_SERIES_BELOW))
    node.op_type, node.input[:] = "Where", [is_small, series, plain]


def _loads(model: onnx.ModelProto) -> bool:
    """Large weights become inputs, so that no file is read."""
    light = copy.deepcopy(model)
    for graph in list(files.all_graphs(light.graph)):
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        tensors |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
        large = {name: tensor for name, tensor in tensors.items() if tensor.external_data}
        light.graph.input.extend(_declared(name, tensor) for name, tensor in large.items())
        _drop(graph, large)
    options = runtime.literal_options()
    options.log_severity_level = _FATAL_ONLY
    try:
        ort.InferenceSession(
            light.SerializeToString(), options, [runtime.CPU_PROVIDER], enable_fallback=0
        )
    except Exception:
        return False
    return True


def _drop(graph: onnx.GraphProto, names: Container[str]) -> None:
    tidy.keep(graph.initializer, lambda tensor: tensor.name not in names)
    tidy.keep(graph.node, lambda node: node.op_type != "Constant" or node.output[0] not in names)
