"""Each form is held against the CPU, and against the compiler: refused before, and taken after."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import needs_qnn, normal, parse, save

from npubench.backends.qnn import BACKEND
from npubench.backends.qnn import session as qnn
from npubench.backends.sessions import assigned
from npubench.models import runtime
from npubench.models.graph import tidy
from npubench.models.graph.builder import value_info
from npubench.specs import Rules, Target

RULES = BACKEND.traits.rules
RNG = np.random.default_rng(0)
f32 = np.float32
# fp16 holds every float here, so that no comparison or remainder can flip on the NPU.
X = normal(2, 4, 6, 5).astype(np.float16).astype(f32)
LIVE = {
    "x": X,
    "other": X[::-1].copy(),
    "cube": X.reshape(1, 2, 4, 6, 5),
    "steps": X[0],
    "square": X[:, :, :3, :3].copy(),
    "pairs": X.reshape(2, 12, 5, 2),
    "wide": f32([-3e4, -300, -1, -1e-4, 0, 0.02, 0.04, 2, 3e4]),
    "above_one": f32([1, 1.5, 300, 3e4]),
    "limit": np.array(0.25, f32),
    "gain": f32([0.5, 1, 1.5, 2]),
    "token": X[:, :, :2] + 1,
    "offsets": normal(2, 24, 3, 4),
    "shares": np.abs(normal(2, 12, 3, 4)),
    "flags": X > 0.5,
    "marks": X[::-1] > 0,
    "ids": RNG.integers(-30_000, 30_000, X.shape),
    "words": RNG.integers(-(2**31), 2**31, (4, 8), np.int32),
    "unsigned": RNG.integers(0, 2**32, (8, 4), np.uint32),
    "words2": RNG.integers(-(2**31), 2**31, 8, np.int32),
    "bytes": RNG.integers(0, 256, X.shape, np.uint8),
    "bytes2": RNG.integers(1, 256, 5, np.uint8),
    "bits": RNG.integers(0, 8, 5, np.uint8),
    "at": np.array([3, 1]),
    "late": np.array([5, 6003]),
    "diagonal": np.array(-1),
    "rows": RNG.integers(-4, 4, (2, 3, 2)),
    "corners": RNG.integers(-2, 2, (1, 1, 6, 4)),
    "spots": RNG.integers(-6, 6, (2, 3, 2, 5)),
    "heads": normal(2, 4, 3, 8),
    "keys": normal(2, 2, 3, 8, seed=1),
    "seen": np.tril(np.ones((1, 1, 3, 3), bool)),
}
FIXED = {
    "ZERO": np.array(0),
    "TWO": np.array(2),
    "SIX": np.array(6),
    "YES": np.array(True),
    "LAST": [-1],
    "INNER": [1, -1],
    "SIZES": [0, 5],
    "IMAGE": [5, 7],
    "BLOCK": [2, 2],
    "EDGES": [2, -1, 7, 3],
    "PADS": [0, 0, 1, 0, 0, 1, 0, 2],
    "KEPT": np.array([1, 0, 1], bool),
    "LOW": -0.5,
    "HIGH": 0.75,
    "SQUARE": 2.0,
    "OFF_ON": f32([-1, 3]),
    "FRAME": [2, 4, 8, 3],
    "SMALLER": f32([1, 1, 0.5, 0.7]),
    "LARGER": f32([1, 2, 1, 1]),
    "NEW": [2, 4, 4, 7],
    "CROP": f32([0, 0, 0.2, 0.1, 1, 1, 0.8, 0.9]),
    "ONE": np.array(1),
    "PLACES": [[4, 0, 2], [0, 1, 2]],
    "SHIFT": normal(5, seed=1),
    "GRID": RNG.integers(0, 2, (1, 1, 1, 6, 4)),
    "BITS": np.uint32([0, 1, 7, 15]),
    "PLANE": normal(6, 5),
    "ROW": normal(5),
    "UPDATES": normal(2, 3, 2, 5),
    "FILTERS": normal(6, 2, 3, 2),
    "W": normal(2, 3, 5) / 2,
    "R": normal(2, 3, 3) / 2,
    "B": normal(2, 6),
    "COS": np.cos(normal(50, 4)),
    "SIN": np.sin(normal(50, 4)),
}
SCAN = """a = Gather(steps, ZERO) b = Transpose(a)
    y, z = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
    scan_output_axes = [-1], body = turn (float[5] s, float[5] r) => (float[5] t, float[5] u) {
        p = Mul(s, r) t = Tanh(p) u = Add(t, ROW) }>(ROW, b)"""
LOOP = """y, z = Loop<body = turn (int64 i, bool c, float[2,4,6,5] s) => (
        bool d, float[2,4,6,5] t, float[4,6,5] u) {
    d = Identity(c) t = Mul(s, other) u = Gather(t, i) }>(TWO, YES, x)"""
FORMS = [
    # Functions of the standard, and functions inside those.
    "y = ReduceSumSquare<keepdims = 0>(x, INNER)",
    "y = CenterCropPad(x, FRAME)",
    "y = Attention(heads, keys, keys, seen)",
    "y = RotaryEmbedding(heads, COS, SIN, PLACES)",
    "y = RotaryEmbedding<interleaved = 1>(heads, COS, SIN, PLACES)",
    SCAN,
    LOOP,
    # Optional outputs, unused and used.
    "y, i = MaxPool<kernel_shape = [2, 2]>(x)",
    "y, m, d = LayerNormalization(x, ROW)",
    "y, z = MaxPool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1]>(x)",
    "y, z = MaxPool<kernel_shape = [2, 2], storage_order = 1, ceil_mode = 1, strides = [2, 2]>(x)",
    "y, m, z = LayerNormalization<axis = 2>(x, PLANE, ROW)",
    "y, z = Dropout(x)",
    # Booleans and integers.
    "y = GatherND(flags, GRID)",
    "y = GatherND(flags, corners)",
    "y = GatherND<batch_dims = 1>(ids, rows)",
    "a = ReduceMax(flags, LAST) y = Equal(a, marks)",
    "a = Transpose(ids) y = Neg(a) z = Sign(a)",
    "a = Transpose(bytes) y = Cast<to = 1>(a)",
    "y = Sub(bytes, bytes2) z = Div(bytes, bytes2)",
    'y = BitShift<direction = "LEFT">(bytes, bits) z = BitwiseNot(bytes)',
    "y = BitwiseXor(words, words2) z = BitwiseNot(words)",
    "y = BitwiseAnd(ids, SIX)",
    'y = BitShift<direction = "RIGHT">(unsigned, BITS)',
    "y = Cast<to = 7>(x) z = Pow(spots, TWO)",
    "y = MaxPool<kernel_shape = [2, 2]>(bytes)",
    "y = Pad(ids, PADS, SIX) z = Pad(flags, PADS)",
    # By position.
    "y = TensorScatter(x, token, at)",
    'y = TensorScatter<mode = "circular", axis = 2>(x, token, late)',
    "y = TensorScatter(x, token)",
    'y = ScatterElements<axis = 2, reduction = "add">(x, spots, UPDATES)',
    'y = Pad<mode = "wrap">(x, EDGES, "", INNER) z = Pad(x, PADS, limit)',
    "y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, at)",
    "y = Trilu(x, diagonal) z = Trilu<upper = 0>(flags, diagonal)",
    "y = OneHot<axis = 1>(rows, SIX, OFF_ON)",
    "y = Compress<axis = 1>(x, KEPT)",
    "y = Hardmax<axis = 1>(x) z = ArgMax<axis = 2, select_last_index = 1>(bytes)",
    "a, b = Split<axis = -1>(x, SIZES) y = Concat<axis = -1>(a, b, other)",
    "a, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)"
    " y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 3]>(a, i)",
    # Value by value.
    "y = Clip(x, limit) z = Clip(x, LOW, limit)",
    "y = Clip(x, HIGH, LOW)",
    "y = Asinh(wide) z = Acosh(above_one)",
    "y = Mod<fmod = 1>(x, SQUARE) z = Pow(x, TWO)",
    "p = Pow(x, SQUARE) m = ReduceMean(p, LAST) a = Add(m, HIGH) s = Sqrt(a) r = Reciprocal(s)"
    " n = Mul(x, r) y = Mul(ROW, n)",
    # Along axes.
    "y = RMSNormalization<axis = -2>(x, PLANE) z = LpNormalization<p = 1, axis = 1>(x)",
    "y = BatchNormalization(x, gain, gain, gain, gain)",
    "y, m, z = BatchNormalization<training_mode = 1>(x, gain, gain, gain, gain)",
    "y = ReduceProd<keepdims = 0>(x, LAST) z = GlobalLpPool<p = 3>(x)",
    "y = CumSum<reverse = 1, exclusive = 1>(x, TWO) z = CumProd(x, TWO)",
    # Windows.
    "y = AveragePool<kernel_shape = [2, 2, 3], dilations = [2, 2, 1], strides = [2, 2, 2]>(cube)",
    "y = AveragePool<kernel_shape = [2, 2], dilations = [2, 2], strides = [2, 3],"
    " pads = [1, 0, 1, 0], ceil_mode = 1, count_include_pad = 1>(x)",
    "y = MaxPool<kernel_shape = [2, 2, 2], dilations = [1, 2, 1]>(cube)",
    "y = AveragePool<kernel_shape = [2, 2], dilations = [2, 2], pads = [1, 1, 0, 1]>(x)",
    'y = LpPool<kernel_shape = [2, 3], p = 3, auto_pad = "SAME_LOWER">(x)',
    "a = Transpose<perm = [2, 0, 1]>(steps) y = Col2Im<strides = [2, 2]>(a, IMAGE, BLOCK)",
    "y = DeformConv<group = 2, offset_group = 2, strides = [2, 1], pads = [1, 0, 1, 0]>("
    'x, FILTERS, offsets, "", shares)',
    # Products.
    "a = Flatten<axis = 3>(x) y = Gemm<alpha = 0.5, beta = 2.0, transB = 1>(a, PLANE, HIGH)",
    'y = Resize<mode = "cubic">(x, "", SMALLER)',
    'y = Resize<mode = "cubic", antialias = 1>(x, "", SMALLER) z = Resize(x, "", LARGER)',
    'y = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize">('
    'x, CROP, "", NEW)',
    'a = Unsqueeze(steps, LAST) y = DFT<onesided = 1>(a, SIX) z = DFT<inverse = 1>(pairs, "", ONE)',
    'y = Einsum<equation = "bchw,cqw->bqh">(x, steps) z = Einsum<equation = "...ji,c">(x, gain)',
    'y = Einsum<equation = "bchw,chw,c->wb">(x, steps, gain) z = Det(square)',
    'y, z = RNN<hidden_size = 3, direction = "bidirectional">(steps, W, R, B)',
]
# The opsets that first have them.
NEWER = {"Attention": 23, "RotaryEmbedding": 23, "RMSNorm": 23, "TensorScatter": 24, "CumProd": 26}


def graph_of(body, values=LIVE):
    """Its outputs are `y` and any `z`. Names in capitals are constants."""
    words = set(re.findall(r"\w+", re.sub(r'".*?"', "", body)))
    live = {name: array for name, array in values.items() if name in words}
    declared = ", ".join(
        f"{array.dtype.name.replace('float32', 'float')}{list(array.shape) or ''} {name}"
        for name, array in live.items()
    )
    graph = f"g ({declared}) => ({', '.join(sorted(words & {'y', 'z'}))}) {{ {body} }}"
    opset = max((version for op, version in NEWER.items() if op in body), default=21)
    return graph, opset, live, {name: FIXED[name] for name in words & FIXED.keys()}


def replaced(rewritten, body, rules=RULES):
    graph, opset, live, fixed = graph_of(body)
    return rewritten("replace_ops", graph, opset, rules=rules, **live, **fixed)


def on_npu(path):
    return qnn.open_session(Target(backend="qnn", chip="x_elite"), path, {})


def assert_near(answers, expected, within):
    for own, right in zip(answers, expected, strict=True):
        if right.dtype.kind == "f":
            np.testing.assert_allclose(own, right, 0, within * np.abs(right).max(), strict=True)
        else:
            np.testing.assert_array_equal(own, right, strict=True)


def named(body):
    return "-".join(dict.fromkeys(re.findall(r"= ([A-Z]\w+)", body)))


@pytest.mark.parametrize("body", FORMS, ids=named)
def test_an_equivalent_gives_the_same_answer(rewritten, body):
    case = replaced(rewritten, body)
    assert case.done.idle == []
    assert_near(case.answers(), case.expected, 1e-5)


@needs_qnn
@pytest.mark.slow
@pytest.mark.parametrize("body", FORMS, ids=named)
def test_the_npu_refuses_the_form_and_gets_its_equivalent_right(rewritten, body):
    case = replaced(rewritten, body)
    try:
        is_refused = bool(assigned(on_npu(case.source), on_cpu=True))
    except Exception:
        is_refused = True
    assert is_refused
    session = on_npu(case.done.path)
    assert assigned(session, on_cpu=True) == []
    assert_near(runtime.run_once(session, case.feed), case.expected, 0.01)


@pytest.mark.parametrize(
    "body",
    [
        "a = LayerNormalization(x, ROW) b = Gelu(a) c = Selu(b) y = Softmax(c)",
        "a = Clip(x, LOW, HIGH) y = Pad(a, PADS) z = Gather<axis = 1>(flags, at)",
        'y = Resize<mode = "linear">(x, "", SMALLER) z = CumSum(x, TWO)',
        "a = Less(gain, limit) y = Compress<axis = 0>(gain, a)",
        "y, s, z = DynamicQuantizeLinear(x)",
        "a = Cast<to = 11>(x) b = Cast<to = 11>(limit) y = Clip(a, b)",
        "y = Bernoulli(shares)",
        LOOP.replace("d = Identity(c)", "e = Erf(limit) d = Less(e, HIGH)"),
    ],
    ids=named,
)
def test_what_the_npu_takes_and_what_nothing_would_cure_are_left(rewritten, body):
    assert replaced(rewritten, body).done.idle


def test_the_devices_rules_decide_what_is_replaced(rewritten):
    body = "a = Selu(x) y = Softsign(a) z = Transpose(ids)"
    for rules, left in [
        (RULES, {"Selu"}),
        (Rules(), set()),
        (Rules(refused=("Selu",)), {"Softsign"}),
    ]:
        case = replaced(rewritten, body, rules)
        assert case.ops.keys() & {"Selu", "Softsign"} == left
        assert ("Cast" in case.ops) == (rules is RULES), "Only a vendor may narrow int64."


def test_a_logarithm_of_summed_powers_keeps_large_and_hidden_values(rewritten):
    x = f32([[300, 299, -np.inf], [-np.inf] * 3, [-1e9, -1e9, -2e9]])
    graph = "g (float[3,3] x) => (y) { y = ReduceLogSumExp<keepdims = 0>(x, axes) }"
    case = rewritten("replace_ops", graph, x=x, axes=[1])
    assert case.ops["Exp"] == 1
    np.testing.assert_allclose(case.answers()[0], [300.31326, -np.inf, -1e9])


def test_neighbours_share_one_pair_of_casts(rewritten):
    case = replaced(rewritten, "a = Transpose(bytes) b = Max(a, a) y = ReduceMin(b, LAST)")
    assert case.ops["Cast"] == 2


@pytest.mark.parametrize("dilation", [2, 3])
def test_a_quantized_convolution_stays_quantized(rewritten, dilation):
    graph = f"""g (float[2,4,6,5] x) => (y) {{
        q = QuantizeLinear(x, step, middle) a = DequantizeLinear(q, step, middle)
        w = DequantizeLinear<axis = 0>(kernel, steps, zeros)
        c = Conv<group = 4, strides = [2, 2], dilations = [{dilation}, 2]>(a, w)
        r = QuantizeLinear(c, step, middle) y = DequantizeLinear(r, step, middle) }}"""
    weights = {"kernel": LIVE["bytes"][0, :, None, :2, :2], "zeros": np.uint8([9, 90, 128, 200])}
    steps = f32([1, 2, 3, 4]) / 1024
    case = rewritten(
        "replace_ops", graph, step=0.0625, middle=np.uint8(128), steps=steps, **weights
    )
    case.assert_same()
    (conv,) = (node for node in case.graph.nodes if node.op_type == "Conv")
    edges = [*map(case.graph.source, conv.input), case.graph.result(conv.output[0])]
    assert [case.graph.tensor(name).dtype for name in edges] == ["uint8"] * 3


def left_to_the_cpu(calls, values, opset=24):
    """The operators among `calls` that the compiler refuses. Each reads only the inputs."""
    outputs = [f"out{index}" for index in range(len(calls))]
    body = " ".join(f"{name} = {call}" for name, call in zip(outputs, calls, strict=True))
    graph, _, _, fixed = graph_of(body, values)
    constants = {
        name: np.array(a, f32 if isinstance(a, float) else None) for name, a in fixed.items()
    }
    model = parse(graph.replace("=> ()", f"=> ({', '.join(outputs)})"), opset, **constants)
    tidy.name_nodes(model)
    # onnx infers no shape for it.
    for node, output in zip(model.graph.node, model.graph.output, strict=True):
        if node.op_type == "GroupNormalization":
            output.CopyFrom(value_info(output.name, values["a"].shape, "float32"))
    return {
        op_type for _, op_type in assigned(on_npu(save(Path("calls.onnx"), model)), on_cpu=True)
    }


@needs_qnn
def test_the_compiler_takes_the_functions_that_are_declared_native():
    calls = {
        "Clip": "(x, LOW, HIGH)",
        "GroupNormalization": "<num_groups = 1>(a, ROW, SHIFT)",
        "DepthToSpace": "<blocksize = 2>(x)",
        "SpaceToDepth": "<blocksize = 2>(even)",
        **dict.fromkeys(("GreaterOrEqual", "LessOrEqual", "PRelu"), "(x, ROW)"),
        **dict.fromkeys(("LayerNormalization", "RMSNormalization"), "(x, ROW)"),
    }
    schemas = [onnx.defs.get_schema(op_type) for op_type in RULES.native]
    assert all(own.has_function or own.has_context_dependent_function for own in schemas)
    values = {"x": X, "a": normal(1, 5, 4, 4), "even": normal(1, 2, 4, 4)}
    # It is taken only together with its integer product, as in test_quantized.py.
    alone = (op for op in RULES.native if op != "DynamicQuantizeLinear")
    assert left_to_the_cpu([op + calls.get(op, "(x)") for op in alone], values) == set()


@needs_qnn
@pytest.mark.parametrize("dtype", ["bool", "int64", "uint8"])
def test_the_compiler_refuses_just_the_types_that_are_declared(dtype):
    calls = [
        *("Transpose(a)", "Tile(a, NEW)", "Expand(row, FRAME)", "Concat<axis = 0>(a, b)"),
        *("Gather(a, at)", "GatherElements(a, spots)", "ScatterND(a, first, b)", "Identity(a)"),
        *("ScatterElements(a, spots, updates)", "ReduceMax(a)", "ReduceMin(a)", "Equal(a, b)"),
    ]
    if dtype != "bool":
        ordered = ("Max", "Min", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
        calls += [f"{op_type}(a, b)" for op_type in ordered]
        calls += ["ArgMax(a)", "ArgMin(a)", "Where(flags, a, b)", "Clip(a)"]
    data = {"a": X, "b": X, "row": X[0, 0, 0, :3], "updates": FIXED["UPDATES"]}
    values = LIVE | {name: array.astype(dtype) for name, array in data.items()}
    tried = {f"{re.match(r'[A-Za-z]+', call)[0]}:{dtype}" for call in calls}
    refused = left_to_the_cpu(calls, values | {"first": np.array([[1], [0]])})
    assert {f"{op_type}:{dtype}" for op_type in refused} == tried & {*RULES.refused_types}
