"""Each broken model fails the gate with its own cause, and passes once its advice is followed."""

import numpy as np
import pytest
import troubled_models as troubled
from helpers import CPU, NPU, needs_qnn, normal, plan_of, run_plan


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


def test_a_huge_mask_constant_is_found_in_any_spelling_with_seeded_inputs():
    spellings = {
        "lowest": {},
        "bert": {"low": -1e9},
        "where": {"how": "where", "low": -np.inf},
        "added": {"how": "added"},
    }
    models = [troubled.attention(name, **how) for name, how in spellings.items()]
    sweeps = [
        {"model": models[:3], "schemes": "a16w8"},
        {"model": models[3], "schemes": "u8"},
        {"model": troubled.attention("mild", low=-30), "schemes": "a16w8"},
    ]
    statuses, findings, _ = outcomes(sweeps)
    assert statuses == [*["inaccurate"] * 4, "ok"]
    assert {finding.kind for finding in findings} == {"mask_constant"}
    assert "of -3.4e+38 comes from Mul 'mask'" in findings[0].detail
    assert "of -infinity comes from Where 'mask'" in findings[2].detail
    assert "of -10,000 comes from the input 'attention_mask'" in findings[3].detail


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
