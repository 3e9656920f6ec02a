"""Quantizing does the same work for each layer, and writes what ONNX Runtime alone would."""

import itertools
import sys

import numpy as np
import onnx
import pytest
from helpers import normal, parse
from onnxruntime.quantization import CalibrationMethod, calibrate, qdq_quantizer, quant_utils
from small_models import in_scheme

from npubench.models.graph.tidy import name_nodes
from npubench.models.schemes import calibration, indexing

# Each operator meets another of the quantizer's searches. All the layers share one bias.
LAYER = """
    p# = Pad(x#, pads, zero) c# = Conv(p#, kernel#, bias) r# = Relu(c#) f# = Flatten(r#)
    g# = Gemm<transB = 1>(f#, dense#) m# = MatMul(g#, matrix#) s# = Softmax(m#)
    n# = LayerNormalization(s#, gain#) x@ = Reshape(n#, shape)"""


def chain(layers):
    weights = {"pads": [0, 0, 1, 0, 0, 1], "shape": [1, 4, 8], "zero": np.float32(0)}
    shapes = {"kernel": (4, 4, 3), "dense": (32, 32), "matrix": (32, 32), "gain": (32,)}
    for index, (name, shape) in itertools.product(range(layers), shapes.items()):
        weights[f"{name}{index}"] = normal(*shape, seed=index) / 4
    body = "".join(LAYER.replace("#", str(i)).replace("@", str(i + 1)) for i in range(layers))
    graph = f"g (float[1, 4, 8] x0) => (float[1, 4, 8] x{layers}) {{ {body} }}"
    name_nodes(model := parse(graph, bias=normal(4), **weights))
    return model


def tangle():
    """Shared constants, branches that rejoin, outputs that are read again, a body, and an LSTM."""
    graph = """g (float[1, 4, 8] x0) => (float[1, 4, 8] r, float[4, 8] g, float[] h, float[] y) {
        c = Conv(x0, kernel, bias) r = Relu(c) left = Conv(r, kernel, bias) right = Mul(r, r)
        sum = Add(left, right) a = Relu(sum) k = Clip(a, zero, six) flat = Reshape(k, rows)
        g = Gemm<transB = 1>(flat, matrix, offset) m = MatMul(g, matrix) n = MatMul(m, matrix)
        o = Mul(n, offset) steps = Unsqueeze(o, axis) each, h = LSTM<hidden_size = 2>(steps, w, u)
        top = ReduceMax<keepdims = 0>(x0) positive = Greater(top, zero)
        y = If(positive) <
            then_branch = yes () => (float[4, 8] p) { p = MatMul(o, matrix) },
            else_branch = no () => (float[4, 8] q) { q = Neg(m) }> }"""
    shapes = {"kernel": (4, 4, 1), "bias": (4,), "matrix": (8, 8), "offset": (8,)}
    shapes |= {"w": (1, 8, 8), "u": (1, 8, 2)}
    weights = {name: normal(*shape, seed=len(name)) / 2 for name, shape in shapes.items()}
    model = parse(graph, rows=[4, 8], axis=[1], zero=np.float32(0), six=np.float32(6), **weights)
    name_nodes(model)
    return model


MODELS = pytest.mark.parametrize("model", [lambda: chain(3), tangle], ids=["chain", "tangle"])


def lines_run(layers, scheme, folder):
    """In the quantizers and in npubench. A search counts a line for each item that it visits."""
    model, counter, before = chain(layers), itertools.count(), sys.gettrace()

    def count(*_):
        next(counter)
        return count

    def enter(frame, *_):
        watched = frame.f_globals.get("__name__", "").startswith(("onnxruntime.", "npubench."))
        return count if watched else None

    sys.settrace(enter)
    try:
        in_scheme(model, scheme, folder)
    finally:
        sys.settrace(before)
    return next(counter)


@pytest.mark.parametrize("scheme", ["u8_io", "a16w8", "dynamic", "w4", "fp16"])
def test_later_layers_take_no_more_work_than_earlier_ones(scheme, tmp_path):
    in_scheme(chain(1), scheme, tmp_path)
    few, more, most = (lines_run(layers, scheme, tmp_path) for layers in (2, 8, 14))
    assert 0 < most - more < 1.01 * (more - few)


@MODELS
@pytest.mark.parametrize("scheme", ["u8", "a16w8_per_channel", "dynamic", "w4"])
def test_the_index_changes_no_byte_of_the_model(model, scheme, tmp_path, monkeypatch):
    fast, *_ = in_scheme(model(), scheme, tmp_path)
    monkeypatch.setattr(indexing, "_SWAPS", {})
    plain, *_ = in_scheme(model(), scheme, tmp_path)
    assert onnx.load(fast) == onnx.load(plain)


def test_a_failure_leaves_the_library_as_it_was():
    with pytest.raises(ZeroDivisionError), indexing.indexed():
        _ = 1 / 0
    assert qdq_quantizer.find_by_name is quant_utils.find_by_name
    assert quant_utils.find_by_name.__module__ == quant_utils.__name__


@MODELS
@pytest.mark.parametrize("method", [CalibrationMethod.MinMax, CalibrationMethod.Percentile])
def test_the_ranges_are_those_of_the_runtimes_own_calibrator(model, method, tmp_path):
    onnx.save(model(), path := tmp_path / "model.onnx")
    feeds = [{"x0": normal(1, 4, 8, seed=size) * size} for size in (2, 5, 1)]
    augmented = tmp_path / "augmented.onnx"
    theirs = calibrate.create_calibrator(path, None, str(augmented), method)
    for feed in feeds:
        theirs.collect_data(type("Reader", (), {"get_next": [None, feed].pop}))
    own = calibration.calibrate(path, method.name.lower(), iter(feeds), tmp_path)

    def ends(ranges):
        return {name: np.ravel(tensor.range_value).tolist() for name, tensor in ranges.items()}

    assert ends(calibrate.load_tensors_data(own)) == ends(theirs.compute_data())
