"""Schemes and rewrites start from opset 21, which must compute what the user's file does."""

import numpy as np
import pytest
from helpers import normal, parse, rows_of, save

from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.simplify import simplified
from npubench.models.graph.view import opset

GROUPS = "y = GroupNormalization <num_groups = 2> (x, a, b)"
BY_GROUP = {"a": normal(2, seed=1), "b": normal(2, seed=2)}


def model_of(body, opset, **weights):
    return parse(f"g (float[2, 4, 6, 6] x) => (float[?, ?, ?, ?] y) {{ {body} }}", opset, **weights)


@pytest.mark.parametrize(
    ("body", "old", "new", "weights"),
    [
        (GROUPS, 18, 21, BY_GROUP),
        (
            "m = ReduceMax <keepdims = 0> (x) c = Greater(m, zero) y = If(c) <"
            f"then_branch = t () => (float[2, 4, 6, 6] n) {{ n{GROUPS[1:]} }},"
            "else_branch = e () => (float[2, 4, 6, 6] r) { r = Relu(x) }>",
            20,
            21,
            BY_GROUP | {"zero": np.float32(0)},
        ),
        ("y = Resize(x, s)", 10, 21, {"s": np.float32([1, 1, 0.6, 0.6])}),
        ("y = Resize(x, s)", 10, 21, {"s": np.float32([1, 1, 0.6, 1.7])}),
        ("t = Abs(s) y = Resize(x, t)", 10, 21, {"s": np.float32([1, 1, 0.6, 0.6])}),
        ("y = LayerNormalization(x, a, a)", 12, 21, {"a": normal(6)}),
        ("y = MeanVarianceNormalization(x)", 9, 21, {}),
        ("y = MeanVarianceNormalization(x)", 7, 21, {}),
        (
            'y = Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, e, e, s)',
            11,
            21,
            {"e": np.float32([]), "s": np.int64([2, 4, 9, 4])},
        ),
        ("y = ImageScaler <scale = 2.0, bias = [1.0, 2.0, 3.0, 4.0]> (x)", 8, 21, {}),
        ("y = Crop <border = [1, 2, 0, 1]> (x)", 8, 21, {}),
        ("y = Crop <border = [1, 2, 0, 0], scale = [3, 4]> (x)", 8, 21, {}),
        ("a = Affine <alpha = 2.0, beta = 3.0> (x) y = Scale <scale = 0.5> (a)", 7, 21, {}),
        ("y = DynamicSlice(x, a, b, b)", 9, 21, {"a": np.int64([1]), "b": np.int64([3])}),
        ("y = ScaledTanh <alpha = 2.0, beta = 3.0> (x)", 8, 8, {}),
    ],
)
def test_an_old_operator_keeps_its_meaning(body, old, new, weights, tmp_path):
    save(source := tmp_path / "in/m.onnx", model_of(body, old, **weights))
    result = simplified(source, tmp_path)
    feed = {"x": normal(2, 4, 6, 6)}
    before, after = (runtime.run_once(runtime.open_literal(p), feed) for p in (source, result))
    np.testing.assert_allclose(after, before, atol=1e-5)
    assert opset(files.read_model(result)) == new


def test_a_norm_with_a_scale_for_each_group_takes_the_schemes(tmp_path):
    file = save(tmp_path / "m.onnx", model_of(GROUPS, 18, **BY_GROUP))
    rows = rows_of([{"model": file, "schemes": ["fp16", "a16w8"]}])
    assert [(row.status, row.snr_db > 35) for row in rows] == [("ok", True)] * 2
