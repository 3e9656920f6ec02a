"""Follow the error through a graph, by reading a few values from the tensor after each operator."""

import contextlib
import json
from collections.abc import Callable, Iterator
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

_VALUES_PER_TAP = 2048
_MOST_TAPS = 1000
_INDEX_FILE = "taps.json"


@dataclass(frozen=True)
class Tap:
    tensor: str
    size: int
    node: str
    op_type: str


def record_reference(graph: Graph, model: Path, feed: Feed) -> None:
    """Store, beside a float model, what its tensors should hold."""
    taps = [
        Tap(name, tensor.elements, node.name, node.op_type)
        for node in graph.operators
        if "float" in (tensor := graph.tensor(name := node.output[0])).dtype and tensor.elements
    ]
    taps = taps[:: len(taps) // _MOST_TAPS + 1]
    if len(taps) > 1:
        with _tapped(model, [(tap.tensor, tap.size) for tap in taps]) as path:
            values = runtime.run_once(runtime.open_literal(path), feed)[-len(taps) :]
        tensors.save(model.parent, "taps", 0, values)
        index = json.dumps([vars(tap) for tap in taps])
        (model.parent / _INDEX_FILE).write_text(index, encoding="utf-8")


def trace(
    workload_folder: Path, graph: Graph, model: Path, run: Callable[[Path], list[Array]]
) -> tuple[ErrorStep, ...]:
    """The error after each operator of `model`, as `run` computes a tapped copy of it."""
    index = workload_folder / _INDEX_FILE
    if not index.exists():
        return ()
    taps = (Tap(**entry) for entry in json.loads(index.read_bytes()))
    found = [
        (tap, _after_rounding(graph, tap.tensor), expected)
        for tap, expected in zip(taps, tensors.load(workload_folder, "taps"), strict=True)
        # A scheme may fuse a tensor away or turn it into integers, and a constant shows no error.
        if tap.tensor in graph.producer
        and not graph.tensor(tap.tensor).dtype.startswith(("int", "uint"))
        and expected.min() != expected.max()
    ]
    if not found:
        return ()
    with _tapped(model, [(name, tap.size) for tap, name, _ in found]) as path:
        values = run(path)[-len(found) :]
    return tuple(
        ErrorStep(name=tap.node, op_type=tap.op_type, snr_db=snr_db(actual, expected))
        for (tap, _, expected), actual in zip(found, values, strict=True)
    )


def _after_rounding(graph: Graph, name: str) -> str:
    """The tensor as its consumers see it: after its Q and DQ, which also stand in for a ReLU."""
    for quantize in (node for node in graph.consumers[name] if node.op_type == QUANTIZE):
        for node in graph.consumers[quantize.output[0]]:
            if node.op_type == DEQUANTIZE:
                return str(node.output[0])
    return name


@contextlib.contextmanager
def _tapped(source: Path, taps: list[tuple[str, int]]) -> Iterator[Path]:
    """A copy of the graph with an extra output for each tap, beside the weights that it shares."""
    model = files.read_model(source)
    graph = model.graph
    graph.initializer.append(helper.make_tensor("npubench/flat", onnx.TensorProto.INT64, [1], [-1]))
    for index, (name, size) in enumerate(taps):
        flat, where, picked, tap = (f"npubench/{part}{index}" for part in ("f", "w", "p", "tap"))
        positions = sample_positions(size, _VALUES_PER_TAP)
        graph.initializer.append(numpy_helper.from_array(positions.astype("int64"), where))
        graph.node.extend(
            [
                helper.make_node("Reshape", [name, "npubench/flat"], [flat], flat),
                helper.make_node("Gather", [flat, where], [picked], picked),
                helper.make_node("Cast", [picked], [tap], tap, to=onnx.TensorProto.FLOAT),
            ]
        )
        graph.output.append(
            helper.make_tensor_value_info(tap, onnx.TensorProto.FLOAT, [len(positions)])
        )
    # Named after the worker's own folder, since other workers may tap the same model.
    path = source.with_name(f"tapped-{Path.cwd().name}.onnx")
    files.write_model(model, path)
    try:
        yield path
    finally:
        path.unlink()
