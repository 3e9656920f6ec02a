"""Layer errors: the error after each operator, from a few probed values of its output."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.models.runtime import Array, Feed
from npubench.store.records import ErrorStep
from npubench.worker import tensors
from npubench.worker.accuracy import sample_positions, snr_db

_VALUES_PER_TENSOR = 2048
_MOST_TENSORS = 1000
_INDEX_FILE = "taps.json"

# From a model file to its outputs.
Run = Callable[[Path], list[Array]]


@dataclass(frozen=True)
class ProbedTensor:
    tensor: str
    size: int
    node: str
    op_type: str


def record_reference(graph: Graph, model: Path, feed: Feed) -> None:
    """Store the float model's values of the probed tensors beside it."""
    probed = [
        ProbedTensor(name, tensor.elements, node.name, node.op_type)
        for node in graph.operators
        if "float" in (tensor := graph.tensor(name := node.output[0])).dtype and tensor.elements
    ]
    probed = probed[:: len(probed) // _MOST_TENSORS + 1]
    if len(probed) > 1:
        sizes = [(one.tensor, one.size) for one in probed]
        values = _probe(model, sizes, lambda p: runtime.run_once(runtime.open_literal(p), feed))
        tensors.save(model.parent, "taps", 0, values)
        index = json.dumps([vars(one) for one in probed])
        (model.parent / _INDEX_FILE).write_text(index, encoding="utf-8")


def trace(workload_folder: Path, graph: Graph, model: Path, run: Run) -> tuple[ErrorStep, ...]:
    """The error after each operator of `model`, as `run` computes a probed copy of it."""
    index = workload_folder / _INDEX_FILE
    if not index.exists():
        return ()
    probed = (ProbedTensor(**entry) for entry in json.loads(index.read_bytes()))
    found = [
        (one, _after_rounding(graph, one.tensor), expected)
        for one, expected in zip(probed, tensors.load(workload_folder, "taps"), strict=True)
        # A scheme may fuse a tensor away or turn it into integers, and a constant shows no error.
        if one.tensor in graph.producer
        and not graph.tensor(one.tensor).dtype.startswith(("int", "uint"))
        and expected.min() != expected.max()
    ]
    if not found:
        return ()
    values = _probe(model, [(name, one.size) for one, name, _ in found], run)
    return tuple(
        ErrorStep(name=one.node, op_type=one.op_type, snr_db=snr_db(actual, expected))
        for (one, _, expected), actual in zip(found, values, strict=True)
    )


def _after_rounding(graph: Graph, name: str) -> str:
    """The tensor as its consumers see it: after its Q and DQ, which also stand in for a ReLU."""
    for quantize in (node for node in graph.consumers[name] if node.op_type == QUANTIZE):
        for node in graph.consumers[quantize.output[0]]:
            if node.op_type == DEQUANTIZE:
                return str(node.output[0])
    return name


def _probe(source: Path, sizes: list[tuple[str, int]], run: Run) -> list[Array]:
    """Run a copy of the graph that has an extra output for each tensor, and return those."""
    model = files.read_model(source)
    graph = model.graph
    graph.initializer.append(helper.make_tensor("npubench/flat", onnx.TensorProto.INT64, [1], [-1]))
    for index, (name, size) in enumerate(sizes):
        flat, where, picked, out = (f"npubench/{part}{index}" for part in ("f", "w", "p", "out"))
        positions = sample_positions(size, _VALUES_PER_TENSOR)
        graph.initializer.append(numpy_helper.from_array(positions.astype("int64"), where))
        graph.node.extend(
            [
                helper.make_node("Reshape", [name, "npubench/flat"], [flat], flat),
                helper.make_node("Gather", [flat, where], [picked], picked),
                helper.make_node("Cast", [picked], [out], out, to=onnx.TensorProto.FLOAT),
            ]
        )
        graph.output.append(
            helper.make_tensor_value_info(out, onnx.TensorProto.FLOAT, [len(positions)])
        )
    with files.written_beside(model, source) as path:
        return run(path)[-len(sizes) :]
