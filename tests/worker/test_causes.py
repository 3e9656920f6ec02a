"""Each broken model fails the gate with its own cause, and passes once its advice is followed."""

from types import SimpleNamespace

import numpy as np
import pytest
import troubled_models as troubled
from helpers import CPU, NPU, needs_qnn, normal, plan_of, run_plan
from onnxruntime.quantization import quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

pytestmark = pytest.mark.slow


def outcomes(sweeps, devices=(CPU,), **more):
    """Each row's status, and the finding that explains an inaccurate one."""
    view = run_plan(plan_of(sweeps, devices, **more))
    first = view.findings[view.findings["rank"] == 1]
    rows = list(view.summary.itertuples())
    wrong = [
        next(first.loc[[row.Index]].itertuples()) for row in rows if row.status == "inaccurate"
    ]
    assert all(finding.next_step in rows[finding.Index].reason for finding in wrong)
    return [row.status for row in rows], wrong, rows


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
        assert (finding.kind, "Concat 'join'" in finding.detail) == ("unlike_ranges", True)
        assert "--outputs boxes,scores" in finding.next_step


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
    assert all("Concat 'join'" in finding.detail for finding in findings)
    assert all("--outputs f0,f1" in finding.next_step for finding in findings)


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
    assert (statuses, finding.kind) == (["inaccurate"], "near_ties")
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
    sweeps = [quantized_elsewhere(one) for one in (*models, troubled.attention("mild", low=-30))]
    statuses, findings, _ = outcomes([*sweeps, {"model": models, "schemes": "u8"}])
    assert statuses == [*["inaccurate"] * 4, *["ok"] * 5]
    assert {finding.kind for finding in findings} == {"mask_constant"}
    assert "of -3.4e+38 comes from Mul 'mask'" in findings[0].detail
    assert "of -infinity comes from Where 'mask'" in findings[2].detail
    assert "of -10,000 comes from the input 'attention_mask'" in findings[3].detail


def test_a_mask_of_a_thousand_is_enough_to_spoil_8_bits():
    _, (finding,), _ = outcomes([quantized_elsewhere(troubled.attention(low=-1000))])
    assert "A mask constant of -1,000 comes from Mul 'mask'" in finding.detail


def test_outliers_are_told_apart_in_activations_and_in_weights():
    sweeps = [
        {"model": troubled.outlier_channel(), "schemes": ["u8_per_channel", "a16w16"]},
        {"model": troubled.outlier_weights(), "schemes": ["u8", "u8_per_channel"]},
    ]
    statuses, (activations, weights), _ = outcomes(sweeps)
    assert statuses == ["inaccurate", "ok"] * 2
    assert activations.kind == "outlier_channel"
    assert "Mul 'widen' reaches -397 at index 3 of the last axis" in activations.detail
    assert weights.kind == "outlier_weights"
    assert "Conv 'first'" in weights.detail
    assert "index 3 of axis 0" in weights.detail


@needs_qnn
def test_fp16_overflow_is_named_with_its_value_and_operator():
    np.save("x.npy", x := normal(8, 32))
    peak = np.square(x @ (100 * normal(32, 32))).max()
    models = [troubled.rms_norm(), troubled.rms_norm("scaled", 1 / 64)]
    statuses, (finding,), _ = outcomes([{"model": models, "inputs": "x.npy"}], [NPU])
    assert statuses == ["inaccurate", "ok"]
    assert finding.kind == "fp16_overflow"
    assert f"Pow 'square' reaches {str(f'{peak:,.0f}')[:7]}" in finding.detail


@needs_qnn
def test_what_fp16_cannot_hold_is_not_blamed_on_a_kernel():
    last = troubled.ints(-1)
    cases = {
        "a constant of Mul 'at' reaches 1,000,000": ("[at] y = Mul(p, c)", 1e-3, {"c": 1e6}),
        "a square inside ReduceL2 'at'": ("[at] y = ReduceL2(p, c)", 300, {"c": last}),
        "Subtract the greatest value": (
            "e = Exp(p) s = ReduceSum(e, c) y = Div(e, s)",
            8,
            {"c": last},
        ),
        "fp16 underflows": ("q = Mul(p, p) y = Sqrt(q)", 1e-4, {}),
        "fp16 holds three digits": ("q = Add(p, c) r = Relu(q) y = Sub(r, c)", 1, {"c": 2e4}),
    }
    models = [
        troubled.after_product(f"m{n}", body, gain, **constants)
        for n, (body, gain, constants) in enumerate(cases.values())
    ]
    _, _, rows = outcomes([{"model": models}], [NPU])
    for words, row in zip(cases, rows, strict=True):
        assert words in (row.reason or row.status)


@needs_qnn
def test_a_comparison_on_its_boundary_is_named_and_a_margin_cures_it():
    models = [troubled.alignment("exact", 0.0), troubled.alignment("margin", 0.5)]
    statuses, (finding,), _ = outcomes([{"model": models}], [NPU])
    assert (statuses, finding.kind) == (["inaccurate", "fallback"], "near_ties")
    assert "close until Less 'align'" in finding.detail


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
    sweeps.append({"model": models[0], "outputs": ["c", "y"]})
    statuses, (fused, pooled, _), _ = outcomes(sweeps, [NPU])
    assert statuses == ["inaccurate", "ok", "inaccurate", "inaccurate", "ok"]
    assert {fused.kind, pooled.kind} == {"kernel"}
    assert "(Conv and Softplus), but not fused in fp16. It is right in int8" in fused.detail
    assert fused.next_step == "Use the scheme u8."
    assert "gets AveragePool 'last' wrong in fp16. It misses the gate in int8 too" in pooled.detail


@pytest.mark.parametrize("gate", [{"min_snr_db": 60}, {"min_cosine": 0.999999}])
def test_a_strict_gate_still_gets_a_cause_and_a_next_step(gate):
    sweep = {"workload": "linear", "params": {"m": 8, "n": 32, "k": 32}, "schemes": ["u8", "fp32"]}
    statuses, (finding,), _ = outcomes([sweep], accuracy=gate)
    assert statuses == ["inaccurate", "ok"]
    assert (finding.kind, finding.next_step) == ("rounding", "Use 16-bit activations (a16w8).")
