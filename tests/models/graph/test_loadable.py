import numpy as np
import pytest
from helpers import normal, parse, rows_of, save

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.loadable import in_known_opset
from npubench.models.graph.simplify import simplified
from npubench.models.graph.view import opset

X = normal(1, 2, 3, 4)
SMALL_AND_LARGE = np.float32([1e-8, -1e-4, 0.06, -0.07, 0.9, 20]).repeat(4).reshape(X.shape)


def model_of(body, version, **weights):
    graph = f"g (float[1, 2, 3, 4] x) => (float[?, ?, ?, ?] y) {{ {body} }}"
    return parse(graph, version, ir=13, **weights)


def answer(model, tmp_path, x=X):
    save(path := tmp_path / "m.onnx", model)
    return runtime.run_once(runtime.open_literal(path), {"x": x})[0]


@pytest.mark.parametrize(
    ("body", "old", "new", "right"),
    [
        ("y = Relu(x)", 29, 28, np.maximum(X, 0)),
        ("y = Relu(x)", 24, 24, np.maximum(X, 0)),
        ("a = Abs(x) y = Gemm(a, w)", 29, 28, np.abs(X) @ normal(4, 4)),
        ("y = SwiGLU(x, x)", 29, 24, X * X / (1 + np.exp(-X))),
        ("y = GlobalLpPool(x)", 29, 21, np.linalg.norm(X, axis=(2, 3), keepdims=True)),
        ("q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", 28, 27, X.round().clip(0)),
    ],
)
def test_a_model_gets_the_newest_opset_that_loads(body, old, new, right, tmp_path):
    model = in_known_opset(model_of(body, old, w=normal(4, 4), s=np.float32(1)))
    assert opset(model) == new
    np.testing.assert_allclose(answer(model, tmp_path), right, atol=1e-5)


@pytest.mark.parametrize(("op_type", "right"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_functions_near_zero_keep_their_digits(op_type, right, tmp_path):
    model = in_known_opset(model_of(f"y = {op_type}(x)", 29))
    own = answer(model, tmp_path, SMALL_AND_LARGE)
    np.testing.assert_allclose(own, right(SMALL_AND_LARGE), rtol=3e-6)


def test_an_operator_that_would_lose_its_meaning_is_named():
    body = 'r = Gemm(x, w) y = ScatterElements<reduction = "mean">(r, at, x)'
    with pytest.raises(CellError, match="and ScatterElements can't be converted from opset 29"):
        in_known_opset(model_of(body, 29, w=normal(4, 4), at=np.zeros(X.shape, np.int64)))


def test_a_file_with_large_weights_is_lowered_too(tmp_path):
    model = model_of("p = MatMul(x, w) y = GlobalLpPool(p)", 22, w=normal(4, 4096))
    (row,) = rows_of([{"model": save(tmp_path / "m.onnx", model)}])
    assert row.status == "ok"


def test_schemes_start_from_an_opset_that_can_be_quantized(tmp_path):
    save(path := tmp_path / "in/m.onnx", model_of("y = RMSNormalization(x, w)", 28, w=normal(4)))
    assert opset(files.read_model(simplified(path, tmp_path))) == 27
