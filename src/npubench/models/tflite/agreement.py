"""Check a written file against its ONNX model, one operator at a time.

At the outputs alone, rounding that has spread through fifty layers would hide a fault. So LiteRT
runs the file and keeps every tensor, and ONNX Runtime computes each operator from LiteRT's inputs
to it. What is left is that one operator's difference.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from npubench.models import runtime
from npubench.models.graph import files, tidy
from npubench.models.graph.builder import Builder
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.models.runtime import Array, Feed
from npubench.models.tflite.encoding import FLOAT
from npubench.models.tflite.interpreter import Interpreter
from npubench.models.tflite.writer import Written

# An operator may differ by its rounding, and by what rescaled weights and lookup tables add.
_ALLOWED_STEPS, _ALLOWED_SHARE = 0.75, 0.02
# The 16-bit softmax of TFLite and of an Ethos-U gives no term a smaller weight than this.
_LEAST_EXPONENTIAL = math.exp(-10)
_EXPECTED = "npubench/expected/"


@dataclass(frozen=True)
class Fault:
    """A tensor that is further off than rounding explains, and the operator that makes it."""

    tensor: str
    node: onnx.NodeProto | None
    message: str


def faults(graph: Graph, model: Path, written: Written) -> Iterator[Fault]:
    feed = _draw(graph, written)
    with runtime.failing_as("unsupported", "LiteRT can't run the model as TFLite: {cause}."):
        lite = Interpreter(written.content, "builtin", keep_tensors=True)
        outputs = lite.answer(feed.values(), (graph.tensor(name).dtype for name in graph.outputs))
    cuts = {}
    for node in graph.nodes:
        if node.op_type == DEQUANTIZE and (value := written.values.get(node.output[0])):
            real = value.encoding.decode(lite.native.get_tensor(value.index))
            real = real.transpose(np.argsort(value.order))
            cuts[node.output[0]] = np.asarray(real, graph.tensor(node.output[0]).dtype, order="C")
    del lite
    expected = _run_cut(model, {**feed, **cuts}, list(cuts))
    for name, actual in cuts.items():
        yield from _judge(graph, written, name, actual, expected[_EXPECTED + name])
    for name, actual in zip(graph.outputs, outputs, strict=True):
        right = cuts.get(name, expected.get(name, actual))
        yield from _judge(graph, written, name, actual, right)


def _draw(graph: Graph, written: Written) -> Feed:
    """Inputs that use the range that the model was calibrated for, and seldom leave it."""
    rng, feed = np.random.default_rng(0), {}
    for name in graph.inputs:
        tensor, encoding = graph.tensor(name), written.encodings[name]
        values = np.asarray(rng.standard_normal(tensor.shape or (), np.float32))
        if not encoding.is_float:
            low, high = encoding.low, encoding.high
            values = np.clip((low + high) / 2 + values * (high - low) / 8, low, high)
        stored = values if "float" in tensor.dtype else encoding.encode(values)
        feed[name] = np.asarray(stored, tensor.dtype)
    return feed


def _run_cut(source: Path, feed: Feed, cuts: list[str]) -> dict[str, Array]:
    """Run the model with each of `cuts` as an input, and what it would have been as an output."""
    model = files.read_model(source)
    body, names = model.graph, set(cuts)
    for node in (node for node in body.node if node.output[0] in names):
        node.output[0] = _EXPECTED + node.output[0]
    tidy.keep(body.output, lambda value: value.name not in names)
    del body.value_info[:]
    builder = Builder(body)
    for name in cuts:
        builder.input(name, feed[name].shape, feed[name].dtype.name)
        builder.output(_EXPECTED + name, None, feed[name].dtype.name)
    outputs = runtime.run_once(files.open_edited(model, source), feed)
    return {value.name: output for value, output in zip(body.output, outputs, strict=True)}


def _judge(
    graph: Graph, written: Written, name: str, actual: Array, expected: Array
) -> Iterator[Fault]:
    value, encoding = written.values[name], written.encodings.get(name, FLOAT)
    if expected.dtype.kind != "f":
        actual, expected = encoding.decode(actual), encoding.decode(expected)
    actual, expected = (side.astype(np.float32, copy=False) for side in (actual, expected))
    step = max(encoding.scale, value.encoding.scale, value.coarse_step)
    node = graph.producer.get(name)
    while node and node.op_type in (QUANTIZE, DEQUANTIZE):
        node = graph.producer.get(node.input[0])
    share = _ALLOWED_SHARE
    if node and node.op_type == "Softmax" and value.encoding.dtype == "int16":
        share += value.stored_shape[-1] * _LEAST_EXPONENTIAL
    # Root mean squares, in real numbers.
    size = float(expected.std()) or float(np.abs(expected).max())
    error = float(np.sqrt(np.mean(np.square(actual - expected))))
    if not error <= (allowed := _ALLOWED_STEPS * step + share * size):
        where = f"{node.op_type} '{node.name}'" if node else "an input"
        message = (
            f"The TFLite file disagrees with the ONNX model at {where}: '{name}' is off by "
            f"{error:.3g}, and rounding explains {allowed:.3g}."
        )
        yield Fault(name, node, message)
