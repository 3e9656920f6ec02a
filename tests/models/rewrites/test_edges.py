import numpy as np
import pytest
from helpers import normal

LEVEL = """b{0} = Conv({0}, wb) box{0} = Mul(b{0}, pixels) c{0} = Conv({0}, wc)
    score{0} = Sigmoid(c{0}) both{0} = Concat<axis = 1>(box{0}, score{0})
    flat{0} = Reshape(both{0}, rows)"""


def detector(rewritten, end, pixels=640.0):
    graph = f"""g (float[1, 3, 4, 4] p, float[1, 3, 2, 2] q) => (float[a, b, c] y) {{
        {LEVEL.format("p")} {LEVEL.format("q")} {end} }}"""
    weights = {"wb": normal(4, 3, 1, 1), "wc": normal(6, 3, 1, 1, seed=1)}
    return rewritten("split_outputs", graph, pixels=pixels, rows=[1, 10, -1], **weights)


@pytest.mark.parametrize(
    ("end", "axis"),
    [
        ("y = Identity(flatp)", 1),
        ("y = Transpose<perm = [0, 2, 1]>(flatp)", 2),
        ("y = Concat<axis = 2>(flatp, flatq)", 1),
    ],
)
def test_boxes_and_scores_become_two_outputs(rewritten, end, axis):
    case = detector(rewritten, end)
    boxes, scores = case.answers()
    assert case.graph.outputs == ["y_part_1", "y_part_2"]
    assert case.done.continues == {"y_part_2": axis}
    assert (boxes.shape[axis], scores.shape[axis]) == (4, 6)
    np.testing.assert_allclose(np.concatenate([boxes, scores], axis), *case.expected, rtol=1e-4)
    # No tensor holds both any more, so each can have a scale of its own.
    assert all(10 not in shape for shape in case.shapes())


def test_parts_of_like_range_stay_together(rewritten):
    assert detector(rewritten, "y = Identity(flatp)", pixels=0.5).done.idle


def test_a_part_may_be_an_input_or_an_output_too(rewritten):
    graph = """g (float[2, 3] x) => (float[2, 3] big, float[2, 9] y) {
        big = Mul(x, gain) y = Concat<axis = -1>(x, x, big) }"""
    case = rewritten("split_outputs", graph, gain=100.0)
    big, *parts = case.answers()
    assert case.graph.outputs == ["big", "y_part_1", "y_part_2"]
    np.testing.assert_array_equal(big, case.expected[0])
    np.testing.assert_array_equal(np.concatenate(parts, 1), case.expected[1])


def test_images_come_and_go_with_their_channels_last(rewritten):
    graph = """g (float[1, 3, 4, 5] x) => (float[1, 2, 4, 5] y, float[1, 40] z) {
        s = Mul(x, gain) c = Conv(s, w) y = Relu(c) z = Flatten(y) }"""
    case = rewritten("channels_last", graph, gain=2.0, w=normal(2, 3, 1, 1))
    y, z = case.answers(x=case.feed["x"].transpose(0, 2, 3, 1))
    assert case.done.channels_last == {"x", "y"}
    assert case.shapes("Transpose") == [(1, 3, 4, 5), (1, 4, 5, 2)]
    assert (case.graph.inputs, case.graph.outputs) == (["x"], ["y", "z"])
    np.testing.assert_array_equal(y.transpose(0, 3, 1, 2), case.expected[0])
    np.testing.assert_array_equal(z, case.expected[1])


def test_split_parts_stay_in_step_when_channels_move(rewritten):
    graph = """g (float[1, 3, 4, 5] x) => (float[1, 3, 4, 5] y) {
        b = Conv(x, wb) c = Conv(x, wc) y = Concat<axis = 1>(b, c) }"""
    weights = {"wb": 100 * normal(2, 3, 1, 1), "wc": normal(1, 3, 1, 1)}
    case = rewritten("split_outputs+channels_last", graph, **weights)
    parts = case.answers(x=case.feed["x"].transpose(0, 2, 3, 1))
    assert (case.done.channels_last, case.done.continues) == ({"x"}, {"y_part_2": 1})
    np.testing.assert_array_equal(np.concatenate(parts, 1), *case.expected)


def test_a_tensor_that_meets_no_convolution_is_no_image(rewritten):
    graph = "g (float[1, 3, 4, 5] x) => (float[1, 3, 4, 5] y) { y = Softmax(x) }"
    assert len(rewritten("split_outputs+channels_last", graph).done.idle) == 2


def test_a_long_chain_of_branches_is_searched_once(rewritten):
    steps = " ".join(f"s{i} = Tanh(x{i}) x{i + 1} = Mul(x{i}, s{i})" for i in range(40))
    graph = f"g (float[1, 3, 4, 5] x0) => (float[1, 3, 4, 5] x40) {{ {steps} }}"
    assert rewritten("channels_last", graph).done.idle
