"""Find the range of each activation, as ONNX Runtime's calibrators would.

Theirs load and copy all the weights, and search the whole graph for each tensor that they watch.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
from onnxruntime.quantization import CalibrationMethod
from onnxruntime.quantization.calibrate import (
    HistogramCollector,
    TensorsData,
    load_tensors_data,
    save_tensors_data,
)

from npubench.models.graph import files, shapes
from npubench.models.graph.builder import Builder
from npubench.models.graph.view import DEQUANTIZE
from npubench.models.runtime import Array, Feed

# With the usual 128 bins, the entropy method has only the whole range to choose from.
_HISTOGRAM = {"num_bins": 2048, "num_quantized_bins": 128, "percentile": 99.999, "scenario": "same"}

# The least and the greatest value of each tensor, by name.
_Ranges = dict[str, tuple[Array, Array]]


def calibrate(path: Path, method: str, feeds: Iterator[Feed], scratch: Path) -> Path:
    """Returns a file of ranges, as the quantizer reads it."""
    model = files.read_model(path)
    if method == "minmax":
        return _saved(_extremes(model, path, feeds), scratch / "calibrated.json")
    return _saved(_from_histograms(model, path, feeds, method), scratch / "calibrated.json")


def adjusted(
    file: Path, adjust: Callable[[str, Array, Array], tuple[Array, Array]], scratch: Path
) -> Path:
    """Another file, with what `adjust` makes of each tensor's name and the ends of its range."""
    ranges = load_tensors_data(file).items()
    return _saved({n: adjust(n, *data.range_value) for n, data in ranges}, scratch / "ranges.json")


def _saved(ranges: _Ranges, file: Path) -> Path:
    # Whatever the method, the quantizer needs only the two ends, which its default method has.
    save_tensors_data(TensorsData(CalibrationMethod.MinMax, ranges), file)
    return file


def _activations(model: onnx.ModelProto) -> dict[str, str]:
    """The type of each that is a float, in the graph's order. The quantizer infers no more."""
    tensors = shapes.listed(onnx.shape_inference.infer_shapes(model).graph)
    for constant in model.graph.initializer:
        del tensors[constant.name]
    for node in model.graph.node:
        # Weights that are rounded already.
        if node.op_type == DEQUANTIZE:
            del tensors[node.output[0]]
    names = (name for node in model.graph.node for name in (*node.input, *node.output))
    types = {name: tensors[name].dtype for name in names if name in tensors}
    return {name: dtype for name, dtype in types.items() if dtype in ("float32", "float16")}


def _extremes(model: onnx.ModelProto, path: Path, feeds: Iterator[Feed]) -> _Ranges:
    builder, outputs = Builder(model.graph, "npubench/"), {}
    # The runtime starts from the last node. So each tensor is reduced, and freed, in its turn.
    for name, dtype in reversed(_activations(model).items()):
        ends = (builder.op(kind, name, keepdims=0) for kind in ("ReduceMin", "ReduceMax"))
        outputs[name] = [builder.output(end, (), dtype) for end in ends]
    session, ranges = files.open_edited(model, path), _Ranges()
    for feed in feeds:
        values = session.run([end for ends in outputs.values() for end in ends], dict(feed))
        for name, low, high in zip(outputs, values[::2], values[1::2], strict=False):
            least, greatest = ranges.get(name, (low, high))
            ranges[name] = min(least, low), max(greatest, high)
    return ranges


def _from_histograms(
    model: onnx.ModelProto, path: Path, feeds: Iterator[Feed], method: str
) -> _Ranges:
    types, builder = _activations(model), Builder(model.graph)
    for name in types.keys() - {value.name for value in model.graph.output}:
        builder.output(name, None, types[name])
    session = files.open_edited(model, path)
    collector = HistogramCollector(method, symmetric=method == "percentile", **_HISTOGRAM)
    with contextlib.redirect_stdout(sys.stderr):
        for feed in feeds:
            collector.collect(dict(zip(types, session.run(list(types), dict(feed)), strict=True)))
        return {name: ends[:2] for name, ends in collector.compute_collection_result().items()}
