"""A user's ONNX file as a workload. The file is only ever read."""

import copy
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnx.inliner
import onnxruntime as ort

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.formats import Encodings, Summary
from npubench.models.graph import (
    branches,
    evaluated_shapes,
    files,
    loadable,
    precompiled,
    qdq,
    tidy,
)
from npubench.models.graph.builder import Builder
from npubench.models.graph.opsets import converted
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph, live_inputs, opset
from npubench.models.workloads import bounds, cut, dimensions
from npubench.models.workloads.draft import Answer, Draft
from npubench.specs import WorkloadSpec

# On x86 without VNNI the runtime's kernels for these saturate, even in an unoptimised graph.
_SATURATING = frozenset(
    (
        *("MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv", "QGemm"),
        *("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QAttention"),
    )
)


def summary(spec: WorkloadSpec, file: Path) -> Summary:
    model = _read(file)
    signature = dimensions.signature(model)
    # A side file outside the model's folder is refused even for inspection.
    files.side_file_names(model, file)
    kept = copy.deepcopy(model)
    if spec.outputs or spec.pins:
        cut.apply(kept, spec.outputs, spec.pins)
    # A branch that the sizes will choose may hold the tensor.
    if all(node.op_type != "If" for node in kept.graph.node):
        cut.require_inner(kept, [*spec.bounds, *spec.after])
    used = dimensions.signature(kept)
    unused = tuple(name for name in signature if name not in used)
    try:
        side_files = files.side_files(model, file)
        dimensions.require_tensors(kept)
    except CellError as problem:
        return Summary(signature, unused, problem=problem)
    op_types = {node.op_type for node in files.all_nodes(kept.graph)}
    return Summary(signature, unused, tuple(side_files), op_types=tuple(sorted(op_types)))


def _read(file: Path) -> onnx.ModelProto:
    model = files.read_model(file)
    files.inline_small_tensors(model, file)
    # A weight that is also an input could be overridden, so the runtime won't fold or pack it.
    inputs = {value.name for value in live_inputs(model)}
    tidy.keep(model.graph.input, lambda value: value.name in inputs)
    return model


def draft(spec: WorkloadSpec, file: Path, scratch: TemporaryDirectory[str] | None = None) -> Draft:
    """`scratch` is the folder of a temporary file. It is kept until the weights are written."""
    model = _read(file)
    open_axes = dimensions.open_axes(dimensions.signature(model), spec.shapes)
    if model.functions:
        # Inlined, they may pass the nesting limit. The runtime still loads them as they are.
        with best_effort("Inlining the functions"):
            model = onnx.inliner.inline_local_functions(model)
    dimensions.fix(model, {name: int(size) for name, size in spec.params.items()}, spec.shapes)
    _retype(model, spec.types)
    newest_ir = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", loadable.NEWEST)])
    # Before IR version 4 every weight had to be an input.
    model.ir_version = min(max(model.ir_version, 4), newest_ir)
    cut.apply(model, spec.outputs, spec.pins)
    model = loadable.in_known_opset(model)
    if spec.bounds:
        cut.require_inner(model, spec.bounds)
        if opset(model) < bounds.OPSET:
            with best_effort(f"The conversion to opset {bounds.OPSET}"):
                model = converted(model, bounds.OPSET)
        bounds.apply(model, spec.bounds)
        branches.fold_conditions(model)
    if spec.bounds or spec.after:
        cut.require_inner(model, spec.after)
        evaluated_shapes.record(graph := evaluated_shapes.view(model))
        if spec.after:
            cut.keep_after(graph, spec.after)
        tidy.drop_unused(model)
    tidy.name_nodes(model)

    def write_weights(folder: Path) -> None:
        files.side_files(model, file)
        files.copy_weights(model, file, folder)
        if scratch:
            scratch.cleanup()

    return Draft(model=model, write_weights=write_weights, open_axes=open_axes)


def _retype(model: onnx.ModelProto, types: Mapping[str, str]) -> None:
    """Take an input in another element type, and cast it to the one that the graph expects."""
    for value in (value for value in model.graph.input if value.name in types):
        expected = value.type.tensor_type.elem_type
        given = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(types[value.name]))
        if given != expected:
            name, cast = value.name, f"{value.name}_cast"
            tidy.rename(model, {name: cast})
            Builder(model.graph, at=0).op("Cast", name, name=cast, outputs=[cast], to=expected)
            value.type.tensor_type.elem_type = given


def encodings(stored: Path) -> Encodings:
    graph = Graph(files.read_model(stored))
    at_edges = {name: graph.consumers[name][:1] for name in graph.inputs}
    at_edges |= {name: [graph.producer[name]] for name in graph.outputs if name in graph.producer}
    return {
        name: encoding
        for name, nodes in at_edges.items()
        for node in nodes
        if node.op_type == (DEQUANTIZE if name in graph.inputs else QUANTIZE)
        and (encoding := qdq.encoding(graph, node))
    }


def reference(stored: Path) -> tuple[Answer | None, str]:
    """The right outputs, from code that shares no fused kernel with any device."""
    model = files.read_model(stored)
    if precompiled.contexts(model):
        return None, "the model is precompiled, so only its own device can run it"
    with runtime.failing_as("unsupported", "ONNX Runtime can't load the model: {cause}."):
        session = runtime.open_literal(stored)
    if not _may_saturate(model):
        return lambda feed: runtime.run_once(session, feed), "ONNX Runtime, graph unoptimised"
    # Imported here: it is slow to load, and only quantized models need it.
    from onnx.reference import ReferenceEvaluator

    try:
        evaluator = ReferenceEvaluator(onnx.load(stored))
    except (NotImplementedError, RuntimeError):
        # Microsoft's own operators have no reference implementation.
        safe = open_unsaturated(stored)
        return lambda feed: runtime.run_once(safe, feed), "ONNX Runtime's CPU, so not independent"
    return (
        lambda feed: [np.asarray(output) for output in evaluator.run(None, dict(feed))],
        "onnx's reference evaluator",
    )


def open_unsaturated(stored: Path) -> ort.InferenceSession:
    """It runs the graph as written, unless that may saturate."""
    if _may_saturate(files.read_model(stored)):
        # This moves signed weights to kernels that don't saturate, but only in an optimised graph.
        options = runtime.session_options({"session.x64quantprecision": "1"})
        # There are no such kernels for signed activations.
        with best_effort("Loading the model with unsigned weights"):
            return runtime.open_session(stored, options, providers=[runtime.CPU_PROVIDER])
    return runtime.open_literal(stored)


def _may_saturate(model: onnx.ModelProto) -> bool:
    return any(node.op_type in _SATURATING for node in files.all_nodes(model.graph))
