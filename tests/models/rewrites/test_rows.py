import numpy as np
import pytest
from helpers import needs_qnn, normal


@pytest.mark.parametrize("follows", [False, True])
@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        ((4, 4, 1), "strides = [1]"),
        ((6, 4, 3), "strides = [2]"),
        ((4, 4, 2), "strides = [3], pads = [0, 4]"),
        ((4, 1, 7), "group = 4, dilations = [9], pads = [40, 14]"),
        ((4, 2, 128), "group = 2, pads = [64, 64]"),
        ((4, 4, 75), "strides = [2]"),
        ((4, 4, 4), 'auto_pad = "SAME_UPPER"'),
        ((4, 4, 4), 'auto_pad = "SAME_LOWER", strides = [2]'),
    ],
)
def test_a_convolution_in_rows_gives_the_same_answer(rewritten, kernel, settings, follows):
    first = "s = Sigmoid(x)" if follows else "s = Neg(x)"
    graph = (
        f"g (float[2, 4, 401] x) => (float[2, c, n] y) {{ {first} y = Conv<{settings}>(s, w, b) }}"
    )
    case = rewritten("conv_rows", graph, w=normal(*kernel), b=normal(kernel[0]))
    case.assert_same()
    assert [shape[3] for shape in case.shapes("Conv")] == [32]


CHAIN = """g (float[1, 4, 300] x) => (float[1, 4, n] y) {
    c = Conv<pads = [1, 1]>(x, w, b) i = InstanceNormalization<epsilon = 0.5>(c, b, b)
    m = Mul(i, gain) g = Gelu(m) r = Add(g, x) y = Conv<strides = [2], pads = [1, 1]>(r, w) }"""
WEIGHTS = {"w": normal(4, 4, 3), "b": normal(4) + 3, "gain": normal(4, 1)}


@pytest.mark.parametrize("names", ["conv_rows", "conv_2d+conv_rows", "conv_2d_wide+conv_rows"])
def test_norms_and_activations_stay_in_rows(rewritten, names):
    case = rewritten(names, CHAIN, **WEIGHTS)
    case.assert_same()
    assert set(case.shapes("Gelu", "InstanceNormalization")) == {(1, 4, 10, 32)}


@needs_qnn
def test_the_npu_takes_the_rows(rewritten):
    rewritten("conv_rows", CHAIN, **WEIGHTS).assert_same_on_npu()


def test_an_operand_that_changes_with_time_keeps_its_place(rewritten):
    graph = "g (float[1, 2, 200] x) => (float[1, 2, 200] y) { c = Conv(x, w) y = Add(c, ramp) }"
    rewritten("conv_rows", graph, w=normal(2, 2, 1), ramp=np.arange(200.0, dtype="f")).assert_same()


@pytest.mark.parametrize(
    ("shape", "kernel", "settings"),
    [
        ([1, 2, 90], (2, 2, 3), "strides = [1]"),
        ([1, 2, 900], (2, 2, 3), "dilations = [256]"),
        ([1, 2, 200, 3], (2, 2, 3, 3), "strides = [1, 1]"),
    ],
)
def test_short_widely_dilated_and_2d_convolutions_are_left(rewritten, shape, kernel, settings):
    result = ", ".join("abcd"[: len(shape)])
    graph = f"g (float{shape} x) => (float[{result}] y) {{ y = Conv<{settings}>(x, w) }}"
    assert rewritten("conv_rows", graph, w=normal(*kernel)).done.idle
