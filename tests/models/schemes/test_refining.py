"""The fields of a scheme that lessen its error, and the work that builds share."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import NPU, needs_qnn, normal, parse, plan_of, rows_of, run_plan, save

from npubench.models import runtime
from npubench.models.graph.editor import Editor
from npubench.models.schemes import calibration, equalizing
from npubench.models.schemes.apply import Conversion
from npubench.models.schemes.catalog import SCHEMES
from npubench.models.schemes.static import quantize
from npubench.models.shared import Shared
from npubench.specs import Rules

UNEVEN = np.float32([30, 1, 1, 0.5, 1, 1, 2, 1])


def gain_db(model, field, values=(False, True), base="u8_per_channel", **sweep):
    mine = {"name": "mine", "base": base, field: list(values)}
    sweep |= {"model": save(Path("m.onnx").absolute(), model), "schemes": "mine"}
    before, after = run_plan(plan_of([sweep], schemes=[mine])).summary["scheme_snr_db"]
    return after - before


def convolutions(middle, **more):
    """The first channel of `a` is far larger than the others, and its readers make up for that."""
    graph = f"""g (float[1, 8, 6, 6] x) => (float[1, 8, 6, 6] y) {{
        a = Conv(x, w, bias) {middle} y = Conv(b, v) }}"""
    w = normal(8, 8, 1, 1) * UNEVEN[:, None, None, None]
    v = normal(8, 8, 1, 1, seed=1) / UNEVEN[:, None, None]
    return parse(graph, w=w, bias=normal(8) * UNEVEN, v=v, **more)


def test_equalizing_saves_the_small_channels():
    assert gain_db(convolutions("b = Relu(a)"), "equalize") > 8


@pytest.mark.parametrize(
    ("middle", "more", "is_equalized"),
    [
        ("r = Relu(a) b = MaxPool <kernel_shape = [1, 1]> (r)", {}, True),
        ("r = Relu(a) s = Conv(r, u) b = Add(r, s)", {"u": normal(8, 8, 1, 1)}, True),
        ("r = LeakyRelu(a) b = Conv <group = 8> (r, u)", {"u": normal(8, 1, 1, 1)}, True),
        ("r = Relu(a) b = Conv <group = 2> (r, u)", {"u": normal(8, 4, 1, 1)}, None),
        ("r = Relu(a) b = Transpose <perm = [0, 1, 3, 2]> (r)", {}, True),
        ("r = Relu(a) b = Add(r, x)", {}, False),
        ("r = Relu(a) b = Add(r, u)", {"u": normal(6)}, False),
        ("r = Relu(a) b = Clip(r, lo, hi)", {"lo": np.float32(0), "hi": np.float32(6)}, False),
        ("r = Relu(a) s = Sigmoid(r) b = Add(r, s)", {}, False),
    ],
)
def test_equalizing_never_changes_the_float_answer(own_folder, middle, more, is_equalized):
    path, feed = (
        save(own_folder / "m.onnx", convolutions(middle, **more)),
        {"x": normal(1, 8, 6, 6)},
    )
    editor = Editor(Path(path), lambda: iter([feed]), Rules())
    equalizing.equalize(editor, Path(path))
    assert editor.changed == bool(is_equalized)
    other = {"x": normal(1, 8, 6, 6, seed=5)}
    expected = runtime.run_once(runtime.open_literal(Path(path)), other)
    np.testing.assert_allclose(runtime.run_once(editor.session(), other), expected, 1e-3, 1e-3)


@pytest.mark.parametrize("base", ["a16w8_per_channel", "a16w8", "a16w4"])
@pytest.mark.parametrize(
    ("shape", "layer", "weights"),
    [
        ([1, 64, 4, 4], "y = Conv <group = 2> (x, w, b)", (64, 32, 1, 1)),
        ([16, 64], "y = Gemm <transB = 1> (x, w, b)", (64, 64)),
    ],
)
def test_bias_correction_removes_the_error_that_an_offset_in_the_input_causes(
    base, shape, layer, weights
):
    np.save("x.npy", 5 + normal(4, *shape))
    graph = f"g (float{shape} x) => (float{shape} y) {{ {layer} }}"
    model = parse(graph, w=normal(*weights), b=normal(64))
    assert gain_db(model, "bias_correction", base=base, inputs="x.npy") > 10


def test_headroom_holds_values_that_calibration_did_not_see_but_a_clip_still_clips():
    graph = """g (float[16, 32] x) => (float[16, 32] y) {
        p = MatMul(x, w) c = Clip(p, low, high) y = Add(c, p) }"""
    model = parse(graph, w=normal(32, 32), low=np.float32(0), high=np.float32(6))
    np.save("small.npy", normal(2, 16, 32))
    np.save("large.npy", 1.7 * normal(2, 16, 32))
    data = {"inputs": "large.npy", "calibration": "small.npy"}
    assert gain_db(model, "headroom", (1, 2), "a16w16", **data) > 30
    assert gain_db(model, "headroom", (1, 2), "u8", **data) == 0


def test_headroom_holds_a_score_of_the_sign_that_calibration_did_not_see():
    graph = "g (float[1, 32] x) => (float[1, 1] y) { p = MatMul(x, w) y = Add(p, b) }"
    model = parse(graph, w=np.ones((32, 1), "float32"), b=np.float32([-1]))
    np.save("below.npy", -abs(normal(4, 1, 32)))
    np.save("above.npy", abs(normal(4, 1, 32)))
    data = {"inputs": "above.npy", "calibration": "below.npy"}
    assert gain_db(model, "headroom", (1, 2), "a16w16", **data) > 50


@needs_qnn
def test_narrow_embeddings_halve_the_table_and_a_large_row_costs_the_others_nothing(own_folder):
    table = normal(8192, 64)
    table[-1] *= 40
    graph = "g (int64[1, 16] ids) => (float[1, 16, 64] y) { e = Gather(t, ids) y = MatMul(e, w) }"
    np.save("ids.npy", np.arange(64).reshape(4, 1, 16))
    model = save(own_folder / "m.onnx", parse(graph, t=table, w=normal(64, 64)))
    sweep = {"model": model, "inputs": "ids.npy", "schemes": ["a16w8", "a16w8_refined"]}
    wide, narrow = rows_of([sweep], [NPU])
    assert (narrow.status, narrow.precision) == ("ok", "int16xint8")
    assert narrow.snr_db > 35
    assert narrow.least_bytes < 0.55 * wide.least_bytes


def test_schemes_that_share_a_folder_calibrate_once_and_get_the_same_model(own_folder, monkeypatch):
    source, calls = Path(save(own_folder / "m.onnx", convolutions("b = Relu(a)"))), []
    calibrate = calibration.calibrate
    monkeypatch.setattr(calibration, "calibrate", lambda *a: calls.append(a) or calibrate(*a))

    def built(name, scheme, shared):
        (folder := own_folder / name).mkdir()
        feeds = [{"x": normal(1, 8, 6, 6)}]
        places = {"source": source, "target": folder / "q.onnx", "scratch": folder}
        quantize(
            Conversion(**places, calibration=lambda: iter(feeds), shared=shared), SCHEMES[scheme]
        )
        return onnx.load(folder / "q.onnx").graph

    shared = Shared(own_folder / "shared")
    built("first", "a16w8_refined", shared)
    second = built("second", "u8_refined", shared)
    assert len(calls) == 1
    assert second == built("alone", "u8_refined", Shared())


def test_a_widened_layer_is_judged_without_the_correction_of_its_bias(own_folder):
    graph = """g (float[16, 64] x) => (float[16, 64] y) {
        [rough] a = Gemm(x, w, b) [fine] c = Gemm(x, v, d) y = Add(a, c) }"""
    weights = {"w": normal(64, 64), "v": normal(64, 64, seed=1) / 100}
    model = save(own_folder / "m.onnx", parse(graph, **weights, b=normal(64), d=normal(64, seed=1)))
    np.save("x.npy", 3 + normal(4, 16, 64))
    mixed = {"name": "mixed", "base": "a16w8_refined", "wider": "auto"}
    sweep = {"model": model, "inputs": "x.npy", "schemes": "mixed"}
    view = run_plan(plan_of([sweep], schemes=[mixed], accuracy={"min_snr_db": 60}))
    assert view.study.results[0].model.widened == ("rough",)
