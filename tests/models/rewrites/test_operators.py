import numpy as np
import pytest
from helpers import needs_qnn, normal

TYPES = {"float32": "float", "float16": "float16"}
X = normal(2, 6, 32)
UNIT = np.tanh(normal(2, 3, 9, 8))
MASK = np.int32([[1, 1, 1, 1, 0, 0], [1] * 6])
IDS = np.int32([[3, 1, 0, 2, 4, 4], [0, 1, 2, 3, 4, 5]])
ANGLES = normal(16, 8)
WEIGHTS = {
    **{name: normal(32, seed=seed) for seed, name in enumerate(("scale", "offset", "bias"))},
    **{name: normal(8, 32, seed=seed) for seed, name in enumerate(("words", "places", "types"))},
    "w": normal(32, 96) / 6,
    "b": normal(96),
    "cos": np.cos(ANGLES),
    "sin": np.sin(ANGLES),
    "kernel": normal(3, 1, 3, 3),
    "axes": [1, -1],
    "below": np.array(-1),
}


def replaced(rewritten, body, outputs="y", weights=(), **inputs):
    """`M.` stands for ONNX Runtime's domain. The inputs are those that are given."""
    declared = ", ".join(
        f"{TYPES.get(one.dtype.name, one.dtype.name)}{list(one.shape)} {name}"
        for name, one in inputs.items()
    )
    graph = f"g ({declared}) => ({outputs}) {{ {body.replace('M.', 'com.microsoft.')} }}"
    used = {name: one for name, one in WEIGHTS.items() if name in body}
    return rewritten("replace_ops", graph, **used, **dict(weights), **inputs)


def assert_replaced(case, within=1e-5):
    case.assert_same(within)
    assert {node.domain for node in case.graph.nodes} == {""}


def others(count, *shape):
    return (normal(*shape, seed=seed + 1) for seed in range(count))


STANDARD = [
    *("Acos(x)", "Asin(x)", "Atanh(x)", "Cosh(x)", "Sinh(x)", "Softsign(x)"),
    *("Celu<alpha = 2.0>(x)", "Shrink<bias = 0.2, lambd = 0.4>(x)", "GlobalLpPool(x)"),
    *("Trilu(x)", "Trilu<upper = 0>(x, below)", "MeanVarianceNormalization(x)"),
    *("ReduceL1(x, axes)", "ReduceSumSquare<keepdims = 0>(x)"),
]


@pytest.mark.parametrize("call", STANDARD)
def test_a_standard_operator_is_spelled_out(rewritten, call):
    case = replaced(rewritten, f"y = {call}", x=UNIT)
    assert_replaced(case)
    assert not any(call.startswith(op_type) for op_type in case.ops.keys() - {"ReduceSum"})


def test_the_logarithm_of_a_sum_is_spelled_out(rewritten):
    assert_replaced(replaced(rewritten, "y = ReduceLogSum(x, axes)", x=np.abs(X)))


def test_erf_is_as_near_as_fp16_can_tell(rewritten):
    x = np.float32([*np.linspace(-6, 6, 999), 1e4])
    assert_replaced(replaced(rewritten, "y = Erf(x)", x=x), within=4e-5)


@pytest.mark.parametrize(
    ("kind", "settings", "dropped"),
    [
        ("Conv", "strides = [2, 3], dilations = [2, 1], pads = [2, 1, 1, 0]", "dilations"),
        ("Conv", "strides = [2, 3], dilations = [3, 1], pads = [2, 1, 1, 0]", "strides"),
        ("ConvTranspose", "strides = [2, 1], dilations = [2, 3]", "dilations"),
    ],
)
def test_a_convolution_loses_the_setting_that_is_refused(rewritten, kind, settings, dropped):
    case = replaced(rewritten, f"y = {kind}<group = 3, {settings}>(x, kernel)", x=UNIT)
    assert_replaced(case)
    assert [one.ints for one in case.graph.nodes[0].attribute if one.name == dropped] == [[1, 1]]


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("y = M.BiasGelu(x, bias)", "y"),
        ("y = M.FastGelu(x, bias)", "y"),
        ("y = M.FastGelu(x)", "y"),
        ("y = M.SkipLayerNormalization<epsilon = 0.1>(x, skip, scale)", "y"),
        ('y, "", "", s = M.SkipLayerNormalization(x, skip, scale, offset, bias)', "y, s"),
        (
            'y, "", "", s = M.SkipSimplifiedLayerNormalization(x, skip, scale, bias)',
            "y, s",
        ),
    ],
)
def test_fused_norms_and_activations_are_taken_apart(rewritten, body, outputs):
    assert_replaced(replaced(rewritten, body, outputs, x=X, skip=normal(6, 32, seed=1)))


def test_half_precision_stays_half(rewritten):
    case = replaced(rewritten, "y = Softsign(x)", x=X.astype(np.float16))
    assert_replaced(case, within=2e-3)


@pytest.mark.parametrize(
    "inputs",
    [
        "ids, mask, words, places, types, scale, offset, mask",
        'ids, "", words, places, "", scale, offset, "", ids',
    ],
)
def test_embeddings_are_gathered_and_summed(rewritten, inputs):
    body = f"y, lengths, total = M.EmbedLayerNormalization({inputs})"
    assert_replaced(replaced(rewritten, body, "y, lengths, total", ids=IDS, mask=MASK))


@pytest.mark.parametrize(
    ("settings", "x", "at"),
    [
        ("", X, IDS),
        ("<interleaved = 1>", X, np.array([3])),
        ("", normal(2, 3, 6, 16), IDS),
        ("<num_heads = 2, rotary_embedding_dim = 16>", normal(2, 6, 48), IDS),
        ("<num_heads = 2, rotary_embedding_dim = 16, interleaved = 1>", normal(2, 2, 6, 24), IDS),
    ],
)
def test_rotary_embedding_turns_the_same_pairs(rewritten, settings, x, at):
    body = f"y = M.RotaryEmbedding{settings}(x, at, cos, sin)"
    assert_replaced(replaced(rewritten, body, x=x, at=at.astype(np.int64)))


@pytest.mark.parametrize(
    ("settings", "mask"),
    [
        ("", MASK),
        (", scale = 0.1", np.int32([4, 6])),
        (", mask_filter_value = -2.0", np.tril(np.ones((2, 6, 6), np.int32))),
        (", unidirectional = 1", MASK),
        (", qkv_hidden_sizes = [24, 24, 48]", MASK),
    ],
)
def test_attention_hides_the_same_positions(rewritten, settings, mask):
    body = f'y = M.Attention<num_heads = 4{settings}>(x, w, b, mask, "", extra)'
    assert_replaced(replaced(rewritten, body, x=X, mask=mask, extra=normal(1, 4, 6, 6)))


def test_multi_head_attention_with_a_bias_a_cache_or_keys_by_head(rewritten):
    q, k, v = others(3, 2, 6, 32)
    old = dict(zip(("pk", "pv"), others(2, 2, 4, 5, 8), strict=True))
    for body, outputs in [
        ("M.MultiHeadAttention<num_heads = 4>(q, k, v, b, mask)", "y"),
        ("M.MultiHeadAttention<num_heads = 4>(q, pk, pv)", "y"),
        (
            'M.MultiHeadAttention<num_heads = 4, unidirectional = 1>(q, k, v, b, "", "", pk, pv)',
            "y, nk, nv",
        ),
    ]:
        inputs = {"q": q, "k": k, "v": v, "mask": MASK, **old}
        assert_replaced(replaced(rewritten, f"{outputs} = {body}", outputs, **inputs))


def grouped(rewritten, settings, new, held, last, total, more=""):
    body = f"""y, nk, nv = M.GroupQueryAttention<num_heads = 4, kv_num_heads = 2{settings}>(
        x, "", "", pk, pv, last, total, cos, sin{more})"""
    pk, pv = others(2, len(last), 2, held, 16)
    inputs = {"x": normal(len(last), new, 128), "pk": pk, "pv": pv, "last": np.int32(last)}
    weights = {"total": np.int32(total), "sink": normal(4)}
    return replaced(rewritten, body, "y, nk, nv", weights, **inputs)


@pytest.mark.parametrize(
    ("settings", "new", "held", "last", "total"),
    [
        pytest.param(", do_rotary = 1", 5, 0, [4, 4], 5, id="prompt"),
        pytest.param(", do_rotary = 1", 5, 0, [4, 2], 5, id="padded prompt"),
        pytest.param(", do_rotary = 1", 5, 8, [4], 5, id="prompt into a buffer"),
        pytest.param(", do_rotary = 1, rotary_interleaved = 1", 1, 7, [7, 3], 8, id="step"),
        pytest.param(", softcap = 2.0, scale = 0.5", 1, 8, [5], 6, id="step in a buffer"),
        pytest.param(", do_rotary = 1, local_window_size = 3", 3, 5, [7], 8, id="window"),
    ],
)
def test_grouped_attention_fills_the_same_cache(rewritten, settings, new, held, last, total):
    assert_replaced(grouped(rewritten, settings, new, held, last, total))


def test_what_the_npu_takes_and_forms_without_an_equivalent_are_left(rewritten):
    cases = [
        replaced(rewritten, "q = M.QuickGelu(x) y = M.FusedMatMul(q, w)", x=X),
        replaced(rewritten, "y = Conv<group = 3, dilations = [2, 2]>(x, kernel)", x=UNIT),
        replaced(rewritten, "y, p = M.Attention<num_heads = 4>(x, w, b)", "y, p", x=X),
        replaced(
            rewritten, "y = M.Attention<num_heads = 4>(x, w, b, m)", x=X, m=np.int32([6, 5, 1, 0])
        ),
        grouped(rewritten, ", smooth_softmax = 1", 1, 7, [7], 8),
        grouped(rewritten, "", 1, 7, [7], 8, ', "", "", sink'),
    ]
    assert all(case.done.idle for case in cases)


@needs_qnn
def test_a_fused_encoder_is_wholly_on_the_npu(rewritten):
    body = """
        e, n = M.EmbedLayerNormalization(ids, mask, words, places, types, scale, offset, mask)
        a = M.Attention<num_heads = 4>(e, w, b, n) s = M.SkipLayerNormalization(a, e, scale, offset)
        g = M.BiasGelu(s, bias) y = M.MultiHeadAttention<num_heads = 4>(g, s, e, b, n)"""
    case = replaced(rewritten, body, ids=IDS, mask=MASK)
    case.assert_same_on_npu()
    assert case.ops["Less"] == 1, "The layers share one mask."


@needs_qnn
def test_a_fused_decoder_step_is_wholly_on_the_npu(rewritten):
    layer = """
        qkv{1} = MatMul(h{0}, wide) a{1}, k{1}, v{1} = M.GroupQueryAttention<
            num_heads = 2, kv_num_heads = 1, do_rotary = 1
        >(qkv{1}, "", "", pk, pv, last, total, cos, sin)
        h{1}, "", "", x{1} = M.SkipSimplifiedLayerNormalization(a{1}, x{0}, scale)"""
    body = f"""
        real = ReduceSum(mask, one) before = Sub(real, one) last = Cast<to = 6>(before)
        size = Shape(mask) length = Gather(size, second) total = Cast<to = 6>(length)
        h0 = SimplifiedLayerNormalization(x0, scale) {layer.format(0, 1)} {layer.format(1, 2)}"""
    pk, pv = others(2, 1, 1, 5, 16)
    weights = {"wide": normal(32, 64) / 6, "one": [1], "second": np.array(1)}
    inputs = {"x0": normal(1, 1, 32), "mask": MASK[:1].astype(np.int64), "pk": pk, "pv": pv}
    case = replaced(rewritten, body, "h2, k2, v2", weights, **inputs)
    case.assert_same_on_npu()
