import numpy as np
import pytest

pytest.importorskip("ai_edge_litert")

from helpers import normal, parse
from small_models import in_scheme, one_input, small_network

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.graph.view import Graph
from npubench.models.tflite.constants import Constants
from npubench.models.tflite.convert import tflite_of
from npubench.models.tflite.flat import Flat
from npubench.models.tflite.interpreter import Interpreter
from npubench.models.tflite.operators import weights
from npubench.models.tflite.operators.catalog import FORMS
from npubench.models.tflite.outline import read_outline
from npubench.models.workloads.catalog import WORKLOADS
from npubench.models.workloads.load import load_draft
from npubench.specs import WorkloadSpec
from npubench.worker.accuracy.snr import snr_db

IMAGE, ROWS = (1, 8, 9, 10), (2, 12, 32)
CONSTANTS = {
    "kernel": normal(6, 8, 3, 3) / 8,
    "bias": normal(6),
    "per_channel": normal(16, 1, 3, 3) / 3,
    "grouped": normal(6, 4, 1, 3) / 3,
    "line": normal(4, 12, 3) / 6,
    "spread": normal(8, 6, 3, 4) / 5,
    "spread_line": normal(12, 4, 3) / 4,
    "dot": normal(8, 6, 1, 1) / 3,
    "pointwise": normal(8, 8, 1, 1) / 3,
    "matrix": normal(32, 6) / 5,
    "dense": normal(6, 720) / 25,
    "stack": normal(2, 32, 5),
    "slopes": 0.3 + normal(8, 1, 1) / 10,
    "gain": 1 + normal(32) / 5,
    "shift": normal(32, seed=1) / 5,
    "half": np.float32(0.5),
    "low": np.float32(-1),
    "zero": np.float32(0),
    "six": np.float32(6),
    "twice": np.float32([1, 1, 2, 2]),
    "pairs": [1, 2, 4, 9, 10],
    "whole": IMAGE,
    "one": [1],
    "last": [-1],
    "first": [0],
    "pads": [0, 0, 1, 0, 0, 0, 2, 1],
}
# After this, a tensor is stored with its channels last.
TURNED = "t = Conv(x, pointwise) "
TRANSPOSED = {
    "whole": "strides = [2, 2]",
    "same": 'strides = [2, 2], auto_pad = "SAME_UPPER"',
    "same, lower": 'strides = [2, 3], auto_pad = "SAME_LOWER"',
    "valid": 'strides = [3, 1], auto_pad = "VALID"',
    "even pads": "strides = [3, 3], pads = [2, 2, 2, 2]",
    "uneven pads": "strides = [2, 1], pads = [0, 2, 1, 0]",
    "output padding": "strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]",
    "bias alone at the end": "strides = [2, 3], output_padding = [1, 2]",
    "output shape": "strides = [2, 2], output_shape = [18, 19]",
    "larger output shape": "strides = [2, 2], output_shape = [20, 23]",
    "output shape, upper": 'strides = [2, 2], output_shape = [18, 19], auto_pad = "SAME_UPPER"',
}
CASES = {
    "conv, same": ("y = Conv<pads = [1, 1, 1, 1]>(x, kernel, bias)", IMAGE),
    "conv, padded": ("y = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, kernel, bias)", IMAGE),
    "conv, dilated": ("c = Conv<dilations = [2, 1]>(x, kernel) y = Relu(c)", IMAGE),
    "conv, auto": ('y = Conv<auto_pad = "SAME_LOWER", strides = [1, 2]>(x, kernel)', IMAGE),
    "conv, depthwise": ("y = Conv<group = 8>(x, per_channel)", IMAGE),
    "conv, grouped": ("y = Conv<group = 2>(x, grouped, bias)", IMAGE),
    "conv, 1-D": ("y = Conv<pads = [1, 1], strides = [2]>(x, line)", ROWS),
    **{
        f"transposed conv, {name}": (f"y = ConvTranspose<{settings}>(x, spread, bias)", IMAGE)
        for name, settings in TRANSPOSED.items()
    },
    "transposed conv, no bias": ("y = ConvTranspose(x, spread)", (2, 8, 4, 5)),
    "transposed conv, gaps": ("y = ConvTranspose<strides = [2, 3]>(x, dot, bias)", IMAGE),
    "transposed conv, relu": (
        "r = Relu(x) c = ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 0]>(r, spread, bias) "
        "y = Relu(c)",
        IMAGE,
    ),
    "transposed conv, 1-D": (
        "y = ConvTranspose<strides = [2], pads = [1, 0], output_padding = [1]>(x, spread_line)",
        ROWS,
    ),
    "dense": ("y = MatMul(x, matrix)", ROWS),
    "gemm": (TURNED + "f = Flatten(t) y = Gemm<transB = 1>(f, dense, bias)", IMAGE),
    "matmul, constant": ("y = MatMul(x, stack)", ROWS),
    "matmul, live": ("t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)", ROWS),
    "max pool": (
        TURNED + "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(t)",
        IMAGE,
    ),
    "max pool, padded": (
        TURNED + "y = MaxPool<kernel_shape = [2, 2], pads = [1, 1, 1, 0]>(t)",
        IMAGE,
    ),
    "average": (TURNED + "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(t)", IMAGE),
    "average of pads": (
        TURNED + "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], "
        "count_include_pad = 1>(t)",
        IMAGE,
    ),
    "global average": ("y = GlobalAveragePool(x)", (1, 32, 3, 3)),
    "global average, batch": ("y = GlobalAveragePool(x)", (3, 16, 3, 3)),
    "fanned out": (
        "a = Flatten<axis = 2>(x) b = Identity(a) c = Flatten<axis = 2>(x) "
        "p = MatMul(b, matrix) q = MatMul(c, matrix) y = Mul(p, q)",
        ROWS,
    ),
    "mean": (TURNED + "y = ReduceMean<keepdims = 0>(t, one)", IMAGE),
    "resize": (TURNED + "y = Resize(t, , twice)", IMAGE),
    "add": (TURNED + "y = Add(x, t)", IMAGE),
    "sub": (TURNED + "y = Sub(slopes, t)", IMAGE),
    "gate": ("m = GlobalAveragePool(x) s = HardSigmoid(m) y = Mul(x, s)", IMAGE),
    "div": ("y = Div(x, gain)", ROWS),
    "relu": (TURNED + "y = Relu(t)", IMAGE),
    "relu6": ("m = Mul(x, six) y = Clip(m, zero, six)", IMAGE),
    "clip": (TURNED + "y = Clip(t, low, half)", IMAGE),
    "leaky": ("y = LeakyRelu<alpha = 0.2>(x)", IMAGE),
    "prelu": (TURNED + "y = PRelu(t, slopes)", IMAGE),
    **{name: (f"y = {name}(x)", IMAGE) for name in ("HardSwish", "Sigmoid", "Tanh", "Gelu")},
    "softmax": ("y = Softmax<axis = 1>(x)", IMAGE),
    "layer norm": ("y = LayerNormalization(x, gain, shift)", ROWS),
    "lrn": ("y = LRN<size = 3, alpha = 0.5>(x)", IMAGE),
    "shuffle": (
        TURNED + "p = Reshape(t, pairs) s = Transpose<perm = [0, 2, 1, 3, 4]>(p) "
        "y = Reshape(s, whole)",
        IMAGE,
    ),
    "squeeze": (TURNED + "s = Squeeze(t, first) i = Identity(s) y = Unsqueeze(i, one)", IMAGE),
    "concat": (TURNED + "c = Concat<axis = 1>(t, x) y = Relu(c)", IMAGE),
    "split": (TURNED + "a, b = Split<axis = 1, num_outputs = 2>(t) y = Sub(a, b)", IMAGE),
    "slice": (TURNED + "y = Slice(t, one, last, last)", IMAGE),
    "pad": (TURNED + "y = Pad(t, pads)", IMAGE),
    "cast": ("c = Cast<to = 1>(x) y = Add(c, x)", IMAGE),
}
# The least signal-to-error ratio against the ONNX model, in dB.
AGREEMENT = {"fp32": 80, "u8": 28, "a16w8": 38}


def case(name):
    body, shape = CASES[name]
    return one_input(body, shape, **{k: v for k, v in CONSTANTS.items() if k in body})


def converted(model, scheme, folder, integer_edges=True):
    """The file's outline, its remarks, and its agreement with ONNX Runtime at the output."""
    path, graph, feed = in_scheme(model, scheme, folder)
    file, remarks = tflite_of(path, graph, integer_edges=integer_edges)
    (expected,) = runtime.run_once(runtime.open_literal(path), feed)
    # The reference kernel for LRN in floats drops the last channel of each window.
    kernels = "builtin" if scheme == "fp32" else "reference"
    (actual,) = Interpreter(file, kernels).answer(feed.values(), ["float32"])
    return Graph(read_outline(file)), remarks, snr_db(actual, expected)


@pytest.mark.parametrize("scheme", AGREEMENT)
@pytest.mark.parametrize("name", CASES)
def test_each_operator_agrees_with_onnx(name, scheme, tmp_path):
    outline, _, agreement = converted(case(name), scheme, tmp_path)
    assert agreement > AGREEMENT[scheme]
    types = {outline.tensor(node.output[0]).dtype for node in outline.nodes}
    assert ("float32" in types) == (scheme == "fp32")


@pytest.mark.parametrize(
    ("name", "scheme", "operators"),
    [
        ("same", "s8", ["TRANSPOSE_CONV"]),
        ("whole", "u8_per_channel", ["TRANSPOSE_CONV"]),
        ("uneven pads", "u8_per_channel", ["TRANSPOSE_CONV", "SLICE"]),
        ("bias alone at the end", "s8", ["PAD", "TRANSPOSE_CONV", "SLICE"]),
    ],
)
def test_a_transposed_conv_takes_no_more_operators_than_it_needs(name, scheme, operators, tmp_path):
    outline, _, agreement = converted(case(f"transposed conv, {name}"), scheme, tmp_path)
    assert [node.op_type for node in outline.nodes] == ["TRANSPOSE", *operators, "TRANSPOSE"]
    assert agreement > 35


def test_the_cases_cover_the_writer_and_the_writer_the_workloads():
    assert {node.op_type for name in CASES for node in case(name).graph.node} == set(FORMS)
    for name in WORKLOADS.keys() - {"operator"}:
        nodes = load_draft(WorkloadSpec(name=name)).model.graph.node
        assert {node.op_type for node in nodes} <= set(FORMS)


def with_option(monkeypatch, **wrong):
    right = Flat.operator

    def operator(self, kind, inputs, output, **options):
        right(self, kind, inputs, output, **{k: wrong.get(k, v) for k, v in options.items()})

    monkeypatch.setattr(Flat, "operator", operator)


def with_weights(monkeypatch, spoil):
    right = weights.stored
    monkeypatch.setattr(weights, "stored", lambda w, *a: right(w, *spoil(*a[:3]), *a[3:]))


@pytest.mark.parametrize(
    ("name", "scheme", "spoil"),
    [
        ("conv, same", "u8", lambda kernel, scale, bias: (kernel.swapaxes(1, 2), scale, bias)),
        ("conv, same", "u8", lambda kernel, scale, bias: (kernel, scale, 0.8 * bias)),
        ("conv, depthwise", "a16w8", lambda kernel, scale, bias: (kernel, 1.03 * scale, bias)),
        ("dense", "s8", lambda kernel, scale, bias: (kernel, 1.1 * scale, bias)),
        ("conv, same", "fp32", lambda kernel, scale, bias: (kernel, scale, bias[::-1])),
        ("conv, dilated", "a16w8", {"fusedActivationFunction": 0}),
        ("leaky", "u8", {"alpha": 0.1}),
        ("softmax", "u8", {"beta": 1.1}),
    ],
)
def test_a_planted_fault_is_caught_and_named(name, scheme, spoil, tmp_path, monkeypatch):
    model = case(name)
    path, graph, _ = in_scheme(model, scheme, tmp_path)
    if callable(spoil):
        with_weights(monkeypatch, spoil)
    else:
        with_option(monkeypatch, **spoil)
    culprit = model.graph.node[0].op_type
    with pytest.raises(CellError, match=f"disagrees with the ONNX model at {culprit} "):
        tflite_of(path, graph, integer_edges=True)
    assert not list(path.parent.glob("*.tflite"))


def test_symmetric_weights_and_all_scales_are_kept_exactly(tmp_path):
    path, graph, _ = in_scheme(small_network(), "s8", tmp_path)
    file, remarks = tflite_of(path, graph, integer_edges=False)
    native = Interpreter(file, "reference").native
    stored = {t.name: t for t in graph.model.graph.initializer}
    constants = Constants(graph, path.parent)
    scales = {float(constants[name].item()) for name in stored if name.endswith("_scale")}
    bytes_wide = [t for t in native.get_tensor_details() if t["dtype"] == np.int8]
    assert {t["quantization"][0] for t in bytes_wide} <= scales
    (kernel,) = (t["index"] for t in bytes_wide if list(t["shape"]) == [16, 3, 3, 8])
    assert np.array_equal(native.get_tensor(kernel), constants["w_quantized"].transpose(0, 2, 3, 1))
    assert remarks == ()


def test_what_changes_for_the_caller_is_said(tmp_path):
    outline, remarks, _ = converted(small_network(), "u8", tmp_path)
    assert [outline.tensor(n).dtype for n in (*outline.inputs, *outline.outputs)] == ["int8"] * 2
    assert "the caller's job" in remarks[0]
    assert "rounded to a new scale" in remarks[1]
    outline, remarks, _ = converted(small_network(), "u8", tmp_path, integer_edges=False)
    assert (outline.nodes[0].op_type, outline.nodes[-1].op_type) == ("QUANTIZE", "DEQUANTIZE")
    assert len(remarks) == 1


def test_a_layer_norm_with_outliers_gets_the_passes_that_it_needs(tmp_path):
    outlier = np.zeros((2, 12, 1), np.float32)
    outlier[0, 0] = 100
    body = "o = Add(x, outlier) y = LayerNormalization(o, gain)"
    loud = one_input(body, ROWS, outlier=outlier, gain=CONSTANTS["gain"])
    for model, passes in ((case("layer norm"), 1), (loud, 3)):
        outline, _, agreement = converted(model, "a16w8", tmp_path)
        assert [node.op_type for node in outline.nodes].count("RSQRT") == passes
        assert agreement > 35


def test_transposes_between_convolutions_cancel(tmp_path):
    body = "i = Transpose<perm = [0, 3, 1, 2]>(x) c = Conv(i, w) "
    body += "y = Transpose<perm = [0, 2, 3, 1]>(c)"
    model = one_input(body, (1, 5, 6, 8), w=normal(4, 8, 1, 1))
    outline, _, _ = converted(model, "s8", tmp_path)
    assert [node.op_type for node in outline.nodes] == ["CONV_2D"]


def test_an_operator_outside_q_and_dq_stays_in_floats(tmp_path):
    model = parse(
        """g (float[4, 64] x) => (float[4, 64] y) <float s = {0.03}, int8 z = {0}> {
            q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Tanh(d)
        }"""
    )
    outline, _, agreement = converted(model, "as_is", tmp_path)
    assert [node.op_type for node in outline.nodes] == ["DEQUANTIZE", "TANH"]
    assert agreement > 80


@pytest.mark.parametrize(
    ("body", "scheme", "words"),
    [
        ("e = Erf(x) y = Sin(e)", "u8", "no form for Erf, Sin"),
        ("y = Conv(x, w)", "a16w16", "Conv '.*': its weights have more than 8 bits. Use a16w8"),
        ("y = Conv(x, w)", "dynamic", "DynamicQuantizeLinear. Use a static scheme"),
        ("y = ConvTranspose<group = 2>(x, v)", "s8", "ConvTranspose '.*': it has 2 groups"),
        ("y = ConvTranspose<dilations = [1, 2]>(x, v)", "fp32", "it is dilated"),
        ("y = Div(x, x)", "fp32", "Div '.*': its input 'x' is not constant"),
    ],
)
def test_anything_else_is_refused_by_name(body, scheme, words, tmp_path):
    model = one_input(body, IMAGE, w=normal(4, 8, 1, 1), v=normal(8, 2, 2, 2))
    with pytest.raises(CellError, match=words) as caught:
        converted(model, scheme, tmp_path)
    assert caught.value.status == "unsupported"
