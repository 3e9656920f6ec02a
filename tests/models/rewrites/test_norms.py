import numpy as np
import pytest
from helpers import needs_qnn, normal

MEAN = "s = Pow(x, two) m = ReduceMean(s, axes) e = Add(m, epsilon)"
NORMS = {
    "rms": f"{MEAN} r = Sqrt(e) y = Div(x, r)",
    "reciprocal": f"{MEAN} r = Sqrt(e) i = Reciprocal(r) y = Mul(i, x)",
    "one over": f"{MEAN} r = Sqrt(e) i = Div(one, r) y = Mul(x, i)",
    "power": f"{MEAN} i = Pow(e, root) y = Mul(x, i)",
    "sum": "s = Mul(x, x) m = ReduceSum(s, axes) e = Max(m, epsilon) r = Sqrt(e) y = Div(x, r)",
    "l2": "r = ReduceL2(x, axes) c = Clip(r, epsilon) e = Expand(c, shape) y = Div(x, e)",
}


def norm(rewritten, body):
    rows = normal(3, 512) * np.float32([[0.01], [1], [3000]])
    numbers = {"one": 1.0, "two": 2.0, "root": -0.5, "epsilon": 1e-6}
    graph = f"g (float[3, 512] x) => (float[3, 512] y) {{ {body} }}"
    return rewritten("rescale_norms", graph, x=rows, axes=[-1], shape=[3, 512], **numbers)


@pytest.mark.parametrize("form", NORMS)
def test_a_norm_is_given_a_scaled_input_and_keeps_its_answer(rewritten, form):
    case = norm(rewritten, NORMS[form])
    case.assert_same()
    assert [node.op_type for node in case.graph.consumers["x"]] == ["Abs", "Div"]


@pytest.mark.parametrize(
    "body",
    [
        f"{MEAN} y = Div(x, e)",
        f"{MEAN} r = Sqrt(e) y = Mul(x, r)",
        f"{MEAN} r = Sqrt(e) y = Div(r, x)",
        f"{MEAN} r = Sqrt(e) q = Mul(r, r) y = Div(x, q)",
        f"{MEAN} r = Sqrt(e) n = Div(x, r) y = Add(n, r)",
        "r = ReduceL2(x, axes) c = Clip(r, epsilon, two) y = Div(x, c)",
        "r = ReduceL2(x, axes) c = Add(r, one) y = Div(x, c)",
    ],
)
def test_what_depends_on_the_scale_is_left(rewritten, body):
    assert norm(rewritten, body).done.idle


@needs_qnn
@pytest.mark.parametrize("form", ["rms", "l2"])
def test_it_no_longer_overflows_on_the_npu(rewritten, form):
    norm(rewritten, NORMS[form]).assert_same_on_npu()


@needs_qnn
@pytest.mark.parametrize("kind", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_a_fused_norm_needs_no_help(rewritten, kind):
    graph = f"g (float[3, 64] x) => (float[3, 64] y) {{ y = {kind}(x, w) }}"
    case = rewritten("rescale_norms", graph, x=3000 * normal(3, 64), w=normal(64))
    assert case.done.idle
    case.assert_same_on_npu()
