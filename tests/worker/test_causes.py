"""Each broken model fails the gate with its own cause, and passes once its advice is followed."""

from types import SimpleNamespace

import numpy as np
import pytest
import troubled_models as troubled
from helpers import CPU, NPU, needs_qnn, normal, plan_of, remedies_of, run_plan
from onnxruntime.quantization import quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config


def outcomes(sweeps, devices=(CPU,), **more):
    """Each row's status, and the finding that explains an inaccurate one."""
    view = run_plan(plan_of(sweeps, devices, **more))
    first = view.findings[view.findings["rank"] == 1]
    rows = list(view.summary.itertuples())
    wrong = [
        next(first.loc[[row.Index]].itertuples()) for row in rows if row.status == "inaccurate"
    ]
    for finding in wrong:
        assert finding.next_step.split(" This was not tried")[0] in rows[finding.Index].reason
    return [row.status for row in rows], [row.finding for row in wrong], rows


def cause(finding, *names):
    return finding.kind, *map(finding.get, names)


def quantized_elsewhere(model):
    """A sweep of the model in 8 bits, with its mask as it is. Our own schemes would clamp that."""
    feed, target = {"x": normal(1, 16, 32)}, f"{model}.u8.onnx"
    shown, added = np.arange(16)[None] < 12, "added" in model
    feed["attention_mask"] = np.float32(np.where(shown, 0, -1e4)) if added else np.int64(shown)
    reader = SimpleNamespace(get_next=[None, feed].pop)
    quantize(model, target, get_qnn_qdq_config(model, reader))
    return {"model": target, "reference": model}


def test_scores_beside_pixels_collapse_until_they_get_their_own_output():
    model = {"model": troubled.detector()}
    sweeps = [
        model | {"schemes": ["u8", "u8_io", "a16w8"]},
        model | {"schemes": "u8", "outputs": ["boxes", "scores"]},
    ]
    statuses, findings, rows = outcomes(sweeps)
    assert statuses == ["inaccurate", "inaccurate", "ok", "ok"]
    assert rows[0].snr_db > 30 > 0 > rows[0].part_snr_db
    assert rows[0].worst_part == "y: indices 4 to 13 of axis 2"
    for finding in findings:
        assert cause(finding, "op_type", "name") == ("unlike_ranges", "Concat", "join")
        assert ("outputs", ("boxes", "scores")) in remedies_of(finding)


BOXES = (4, 640, 0)


def test_each_tensor_that_an_output_joins_is_judged_as_if_it_were_alone():
    models = [
        troubled.fields("classes", BOXES, (1, 1, 0), (1, 12, 0)),
        troubled.fields("ladder", (24, 640, 0), (1, 100, 0), (1, 12, 0), (1, 1, 0)),
        troubled.fields("one_box", BOXES, (1, 1, 0), rows=1),
        troubled.fields("offset", BOXES, (2, 1, 300)),
    ]
    normalised = troubled.fields("normalised", (4, 1, 0), (10, 0.002, 0))
    sweeps = [
        {"model": models, "schemes": ["u8", "a16w16"]},
        {"model": normalised, "schemes": "u8"},
    ]
    statuses, findings, _ = outcomes(sweeps)
    assert statuses == [*["inaccurate", "ok"] * 4, "ok"]
    for finding in findings:
        assert cause(finding, "name") == ("unlike_ranges", "join")
        assert dict(remedies_of(finding))["outputs"][:2] == ("f0", "f1")


def test_small_values_within_0_to_1_are_a_tail_only_after_a_softmax_or_the_like():
    gains = np.repeat([1, 0.001], 16).astype(np.float32)
    models = [
        troubled.after_product("units", "s = Sigmoid(p) y = Mul(s, gains)", gains=gains),
        troubled.after_product("rare", "z = Add(p, prior) y = Sigmoid(z)", prior=np.log(gains)),
    ]
    assert outcomes([{"model": models, "schemes": "u8"}])[0] == ["inaccurate", "ok"]


def test_decisions_that_flip_in_near_ties_are_told_to_set_their_own_gate():
    body = "n = Neg(p) y = Greater(n, c)"
    model = troubled.after_product("m", body, output="bool[32, 32] y", c=0.01)
    sweeps, strict = [{"model": model, "schemes": "u8"}], {"min_snr_db": 30}
    statuses, (finding,), _ = outcomes(sweeps, accuracy=strict)
    assert (statuses, finding.kind) == (["inaccurate"], "near_ties.output")
    assert outcomes(sweeps, accuracy=strict | {"min_exact_agreement": 0.9})[0] == ["ok"]


def test_a_calibration_that_is_too_wide_or_too_narrow_is_named():
    for name, gain in (("test", 1), ("wide", 500), ("narrow", 0.1)):
        np.save(f"{name}.npy", gain * normal(32, 32))
    sweep = {"model": troubled.after_product("m", "y = Neg(p)"), "inputs": "test.npy"}
    files = ("wide.npy", "narrow.npy", "test.npy")
    statuses, findings, _ = outcomes([sweep | {"schemes": "u8", "calibration": f} for f in files])
    assert statuses == ["inaccurate", "inaccurate", "ok"]
    assert [finding.kind for finding in findings] == ["wide_range", "clipping"]


def test_a_float_model_that_differs_from_its_reference_is_not_blamed_on_rounding():
    model, reference = (troubled.after_product(op, f"y = {op}(p)") for op in ("Relu", "Abs"))
    _, (finding,), _ = outcomes([{"model": model, "reference": reference}])
    assert finding.kind == "other_model"


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_huge_mask_constant_is_found_in_any_spelling_with_seeded_inputs():
    spellings = {
        "lowest": {},
        "bert": {"low": -1e9},
        "where": {"how": "where", "low": -np.inf},
        "added": {"how": "added"},
    }
    models = [troubled.attention(name, **how) for name, how in spellings.items()]
    sweeps = list(map(quantized_elsewhere, [*models, troubled.attention("mild", low=-30)]))
    statuses, findings, rows = outcomes([*sweeps, {"model": models, "schemes": "u8"}])
    assert statuses == [*["inaccurate"] * 4, *["ok"] * 5]
    assert [cause(finding, "place", "value") for finding in findings] == [
        ("mask_constant", "Mul 'mask'", pytest.approx(troubled.LOWEST, rel=1e-3)),
        ("mask_constant", "Mul 'mask'", pytest.approx(-1e9, rel=1e-3)),
        ("mask_constant", "Where 'mask'", None),
        ("mask_constant", "the input 'attention_mask'", pytest.approx(-1e4, rel=1e-3)),
    ]
    assert "of -infinity comes from Where 'mask'" in rows[2].reason


def test_a_mask_of_a_thousand_is_enough_to_spoil_8_bits():
    _, (finding,), _ = outcomes([quantized_elsewhere(troubled.attention(low=-1000))])
    assert cause(finding, "name", "value") == ("mask_constant", "mask", pytest.approx(-1e3, abs=5))


@pytest.mark.parametrize("body", ["y = Softplus(p)", "q = Add(p, c) y = Mul(q, s)"])
def test_what_a_layer_computes_is_no_mask_however_far_below_zero(body):
    graph = f"""g (float[64, 32] x) => (float[64, 32] z) {{
        e = Sigmoid(x) p = MatMul(e, w) {body} z = Tanh(y) }}"""
    w = normal(32, 32) / 6
    w[:, 3] = -100
    model = troubled.saved("deep", graph, w=w, c=normal(32), s=np.float32(0.9))
    _, (finding,), _ = outcomes([{"model": model, "schemes": "u8_per_channel"}])
    assert cause(finding, "where") == ("outlier_channel", "index 3 of the last axis")


def test_outliers_are_told_apart_in_activations_and_in_weights():
    sweeps = [
        {"model": troubled.outlier_channel(), "schemes": ["u8_per_channel", "a16w16"]},
        {"model": troubled.outlier_weights(), "schemes": ["u8", "u8_per_channel"]},
    ]
    statuses, (activations, weights), _ = outcomes(sweeps)
    assert statuses == ["inaccurate", "ok"] * 2
    assert cause(activations, "name") == ("outlier_channel", "widen")
    assert activations.get("where") == "index 3 of the last axis"
    assert activations.get("value") == pytest.approx(-397, abs=0.5)
    assert cause(weights, "name", "where") == ("outlier_weights", "first", "index 3 of axis 0")


@needs_qnn
def test_fp16_overflow_is_named_with_its_value_and_operator():
    np.save("x.npy", x := normal(8, 32))
    peak = np.square(x @ (100 * normal(32, 32))).max()
    models = [troubled.rms_norm(), troubled.rms_norm("scaled", 1 / 64)]
    statuses, (finding,), _ = outcomes([{"model": models, "inputs": "x.npy"}], [NPU])
    assert statuses == ["inaccurate", "ok"]
    assert cause(finding, "name", "value") == ("fp16_overflow", "square", pytest.approx(peak, 1e-3))
    assert remedies_of(finding) == [("rewrites", "rescale_norms")]


@needs_qnn
def test_what_fp16_cannot_hold_is_not_blamed_on_a_kernel():
    last, product = troubled.ints(-1), troubled.after_product
    models = [
        product("constant", "[at] y = Mul(p, c)", 1e-3, c=1e6),
        product("square", "[at] y = ReduceL2(p, c)", 300, c=last),
        product("exp", "e = Exp(p) s = ReduceSum(e, c) y = Div(e, s)", 8, c=last),
        product("small", "q = Mul(p, p) y = Sqrt(q)", 1e-4),
        product("offset", "q = Add(p, c) r = Relu(q) y = Sub(r, c)", c=2e4),
    ]
    _, (constant, square, exp, small, offset), _ = outcomes([{"model": models}], [NPU])
    assert cause(constant, "name", "constant", "value") == ("fp16_overflow", "at", True, 1e6)
    assert cause(square, "name", "squared") == ("fp16_overflow", "at", True)
    assert cause(exp, "exp") == ("fp16_overflow", True)
    assert (small.topic, offset.kind) == ("fp16_underflow", "fp16_cancellation")
    for finding in (constant, square, small):
        assert remedies_of(finding) == [("rewrites", "rescale_values")]
    assert remedies_of(exp) == remedies_of(offset) == []


@needs_qnn
def test_a_remedy_is_named_only_where_it_can_cure():
    np.savez("x.npz", x=normal(4, 16), i=np.arange(64).reshape(4, 16) * 701)
    bodies = {
        "lookup": "[at] m = Mod(i, n) g = Gather(w, m) y = Add(g, x)",
        "output": "a = Mul(x, big) b = Mul(a, a) c = Cast<to = 1>(i) [at] y = Add(b, c)",
    }
    constants = {"n": np.int64(97), "w": normal(97), "big": np.float32(900)}
    graph = "g (float[4, 16] x, int64[4, 16] i) => (float[] y) {{ {} }}"
    models = [troubled.saved(name, graph.format(bodies[name]), **constants) for name in bodies]
    _, (lookup, output), _ = outcomes([{"model": models, "inputs": "x.npz"}], [NPU])
    assert cause(lookup, "origin") == ("kernel", "Mod 'at'")
    assert remedies_of(lookup) == [("rewrites", "replace_wrong_ops")]
    assert cause(output, "name", "edge") == ("fp16_overflow", "at", True)
    assert remedies_of(output) == []


@needs_qnn
def test_a_comparison_on_its_boundary_is_named_and_a_margin_cures_it():
    models = [troubled.alignment("exact", 0.0), troubled.alignment("margin", 0.5)]
    statuses, (finding,), _ = outcomes([{"model": models}], [NPU])
    assert statuses == ["inaccurate", "fallback"]
    assert cause(finding, "name") == ("near_ties", "align")


@needs_qnn
def test_a_kernel_that_is_wrong_in_one_precision_points_to_the_scheme_that_is_right():
    # Both are faults of QNN 2.51's emulator.
    graph = "g (float[1, 8, 12, 12] x) => (float[] y) {{ c = Conv(x, w) [last] y = {}(c) }}"
    pool = (
        "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], ceil_mode = 1, strides = [2, 2]>"
    )
    models = [
        troubled.saved(name, graph.format(last), w=normal(8, 8, 1, 1) / 3)
        for name, last in (("fused", "Softplus"), ("pool", pool))
    ]
    sweeps = [{"model": models, "schemes": ["fp32", "u8"]}]
    sweeps.append({"model": models[0], "rewrites": "replace_wrong_ops"})
    statuses, (fused, pooled, _), _ = outcomes(sweeps, [NPU])
    assert statuses == ["inaccurate", "ok", "inaccurate", "inaccurate", "ok"]
    assert cause(fused, "op_types") == ("kernel.fused", ("Conv", "Softplus"))
    assert (fused.get("used"), fused.get("right")) == ("fp16", "int8")
    assert remedies_of(fused) == [("rewrites", "replace_wrong_ops"), ("schemes", "u8")]
    assert cause(pooled, "origin") == ("kernel", "AveragePool 'last'")
    assert (pooled.get("used"), pooled.get("others")) == ("fp16", ("int8",))


@pytest.mark.parametrize("gate", [{"min_snr_db": 60}, {"min_cosine": 0.999999}])
def test_a_strict_gate_still_gets_a_cause_and_a_next_step(gate):
    sweep = {"workload": "linear", "params": {"m": 8, "n": 32, "k": 32}, "schemes": ["u8", "fp32"]}
    statuses, (finding,), _ = outcomes([sweep], accuracy=gate)
    assert statuses == ["inaccurate", "ok"]
    assert (finding.kind, remedies_of(finding)) == ("rounding", [("schemes", "a16w8")])
