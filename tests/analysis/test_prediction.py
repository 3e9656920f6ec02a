from dataclasses import replace

import pandas as pd
import pytest
from made_up import CPU, EMULATOR, NPU, basis, compiled, result, study

from npubench.analysis import fit
from npubench.analysis.prose.headlines import headlines
from npubench.analysis.view import View
from npubench.backends.catalog import BACKENDS
from npubench.backends.qnn import PREDICTOR
from npubench.finding import Finding
from npubench.store.records import Estimate, Operator, PredictorInputs, Workload
from npubench.store.results import Imported, Reading

RESNET18_MACS = 1_814_073_344


def on(device, chip=None, **options):
    target = replace(device.target, chip=chip or device.target.chip, options=options)
    return replace(device, name=f"{device.name} {chip}" if chip else device.name, target=target)


def row_of(cell):
    (row,) = View(study(cell)).summary.itertuples()
    return row


def test_a_prediction_is_the_shipped_formula_with_its_band():
    row, own = row_of(compiled(EMULATOR, basis=basis())), fit.shipped(PREDICTOR).chips["x_elite"]
    c = own.coefficients
    expected = c["call"] + 2 * c["estimate_int8"] + 4 * c["gmacs_int8"] + 0.15 * c["io_mb"]
    assert (row.predicted_ms, row.predicted_for) == (pytest.approx(expected), "x_elite")
    assert row.predicted_hi_ms == pytest.approx(expected * own.bands["no attention"])
    assert row.predicted_lo_ms == pytest.approx(expected / own.bands["no attention"])
    assert pd.isna([row.prediction_reason, row.latency_ms, row.gops, row.peak_pct]).all()


def test_attention_widens_the_band():
    plain, attending = (row_of(compiled(EMULATOR, basis=basis(attention=a))) for a in (False, True))
    assert attending.predicted_ms == plain.predicted_ms
    assert attending.predicted_hi_ms > plain.predicted_hi_ms


ON_CPU = (
    Operator(name="a", op_type="Conv", on_cpu=False),
    Operator(name="b", op_type="Det", on_cpu=True),
)


@pytest.mark.parametrize(
    ("precision", "ends"),
    [
        ("int8+int16xint8", ["int8", "int16xint8"]),
        ("int16xint8+int16", ["int16xint8", "fp16"]),
        ("int16", ["int16xint8", "fp16"]),
    ],
)
def test_mixed_precision_is_predicted_as_its_slower_end_in_a_band_that_covers_both(precision, ends):
    mixed, *pure = (
        row_of(compiled(EMULATOR, basis=basis(), precision=own)) for own in (precision, *ends)
    )
    low, high = sorted(pure, key=lambda row: row.predicted_ms)
    assert low.predicted_ms < mixed.predicted_ms == high.predicted_ms
    assert (mixed.predicted_lo_ms, mixed.predicted_hi_ms) == (
        low.predicted_lo_ms,
        high.predicted_hi_ms,
    )
    assert " or ".join(ends) in mixed.prediction_note
    assert pd.isna(low.prediction_note)


def test_with_a_trivial_fallback_the_npus_part_is_predicted_and_said_to_be_that():
    partly = compiled(EMULATOR, basis=basis(left_to_cpu=("Det 'b'",)), operators=ON_CPU)
    row, whole = row_of(partly), row_of(compiled(EMULATOR, basis=basis()))
    assert (row.status, row.predicted_ms) == ("fallback", whole.predicted_ms)
    assert "leaves out Det 'b'" in row.prediction_note
    said = headlines(View(study(partly)))["predictions"]
    assert row.prediction_note in said
    assert "advertised" not in said


@pytest.mark.parametrize(
    ("device", "check", "words"),
    [
        (EMULATOR, {"basis": basis(depth=1)}, "convolutions and matrix products is 1"),
        (EMULATOR, {"basis": basis(io_bytes=100_000_000)}, "50 MB for each estimated ms"),
        (EMULATOR, {"basis": basis(ms=90.0, io_bytes=300_000_000)}, "outputs are 300 MB,"),
        (EMULATOR, {"basis": basis(ms=0.01, io_bytes=100)}, "estimate is 0.010 ms"),
        (EMULATOR, {"basis": basis(ms=900.0)}, "estimate is 900 ms"),
        (EMULATOR, {"basis": basis(batch=2)}, "batch size is 2"),
        (EMULATOR, {"basis": basis(compiler="1.0.0")}, "not 1.0.0"),
        (EMULATOR, {"basis": basis(macs=None)}, "can't be inferred"),
        (EMULATOR, {"basis": basis(), "precision": "int16xint4"}, "computes in int16xint4"),
        (EMULATOR, {"basis": basis(), "precision": "int8+int8xint4"}, "in int8+int8xint4"),
        (EMULATOR, {"basis": basis(), "operators": ON_CPU}, "falls back to the CPU"),
        (
            EMULATOR,
            {"basis": basis(uncosted_kernels=9000, uncosted_in="Softmax 's'")},
            "Softmax 's'",
        ),
        (
            EMULATOR,
            {"basis": basis(uncosted_kernels=1, uncosted_products=1, uncosted_in="Conv 'c'")},
            "in Conv 'c', so the estimate leaves out arithmetic",
        ),
        (EMULATOR, {}, "earlier release"),
        (EMULATOR, {"operators": ()}, "did not compile"),
        (on(EMULATOR, vtcm_mb="4"), {"basis": basis()}, "vtcm_mb of 8"),
        (on(EMULATOR, backend_path="other.so"), {"basis": basis()}, "backend_path"),
        (on(EMULATOR, "sa8797"), {"basis": basis()}, "published for the SA8797"),
        (on(EMULATOR, "7gen4"), {"basis": basis(), "precision": "fp16"}, "7 Gen 4 in fp16"),
        (
            replace(NPU, target=replace(NPU.target, chip=None)),
            {"basis": basis()},
            "none that npubench knows",
        ),
    ],
)
def test_outside_what_was_validated_there_is_a_reason_and_no_number(device, check, words):
    row = row_of(compiled(device, **check))
    assert words in row.prediction_reason
    assert pd.isna([row.predicted_ms, row.predicted_hi_ms, row.predicted_for]).all()


def test_a_few_kernels_with_no_cost_do_not_stop_a_prediction():
    whole, few = (row_of(compiled(EMULATOR, basis=basis(uncosted_kernels=n))) for n in (0, 9))
    assert few.predicted_ms == whole.predicted_ms


def test_a_device_that_is_no_snapdragon_needs_no_reason():
    assert pd.isna(row_of(result(CPU, 8)).prediction_reason)


def test_a_chip_with_two_names_gets_the_measured_ones_prediction():
    assert row_of(compiled(on(EMULATOR, "qcs9100"), basis=basis())).predicted_for == "qcs9075"


def test_one_compile_gives_every_chip_once():
    cells = [compiled(on(EMULATOR, chip), basis=basis()) for chip in ("sa8797", "8gen3")]
    view = View(study(*cells))
    chips = view.predictions.set_index("chip")["predicted_ms"]
    assert list(chips.index) == list(fit.shipped(PREDICTOR).chips)
    assert chips["8gen3"] == view.summary["predicted_ms"][1]
    assert chips["8elite_gen5"] < chips["8gen3"] < chips["8gen1"] < chips["qcs6490"]


def test_a_missing_prediction_and_a_missing_estimate_are_in_the_headlines():
    withheld = Estimate(withheld=Finding.of("uncosted_kernels", count=3))
    said = headlines(View(study(compiled(EMULATOR, basis=basis(depth=1), estimate=withheld))))
    assert "no prediction for the MatMul: its longest" in said["predictions"]
    assert "no estimate for the MatMul: the compiler has no" in said["estimates"]


def test_the_predicted_share_of_the_peak_stands_beside_an_imported_one():
    reading = Reading(format="published", latency_ms=12.05, macs=3_456_000_000)
    known = {"params": {}, "device": "laptop", "source": "a post", "mae": None, "reading": reading}
    theirs = Imported(workload="matmul", scheme="u8_io", chip="x_elite", **known)
    made = replace(study(compiled(EMULATOR, basis=basis())), imported=[theirs])
    answer = headlines(View(made))["predictions"]
    assert answer.startswith("A real Snapdragon X Elite is predicted to need")
    assert "others measured 1.3% of that peak for the MatMul" in answer


@pytest.mark.parametrize(
    ("ms", "mode", "words"),
    [(2.2, "burst", "about as fast"), (9, "burst", "far slower"), (9, "balanced", "To compare")],
)
def test_a_real_chip_that_is_far_slower_than_predicted_gets_a_finding(ms, mode, words):
    view = View(study(result(NPU, ms, mode=mode, basis=basis())))
    assert words in headlines(view)["normal"]
    found = view.findings[view.findings["kind"] == "slower_than_expected"]
    assert len(found) == (words == "far slower")
    assert all("measured 9.00 ms" in text and "predicted" in text for text in found["detail"])


def test_with_no_prediction_a_real_chip_is_set_beside_qualcomms_own_measurement():
    cell = result(NPU, 5, basis=PredictorInputs(withheld=Finding("compile_crashed")))
    view = View(study(replace(cell, workload=Workload(macs=RESNET18_MACS))))
    (row,) = view.summary.itertuples()
    assert (row.published_for, row.published_ms) == ("resnet18", 0.504)
    assert "9.92 times the 0.504 ms that Qualcomm published" in headlines(view)["normal"]
    assert pd.isna(row_of(replace(cell, workload=Workload(macs=RESNET18_MACS + 1))).published_ms)


def test_a_real_chip_takes_the_compile_of_another_machine():
    elsewhere = compiled(replace(EMULATOR, name="desktop"), basis=basis())
    cached = NPU.target.with_defaults({"context_cache": "1"})
    chip = replace(NPU, target=cached, traits=BACKENDS["qnn"].traits)
    times = View(study(result(chip, 2), elsewhere)).summary["predicted_ms"]
    assert times[0] == times[1] > 0


def test_a_prediction_is_never_one_side_of_a_verdict():
    view = View(study(result(CPU, 80, mode="all"), compiled(EMULATOR, basis=basis())))
    assert view.summary["predicted_ms"].notna().sum() == 1
    assert list(view.verdicts["verdict"]) == ["inconclusive"]
    assert view.verdicts["ratio"].isna().all()
