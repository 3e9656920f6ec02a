"""A user's ONNX file as a workload. The file is only ever read."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.formats import Summary
from npubench.models.graph import edit, files
from npubench.models.graph.view import live_inputs
from npubench.models.workloads import dimensions
from npubench.models.workloads.draft import Answer, Draft
from npubench.specs import WorkloadSpec

# The opsets that ONNX Runtime 1.32 loads. onnx itself writes a newer one by default.
_OLDEST_OPSET, _NEWEST_OPSET = 7, 28
# On x86 without VNNI the runtime's kernels for these saturate, even in an unoptimised graph.
_SATURATING = frozenset(
    (
        *("MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv", "QGemm"),
        *("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QAttention"),
    )
)


def summary(file: Path) -> Summary:
    model = files.read_model(file)
    signature = dimensions.signature(model)
    # A side file outside the model's folder is refused even for inspection.
    files.side_file_names(model, file)
    try:
        side_files = files.side_files(model, file)
        dimensions.require_tensors(model)
    except CellError as problem:
        return Summary(signature, problem=problem)
    return Summary(signature, tuple(side_files))


def draft(spec: WorkloadSpec, file: Path) -> Draft:
    model = files.read_model(file)
    files.inline_small_tensors(model, file)
    inputs = live_inputs(model)
    # A weight that is also an input could be overridden, so the runtime won't fold or pack it.
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    if model.functions:
        # Inlined, they may pass the nesting limit. The runtime still loads them as they are.
        with best_effort("Inlining the functions"):
            model = onnx.inliner.inline_local_functions(model)
    dimensions.fix(model, {name: int(size) for name, size in spec.params.items()}, spec.shapes)
    _retype(model, spec.types)
    newest_ir = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", _NEWEST_OPSET)])
    # Before IR version 4 every weight had to be an input.
    model.ir_version = min(max(model.ir_version, 4), newest_ir)
    if edit.opset(model) > _NEWEST_OPSET:
        model = edit.with_opset(model, _NEWEST_OPSET)
    elif 0 < edit.opset(model) < _OLDEST_OPSET:
        model = edit.with_opset(model, 13)
    edit.name_nodes(model)

    def write_weights(folder: Path) -> None:
        files.side_files(model, file)
        files.copy_weights(model, file, folder)

    return Draft(model=model, write_weights=write_weights)


def _retype(model: onnx.ModelProto, types: Mapping[str, str]) -> None:
    """Take an input in another element type, and cast it to the one that the graph expects."""
    for value in (value for value in model.graph.input if value.name in types):
        expected = value.type.tensor_type.elem_type
        given = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(types[value.name]))
        if given != expected:
            cast = f"{value.name}_cast"
            edit.rename(model, {value.name: cast})
            model.graph.node.insert(
                0, onnx.helper.make_node("Cast", [value.name], [cast], cast, to=expected)
            )
            value.type.tensor_type.elem_type = given


def reference(stored: Path) -> tuple[Answer, str]:
    """The right outputs, from code that shares no fused kernel with any device."""
    with runtime.failing_as("unsupported", "ONNX Runtime can't load the model: {cause}."):
        session = runtime.open_literal(stored)
    nodes = [
        node for graph in files.all_graphs(files.read_model(stored).graph) for node in graph.node
    ]
    if _SATURATING.isdisjoint(node.op_type for node in nodes):
        return lambda feed: runtime.run_once(session, feed), "ONNX Runtime, graph unoptimised"
    # Imported here: it is slow to load, and only quantized models need it.
    from onnx.reference import ReferenceEvaluator

    try:
        evaluator = ReferenceEvaluator(onnx.load(stored))
    except (NotImplementedError, RuntimeError):
        # Microsoft's own operators have no reference implementation. This setting moves signed
        # weights to kernels that don't saturate, but only in an optimised graph.
        options = runtime.session_options({"session.x64quantprecision": "1"})
        safe = runtime.open_session(stored, options, providers=[runtime.CPU_PROVIDER])
        return lambda feed: runtime.run_once(safe, feed), "ONNX Runtime's CPU, so not independent"
    return (
        lambda feed: [np.asarray(output) for output in evaluator.run(None, dict(feed))],
        "onnx's reference evaluator",
    )
