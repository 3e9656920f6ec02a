import numpy as np
import pytest
from helpers import normal
from onnx import numpy_helper

PADDED = np.array([[1, 1, 1, 1, 0, 0]])
TIMES = "f = Cast<to = 1>(attention_mask) p = Sub(one, f) b = Mul(p, low) m = Add(s, b)"
CHOSEN = "k = Cast<to = 9>(attention_mask) m = Where(k, s, low)"
ADDED = "k = Cast<to = 9>(attention_mask) b = Where(k, zero, low) m = Add(s, b)"
LOGARITHM = "f = Cast<to = 1>(attention_mask) b = Log(f) m = Add(s, b)"
SPELLINGS = [
    (TIMES, -3.4e38),
    (TIMES, -1e4),
    (CHOSEN, -3.4e38),
    (CHOSEN, -np.inf),
    (ADDED, -np.inf),
    ("m = Add(s, low)", np.triu(np.full((6, 6), -np.inf, np.float32), 1)),
    (TIMES.replace("m = Add(s, b)", "a = Add(s, b) m = Max(a, low)"), -3.4e38),
    (LOGARITHM, 0.0),
]


def attention(rewritten, masking, low, mask="int64", **more):
    graph = f"""g (float[1, 6, 4] x, {mask}[1, 6] attention_mask) => (float[1, 6, 4] y) {{
        t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t) {masking}
        w = Softmax(m) y = MatMul(w, x) }}"""
    given = {"attention_mask": PADDED.astype(mask.replace("float", "float32")), **more}
    return rewritten("clamp_masks", graph, one=1.0, zero=0.0, low=low, **given)


def largest_constant(case):
    return max(np.abs(numpy_helper.to_array(one)).max() for one in case.graph.stored.values())


@pytest.mark.parametrize(("masking", "low"), SPELLINGS)
def test_for_a_quantizer_a_mask_of_any_spelling_gets_a_small_constant(rewritten, masking, low):
    case = attention(rewritten, masking, low, quantizes=True)
    case.assert_same()
    assert 10 < largest_constant(case) < 100


@pytest.mark.parametrize(("masking", "low"), SPELLINGS)
def test_in_float_a_mask_still_hides_scores_far_larger_than_the_samples(rewritten, masking, low):
    case = attention(rewritten, masking, low)
    case.assert_same()
    assert largest_constant(case) < 65504
    x = np.float32([[[1, 0, 0, 0]] * 4 + [[-200, 0, 0, 0], [200, 0, 0, 0]]])
    # Each real token scores 1 with the others, and 200 with one that is hidden.
    np.testing.assert_allclose(case.answers(x=x)[0][0, :4], x[0, :4], atol=1e-5)


@pytest.mark.parametrize(("masking", "low"), [(TIMES, -1e4), (LOGARITHM, 0.0)])
def test_a_float_mask_keeps_its_values_between_0_and_1(rewritten, masking, low):
    soft = np.float32([[1, 0.9999, 0.9, 0.5, 0.2, 0]])
    clamped = attention(rewritten, masking, low, "float", quantizes=True)
    original = attention(rewritten, masking, low, "float", attention_mask=soft)
    assert not clamped.done.idle
    np.testing.assert_allclose(*clamped.answers(attention_mask=soft), *original.expected, atol=1e-4)


def test_a_small_constant_is_left(rewritten):
    assert attention(rewritten, TIMES, -30.0).done.idle


@pytest.mark.parametrize("quantizes", [False, True])
@pytest.mark.parametrize(
    ("kind", "body", "other"),
    [
        ("float", "b = Log(other) m = Add(x, b)", 1),
        ("int64", "f = Cast<to = 1>(other) b = Log(f) m = Add(x, b)", 1),
        ("float", "a = Add(x, other) m = Clip(a, low, high)", 0),
        ("float", "a = Add(x, other) m = Max(a, low)", 0),
        ("float", "b = Mul(other, low) m = Add(x, b)", 0),
        ("float", "m = Add(x, other)", -1000),
        ("bool", "a = Where(other, low, x) b = Div(a, high) m = Tanh(b)", 0),
    ],
    ids=["prior", "count", "limits", "floor", "temperature", "bias", "bent"],
)
def test_what_only_looks_like_a_mask_on_a_sample_is_left(rewritten, kind, body, other, quantizes):
    graph = (
        f"g (float[4, 16] x, {kind}[4, 16] other) => (float[4, 16] y) {{ {body} y = Softmax(m) }}"
    )
    values = np.full((4, 16), other, kind.replace("float", "float32"))
    if other < 0:
        values[:, 0] = 0
    given = {"x": normal(4, 16), "other": values, "low": -1000.0, "high": 1000.0}
    assert rewritten("clamp_masks", graph, quantizes=quantizes, **given).done.idle
