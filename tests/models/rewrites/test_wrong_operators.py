import numpy as np
import pytest
from helpers import needs_qnn, normal

TINY = np.float32([-0.0, 0, 1e-9, 0.01, 0.5, 1, 2])
WHOLE = np.int64([22121, -22121, 70001, -7, 4096, 0, 14, -2049])
DIVISORS = np.int64([80, 80, -7, -2, 64, 5, -7, 3000])
IMAGE = normal(1, 4, 6, 7)
STRETCH = np.float32([1, 1, 1.5, 1.7])
POOL = "y = AveragePool<kernel_shape = [3, 3], {}>(x)"
# The body, the inputs and the constants of a graph that the emulator gets wrong, or refuses.
WRONG = {
    "square": ("y = Pow(x, e)", {"x": -TINY}, {"e": 2.0}),
    "integer exponent": ("y = Pow(x, e)", {"x": -TINY}, {"e": 5}),
    "root": ("y = Pow(x, e)", {"x": TINY}, {"e": 0.5}),
    "fraction": ("y = Pow(x, e)", {"x": TINY}, {"e": 0.3}),
    "live exponent": ("y = Pow(x, e)", {"x": -TINY, "e": np.full(7, 2, np.float32)}, {}),
    "mod": ("y = Mod(x, n)", {"x": WHOLE}, {"n": 80}),
    "live mod": ("y = Mod(x, n)", {"x": WHOLE, "n": DIVISORS}, {}),
    "fmod": ("y = Mod<fmod = 1>(x, n)", {"x": WHOLE, "n": DIVISORS}, {}),
    "cast": ("y = Cast<to = 9>(x)", {"x": WHOLE}, {}),
    "one hot": ("y = OneHot(x, n, v)", {"x": np.arange(-9, 6)}, {"n": 4, "v": TINY[-2:]}),
    "gather": ("y = GatherElements(x, i)", {"x": TINY, "i": np.int64([-1, 4, -7, -2])}, {}),
    "exp": ("y = Exp(x)", {"x": np.float32([0, -1, -100, -9e3])}, {}),
    "softplus": ("c = Conv(x, w) y = Softplus(c)", {"x": IMAGE}, {"w": normal(4, 4, 1, 1)}),
    "ceil": (POOL.format("strides = [2, 2], ceil_mode = 1"), {"x": IMAGE}, {}),
    "pads": (POOL.format("pads = [2, 1, 0, 2], count_include_pad = 1"), {"x": IMAGE}, {}),
    "same": (POOL.format('strides = [2, 2], auto_pad = "SAME_LOWER"'), {"x": IMAGE}, {}),
    "edge": ('y = Pad<mode = "edge">(x, p, , a)', {"x": IMAGE}, {"p": [-1, 2, 1, 3], "a": [-1, 2]}),
    "last block": ("p = Pad(x, n, v) y = Relu(p)", {"x": IMAGE}, {"n": [0] * 7 + [3], "v": 1.5}),
    "channels": (
        "c = Conv(x, w) p = Pad(c, n, v) y = Relu(p)",
        {"x": IMAGE},
        {"w": normal(24, 4, 1, 1), "n": [0, 0, 0, 0, 0, 4, 0, 0], "v": 1.5},
    ),
    "output padding": (
        "y = ConvTranspose<strides = [3, 3], output_padding = [2, 1], pads = [1, 0, 1, 2]>(x, w)",
        {"x": IMAGE},
        {"w": normal(4, 2, 3, 3)},
    ),
    "nearest": ("y = Resize(x, , s)", {"x": IMAGE}, {"s": STRETCH}),
    "linear": ('y = Resize<mode = "linear">(x, , s)', {"x": IMAGE}, {"s": STRETCH}),
}


def replaced(rewritten, body, inputs, constants, names="replace_wrong_ops"):
    def declared(name):
        return f"{inputs[name].dtype.name.removesuffix('32')}{list(inputs[name].shape)} {name}"

    result = "bool" if "Cast" in body else "int64" if "Mod" in body else "float"
    graph = f"g ({', '.join(map(declared, inputs))}) => ({result}[] y) {{ {body} }}"
    return rewritten(names, graph, **inputs, **constants)


@pytest.mark.parametrize("name", WRONG)
def test_an_equivalent_gives_the_same_answer(rewritten, name):
    replaced(rewritten, *WRONG[name]).assert_same()


@needs_qnn
@pytest.mark.slow
@pytest.mark.parametrize("name", WRONG)
def test_the_npu_gets_an_equivalent_right(rewritten, name):
    replaced(rewritten, *WRONG[name]).assert_same_on_npu()


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        (POOL.format("strides = [2, 2]"), {}),
        ("y = Resize(x, , s)", {"s": np.float32([1, 1, 2, 3])}),
        ('y = Resize<mode = "linear">(x, , , s)', {"s": [1, 4, 4, 10]}),
        ('y = Pad<mode = "reflect">(x, p)', {"p": [0, 0, 1, 1] * 2}),
        ("y = Pad(x, p)", {"p": [0, 0, 1, 1] * 2}),
        ("y = Pad(x, p)", {"p": [0] * 7 + [26]}),
    ],
)
def test_forms_that_the_npu_gets_right_are_left(rewritten, body, constants):
    assert replaced(rewritten, body, {"x": IMAGE}, constants).done.idle


@pytest.mark.parametrize(("name", "op_type"), [("integer exponent", "Pow"), ("fmod", "Mod")])
def test_a_refused_operator_comes_to_the_npu_in_a_form_that_is_right(rewritten, name, op_type):
    case = replaced(rewritten, *WRONG[name], "replace_ops")
    case.assert_same()
    assert op_type not in case.ops


def test_replace_ops_leaves_the_wrong_operators_that_it_did_not_bring(rewritten):
    case = replaced(rewritten, "a = Sinh(x) y = Pow(a, e)", {"x": TINY}, {"e": 2.0}, "replace_ops")
    assert (case.ops["Sinh"], case.ops["Pow"]) == (0, 1)


def test_a_rewrite_is_not_idle_if_an_earlier_one_did_its_work(rewritten):
    body, names = "s = Pow(x, e) y = Log(s)", "rescale_values+replace_wrong_ops+conv_2d"
    case = replaced(rewritten, body, {"x": IMAGE * 1000}, {"e": 2.0}, names)
    assert case.done.idle == ["conv_2d"]
