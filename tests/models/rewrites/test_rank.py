import itertools

import pytest
from helpers import needs_qnn, normal

SIX = [2, 3, 2, 4, 3, 2]


def between_reshapes(rewritten, body, shape=SIX, **weights):
    """`body` computes `b` from `a`, which has that shape."""
    size = normal(*shape).size
    graph = f"""g (float[{size}] x) => (float[n] y) {{
        a = Reshape(x, high) {body} y = Reshape(b, flat) }}"""
    return rewritten("lower_rank", graph, high=shape, flat=[-1], **weights)


def assert_lowered(case):
    case.assert_same()
    assert max(map(len, case.shapes())) <= 5


@pytest.mark.parametrize(
    ("shape", "perm", "transposes"),
    [
        pytest.param([2, 3, 2, 2, 4, 4], [0, 1, 4, 2, 5, 3], 1, id="pixel shuffle"),
        pytest.param([2, 2, 4, 2, 4, 3], [0, 1, 3, 2, 4, 5], 1, id="window partition"),
        pytest.param([1, 2, 3, 2, 4, 4], [0, 2, 1, 3, 4, 5], 1, id="channel shuffle"),
        pytest.param([1, 2, 1, 3, 1, 4], [2, 1, 0, 3, 5, 4], 0, id="only ones move"),
        pytest.param(SIX, [5, 4, 3, 2, 1, 0], 3, id="reversed"),
        pytest.param([*SIX, 2, 3], [1, 3, 5, 7, 0, 2, 4, 6], 3, id="rank 8"),
    ],
)
def test_a_transpose_moves_merged_axes(rewritten, shape, perm, transposes):
    case = between_reshapes(rewritten, f"b = Transpose<perm = {perm}>(a)", shape)
    assert_lowered(case)
    assert case.ops["Transpose"] == transposes


def test_any_order_of_axes_is_kept(rewritten):
    for perm in list(itertools.permutations(range(6)))[5::71]:
        assert_lowered(between_reshapes(rewritten, f"b = Transpose<perm = {list(perm)}>(a)"))


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("m = Mul(a, w) b = Clip(m, low)", {"w": normal(4, 1, 2), "low": 0.0}),
        ("c = Less(a, w) b = Where(c, a, w)", {"w": normal(3, 2, 1, 1, 1)}),
        ("b = Softmax<axis = 2>(a)", {}),
        ("b = LogSoftmax(a)", {}),
        ("m = ReduceMean(a, axes) b = Sub(a, m)", {"axes": [1, -1]}),
        ("b = ReduceMax<keepdims = 0>(a)", {}),
        ("u = Unsqueeze(a, axes) b = ReduceL2(u, axes)", {"axes": [2]}),
        ("p, q = Split<axis = 3>(a, sizes) b = Concat<axis = -3>(q, p)", {"sizes": [1, 3]}),
        ("b = Gather<axis = 1>(a, index)", {"index": 2}),
        ("b = Gather<axis = 3>(a, index)", {"index": [[3, 0], [1, 1]]}),
        ("b = Slice(a, one, end, axes, two)", {"one": [1], "end": [9], "axes": [-3], "two": [2]}),
        ("t = Transpose<perm = [0, 1, 2, 3, 5, 4]>(a) b = MatMul(a, t)", {}),
        ("b = MatMul(a, w)", {"w": normal(2, 5)}),
        ("u = Unsqueeze(a, axes) b = Expand(u, to)", {"axes": [4], "to": [5, 1, 1]}),
    ],
)
def test_operators_between_the_reshapes_are_lowered_too(rewritten, body, weights):
    assert_lowered(between_reshapes(rewritten, body, **weights))


def test_the_models_own_inputs_and_outputs_keep_their_shapes(rewritten):
    case = rewritten("lower_rank", f"g (float{SIX} x) => (float{SIX} y) {{ y = Relu(x) }}")
    case.assert_same()
    assert case.shapes("Relu") == [(288,)]


def test_what_is_low_or_cannot_be_merged_is_left(rewritten):
    assert between_reshapes(rewritten, "b = Transpose(a)", SIX[:5]).done.idle
    assert between_reshapes(rewritten, "b = Mul(a, w)", w=normal(3, 1, 4, 1, 2)).done.idle


@needs_qnn
def test_the_npu_takes_the_result(rewritten):
    body = "t = Transpose(a) m = Mul(t, w) s = Softmax<axis = 2>(m) b = ReduceSum(s, axes)"
    between_reshapes(rewritten, body, w=normal(2, 3, 2), axes=[1, 3]).assert_same_on_npu()
