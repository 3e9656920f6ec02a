"""Each case has a sequence with padding, one that is all padding, and one that starts with it."""

import math

import numpy as np
import pytest
from helpers import needs_qnn

MASK = np.array([[1, 1, 1, 1, 0, 0], [0] * 6, [0, 0, 1, 1, 1, 1]]).reshape(3, 1, 1, 6)
SCORES = [3, 2, 6, 6]
LOWEST = float(np.finfo(np.float32).min)
PLAIN = "w = Softmax(m)"
NAN_GUARD = "p = Softmax(m) n = IsNaN(p) w = Where(n, zero, p)"
MASK_GUARD = "p = Softmax(m) w = Where(k, p, zero)"
FULL_ADDED = "b = Where(k, zero, low) e = Expand(b, full) m = Add(e, s)"
SPELLINGS = [
    "m = Where(k, s, low)",
    "h = Equal(mask, nought) m = Where(h, low, s)",
    "e = Expand(k, full) h = Not(e) l = Expand(low, full) m = Where(h, l, s)",
    "r = Div(s, two) m = Where(k, r, low)",
    "r = Add(s, bias) m = Where(k, r, low)",
    "m = Where(causal, s, low)",
    "c = Where(causal, s, low) m = Where(k, c, low)",
    "c = Where(causal, s, low) b = Where(k, zero, low) m = Add(c, b)",
    "e = Expand(k, full) a = And(e, causal) b = Where(a, zero, low) m = Add(s, b)",
    FULL_ADDED,
]


def attention(rewritten, masking, low, weighing=PLAIN, names="add_masks", **more):
    graph = f"""g (float[3, 2, 6, 4] x, int64[3, 1, 1, 6] mask) => (float[3, 2, 6, 4] y) {{
        t = Transpose<perm = [0, 1, 3, 2]>(x) s = MatMul(x, t) k = Cast<to = 9>(mask)
        {masking} {weighing} y = MatMul(w, x) }}"""
    constants = {"zero": 0.0, "nought": 0, "two": 2.0, "low": low, "full": SCORES}
    constants |= {"causal": np.tri(6, dtype=bool), "bias": np.eye(6, dtype=np.float32)}
    return rewritten(names, graph, mask=MASK, **constants, **more)


def assert_same_and_small(case):
    """NaN must stay NaN."""
    assert not case.done.idle
    np.testing.assert_allclose(*case.answers(), *case.expected, atol=2e-3)
    selections = case.shapes("Where", "IsNaN", "Expand", "And", "Not")
    assert all(math.prod(shape) < math.prod(SCORES) for shape in selections)


@pytest.mark.parametrize("masking", SPELLINGS)
@pytest.mark.parametrize(
    ("low", "weighing"),
    [
        (-1e4, MASK_GUARD),
        (-1e9, PLAIN),
        (LOWEST, NAN_GUARD),
        (-np.inf, PLAIN),
        (-np.inf, NAN_GUARD),
    ],
)
def test_every_row_keeps_its_answer_with_a_small_mask(rewritten, masking, low, weighing):
    assert_same_and_small(attention(rewritten, masking, low, weighing))


def test_a_mask_after_the_softmax_still_cures_a_row_of_infinities(rewritten):
    case = attention(rewritten, SPELLINGS[0], -np.inf, MASK_GUARD)
    assert_same_and_small(case)
    assert not case.answers()[0][1].any()


def test_a_guard_behind_a_finite_mask_is_dropped(rewritten):
    case = attention(rewritten, FULL_ADDED, LOWEST, NAN_GUARD)
    assert_same_and_small(case)
    assert "Mul" not in case.ops


def test_a_guard_with_no_mask_is_dropped(rewritten):
    case = attention(rewritten, "m = Identity(s)", 0.0, NAN_GUARD)
    case.assert_same()
    assert case.ops == {"Transpose": 1, "MatMul": 2, "Softmax": 1}


def test_a_guard_on_a_mask_that_is_an_input_keeps_its_zeros(rewritten):
    graph = f"""g (float[2, 3, 3] x, float[1, 3, 3] b) => (float[2, 3, 3] w) {{
        s = MatMul(x, x) m = Add(s, b) {NAN_GUARD} }}"""
    added = np.float32([[[0, -np.inf, -2], [-np.inf] * 3, [LOWEST] * 3]])
    case = rewritten("add_masks", graph, b=added, zero=0.0)
    case.assert_same()
    assert "IsNaN" not in case.ops


def test_layers_share_one_mask(rewritten):
    second = "p = Softmax(m) u = MatMul(p, s) v = Where(k, u, low) w = Softmax(v)"
    case = attention(rewritten, SPELLINGS[0], -1e9, second)
    case.assert_same()
    assert case.ops["Where"] == 1


@pytest.mark.parametrize(
    ("masking", "low", "weighing"),
    [
        # It is no mask, no softmax follows, or it is small already.
        (SPELLINGS[0], -3.0, PLAIN),
        (SPELLINGS[0], -1e9, "w = Relu(m)"),
        ("b = Where(k, zero, low) m = Add(s, b)", -1e9, PLAIN),
        # As a sum, a row that both masks hide would overflow.
        ("b = Where(k, zero, low) a = Add(s, b) m = Where(causal, a, low)", LOWEST, PLAIN),
    ],
)
def test_what_may_differ_or_gains_nothing_is_left(rewritten, masking, low, weighing):
    assert attention(rewritten, masking, low, weighing).done.idle


def test_a_quantizer_can_make_the_mask_small_and_a_hidden_row_stays_zero(rewritten):
    case = attention(
        rewritten, SPELLINGS[-2], -np.inf, NAN_GUARD, "add_masks+clamp_masks", quantizes=True
    )
    case.assert_same(1e-3)


@needs_qnn
@pytest.mark.parametrize(
    ("masking", "low", "weighing"),
    [
        (SPELLINGS[-2], -np.inf, NAN_GUARD),
        (SPELLINGS[7], -np.inf, NAN_GUARD),
        (SPELLINGS[1], -1e4, PLAIN),
        (SPELLINGS[1], LOWEST, PLAIN),
    ],
)
def test_the_npu_gets_wholly_hidden_rows_right(rewritten, masking, low, weighing):
    attention(rewritten, masking, low, weighing).assert_same_on_npu()
