"""Files as ONNX Runtime's own quantizer and optimizer write them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from helpers import needs_qnn, normal, parse, rows_of, save
from onnxruntime import quantization
from onnxruntime.quantization import QuantType

from npubench.backends.qnn import session as qnn
from npubench.backends.sessions import assigned
from npubench.models import runtime
from npubench.models.graph.view import Graph
from npubench.specs import Target

U8, S8 = QuantType.QUInt8, QuantType.QInt8
LEVELS = ort.GraphOptimizationLevel
EVERY_OPERATOR = """g (float[1, 4, 8, 8] x) => (float[1, 10] y, float[1, 10] e, int64[1, 1] top) {
    c = Conv<pads = [1, 1, 1, 1]>(x, kernel, bias) r = Relu(c)
    l = LeakyRelu<alpha = 0.2>(c) s = Sigmoid(l) m = Mul(s, c) a = Add(m, r)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a) wide = Pad(p, pads)
    u = Resize(wide, nothing, twice) u1, u2 = Split<axis = 1>(u)
    mean = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(u1)
    both = Concat<axis = 1>(mean, u2) either = Where(mask, both, u)
    t = Transpose<perm = [0, 1, 3, 2]>(either) product = MatMul(t, square)
    some = Gather<axis = 1>(product, chosen) pooled = GlobalAveragePool(some) f = Flatten(pooled)
    e = Gemm<transB = 1, alpha = 0.5>(f, last, offset) y = Softmax(e) top = ArgMax<axis = 1>(e) }"""
WEIGHTS = {
    "kernel": normal(8, 4, 3, 3) / 5,
    "bias": normal(8),
    "pads": np.int64([0, 0, 1, 1] * 2),
    "nothing": np.float32([]),
    "twice": np.float32([1, 1, 2, 2]),
    "mask": normal(12, 12) > 0,
    "square": normal(12, 12, seed=1) / 3,
    "chosen": np.int64([1, 0, 3, 5, 7, 2]),
    "last": normal(10, 6),
    "offset": normal(10) / 4,
    "w": normal(16, 48) / 4,
    "b": normal(48),
    "line": normal(4, 2, 3),
    "table": normal(8, 16),
    "gain": normal(16),
    "gates": normal(1, 16, 16) / 4,
    "state": normal(1, 16, 4) / 4,
}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, shape):
        self.left = [{"x": normal(*shape, seed=seed)} for seed in range(3)]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantized(graph, static, opset=17, level=None, weights=WEIGHTS, **settings):
    """The weights keep 7 bits, so that no CPU saturates."""
    words = set(graph.translate(str.maketrans("(),", "   ")).split())
    model = parse(graph, opset, **{name: w for name, w in weights.items() if name in words})
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    source, target = save(Path("float.onnx"), model), Path("quantized.onnx")
    extra = {"ForceQuantizeNoInputCheck": True, "DefaultTensorType": 1, "MatMulConstBOnly": False}
    settings |= {"reduce_range": True, "extra_options": extra}
    if static:
        samples, form = Samples(Graph(model).tensor("x").shape), quantization.QuantFormat.QOperator
        quantization.quantize_static(source, target, samples, form, **settings)
    else:
        quantization.quantize_dynamic(source, target, **settings)
    if level is None:
        return target
    options = ort.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, "optimized.onnx"
    runtime.open_session(target, options, providers=[runtime.CPU_PROVIDER])
    return Path("optimized.onnx")


def replaced(rewritten, path, **inputs):
    model = onnx.load(path)
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    return rewritten("replace_ops", onnx.printer.to_text(model.graph), opset, **inputs)


def assert_on_npu(case, within):
    target, on_npu = Target(backend="qnn", chip="x_elite"), {"offload_graph_io_quantization": "0"}
    session = qnn.open_session(target, case.done.path, on_npu)
    assert assigned(session, on_cpu=True) == []
    for own, right in zip(runtime.run_once(session, case.feed), case.expected, strict=True):
        np.testing.assert_allclose(own, right, 0, within * np.abs(right).max())


STATIC = [
    {"activation_type": U8, "weight_type": S8, "opset": 11},
    {"activation_type": S8, "weight_type": S8, "per_channel": True},
    {"activation_type": U8, "weight_type": U8, "per_channel": True},
    {"activation_type": U8, "weight_type": S8, "level": LEVELS.ORT_ENABLE_ALL},
]


@pytest.mark.parametrize("settings", STATIC)
def test_integer_operators_become_float_ones_between_conversions(rewritten, settings):
    case = replaced(rewritten, quantized(EVERY_OPERATOR, True, **settings))
    case.assert_same(within=0.02)
    on_integers = {
        node.op_type
        for node in case.graph.nodes
        if node.input and "int8" in case.graph.tensor(node.input[0]).dtype
    }
    assert on_integers == {"DequantizeLinear"}


@needs_qnn
@pytest.mark.slow
@pytest.mark.parametrize("settings", STATIC)
def test_a_qoperator_file_is_wholly_on_the_npu(rewritten, settings):
    assert_on_npu(replaced(rewritten, quantized(EVERY_OPERATOR, True, **settings)), within=0.1)


def test_an_old_softmax_still_takes_all_later_axes(rewritten):
    graph = "g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax<axis = 1>(x) }"
    replaced(rewritten, quantized(graph, True, 11, activation_type=U8)).assert_same(within=0.02)


def test_a_pad_without_a_value_still_fills_in_the_integer_0(rewritten):
    graph = """g (float[1, 4] x) => (y) {
        q = QuantizeLinear(x, s, z) p = Pad(q, pads) y = DequantizeLinear(p, s, z) }"""
    rewritten("replace_ops", graph, s=0.1, z=np.uint8(100), pads=[0, 1, 0, 2]).assert_same()


ROWS, IDS = "float[1, 6, 16] x", {"x": np.int32([[3, 1, 0, 7]])}
FUSED = {"level": LEVELS.ORT_ENABLE_EXTENDED}
# The last number is the error: where the activations are no longer rounded, it is theirs.
DYNAMIC = [
    (ROWS, "p = MatMul(x, w) y = Add(p, b)", FUSED | {"per_channel": True}, 1e-5),
    (ROWS, "p = MatMul(x, w) q = MatMul(x, square) y = Mul(p, q)", FUSED, 1e-5),
    (ROWS, "y = com.microsoft.Attention<num_heads = 2>(x, w, b)", {}, 1e-5),
    (ROWS, "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)", {}, 0.02),
    (ROWS, "y = LSTM<hidden_size = 4>(x, gates, state)", {"per_channel": True}, 0.02),
    ("float[1, 2, 9] x", "y = Conv<strides = [2]>(x, line)", {"weight_type": U8}, 0.02),
    ("float[1, 4, 6, 6] x", 'y = Conv<auto_pad = "SAME_UPPER">(x, kernel, bias)', {}, 0.02),
    ("int32[1, 4] x", "y = Gather(table, x)", {}, 1e-5),
    (
        "int32[1, 4] x",
        'e, n = com.microsoft.EmbedLayerNormalization(x, "", table, table, "", gain, gain) '
        "y = MatMul(e, w)",
        {},
        1e-5,
    ),
]


def dynamic(rewritten, declared, body, settings):
    weights = WEIGHTS | {"square": normal(16, 48, seed=1)}
    path = quantized(f"g ({declared}) => (y) {{ {body} }}", False, 17, weights=weights, **settings)
    return replaced(rewritten, path, **(IDS if declared.startswith("int") else {}))


@pytest.mark.parametrize(("declared", "body", "settings", "within"), DYNAMIC)
def test_dynamic_forms_become_standard_operators(rewritten, declared, body, settings, within):
    case = dynamic(rewritten, declared, body, settings)
    case.assert_same(within)
    assert {node.domain for node in case.graph.nodes} == {""}


@needs_qnn
@pytest.mark.slow
@pytest.mark.parametrize(("declared", "body", "settings"), [row[:3] for row in DYNAMIC])
def test_dynamic_forms_are_wholly_on_the_npu(rewritten, declared, body, settings):
    assert_on_npu(dynamic(rewritten, declared, body, settings), within=0.05)


def test_a_dynamic_product_that_the_npu_takes_is_left(rewritten):
    assert dynamic(rewritten, ROWS, "y = MatMul(x, w)", {}).done.idle


@pytest.mark.slow
def test_the_proof_allows_for_a_model_that_amplifies_its_own_rounding():
    layers = range(16)
    body = " ".join(f"p{n} = Conv(x{n}, w{n}) x{n + 1} = Tanh(p{n})" for n in layers)
    weights = {f"w{n}": normal(32, 32, 1, seed=n) * 0.3 for n in layers}
    graph = f"g (float[1, 32, 16] x0) => (float[1, 32, 16] x16) {{ {body} }}"
    path = quantized(graph, False, weights=weights, weight_type=U8)
    (row,) = rows_of([{"model": str(path), "rewrites": ["replace_ops"]}])
    assert 10 < row.snr_db < 30
