import pytest
from helpers import normal


@pytest.mark.parametrize(("name", "new_axis"), [("conv_2d", 3), ("conv_2d_wide", 2)])
def test_a_chain_of_1d_convolutions_stays_in_four_dimensions(rewritten, name, new_axis):
    graph = """g (float[1, 4, 20] x) => (float[1, 4, n] y) {
        c = Conv<pads = [2, 1], strides = [2], dilations = [2]>(x, w, b) m = Mul(c, gain)
        r = Gelu(m) p = MaxPool<kernel_shape = [2]>(r)
        y = ConvTranspose<strides = [2], output_padding = [1]>(p, w) }"""
    case = rewritten(name, graph, w=normal(6, 4, 3), b=normal(6), gain=normal(6, 1))
    case.assert_same()
    shapes = case.shapes("Conv", "Gelu", "MaxPool", "ConvTranspose")
    assert [(len(shape), shape[new_axis]) for shape in shapes] == [(4, 1)] * 4
    assert case.ops["Reshape"] == 2


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ([2, 6, 8], "y = MatMul(x, w)"),
        ([2, 6, 8], "m = MatMul(x, w) y = Add(b, m)"),
        ([6, 8], "y = Gemm<transB = 1, beta = 0.5>(x, w, b)"),
    ],
)
def test_a_linear_layer_becomes_one_convolution_with_its_bias(rewritten, shape, body):
    graph = f"g (float{shape} x) => (float{shape} y) {{ {body} }}"
    case = rewritten("linear_as_conv", graph, w=normal(8, 8), b=normal(8))
    case.assert_same()
    assert case.ops.keys() - {"Reshape", "Transpose"} == {"Conv"}


def test_2d_convolutions_and_products_of_two_inputs_are_left(rewritten):
    graph = """g (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) {
        c = Conv(x, w) y = MatMul(c, x) }"""
    case = rewritten("conv_2d+conv_2d_wide+linear_as_conv", graph, w=normal(2, 2, 1, 1))
    assert len(case.done.idle) == 3


@pytest.mark.parametrize(
    ("body", "shape", "kernel"),
    [
        ("Conv<pads = [1, 1, 1, 1]>", [1, 1500, 7, 7], (2, 1500, 7, 7)),
        ("Conv<group = 2>", [1, 3000, 7, 7], (2, 1500, 7, 7)),
        ("ConvTranspose<strides = [2, 2]>", [1, 1500, 2, 2], (1500, 2, 7, 7)),
    ],
)
def test_a_large_convolution_is_split_by_its_input_channels(rewritten, body, shape, kernel):
    graph = f"g (float{shape} x) => (float[1, 2, h, w] y) {{ y = {body}(x, k, b) }}"
    case = rewritten("split_convs", graph, k=normal(*kernel), b=100 * normal(2))
    case.assert_same()
    assert len(case.shapes("Conv", "ConvTranspose")) == 3 * shape[1] // 1500


def test_a_convolution_that_fits_is_not_split(rewritten):
    graph = "g (float[1, 512, 7, 7] x) => (float[1, 2, 1, 1] y) { y = Conv(x, k) }"
    assert rewritten("split_convs", graph, k=normal(2, 512, 7, 7)).done.idle
