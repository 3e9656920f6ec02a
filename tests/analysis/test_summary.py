from dataclasses import replace

import pytest
from made_up import CPU, NPU, accuracy_of, result, study

from npubench.analysis import details
from npubench.analysis.prose.headlines import headlines
from npubench.analysis.view import View
from npubench.store.records import Failure, Operator, Round

WRONG = accuracy_of(1.0)


def row_of(one):
    return View(study(one)).summary.iloc[0]


def speed_answer(*results):
    return headlines(View(study(*results)))["speed"]


def test_the_originals_time_gives_its_share_of_the_peak():
    row = row_of(result(NPU, 12.05))
    assert (row["gops"], row["peak_pct"]) == pytest.approx((573.6, 1.275), rel=1e-3)
    assert row["max_ms"] < 13


def test_no_peak_is_borrowed_from_another_precision_or_for_the_cpus_work():
    split = tuple(Operator(name="n", op_type="Det", on_cpu=on_cpu) for on_cpu in (True, False))
    for row in map(row_of, (result(NPU, 12, precision="fp16"), result(NPU, 12, operators=split))):
        assert row["gops"] > 0
        assert row[["peak_pct"]].isna().all()


def test_rounds_give_no_time_unless_the_check_saw_real_hardware():
    assert row_of(result(NPU, 12, evidence="emulated"))[["latency_ms", "gops"]].isna().all()


def test_a_failed_round_fails_the_cell():
    good = result(NPU, 12)
    row = row_of(replace(good, rounds=(*good.rounds, Round(failure=Failure("failed", "Crashed.")))))
    assert (row["status"], row["reason"]) == ("failed", "Crashed.")
    assert row[["latency_ms"]].isna().all()


def test_one_round_is_called_that_and_a_wrong_ladder_is_not_recommended():
    one = result(CPU, 8.0, mode="all")
    assert "one round, so no interval" in speed_answer(replace(one, rounds=one.rounds[:1]))
    results = result(NPU, 9.0, scheme="u8"), result(NPU, 1.0, accuracy=WRONG)
    steps = {"ladder": [("a", 0), ("b", 1)], "ladder_only": frozenset([1])}
    text = headlines(View(replace(study(*results), **steps)))
    assert "1 of 2 answers passed" in text["accuracy"]
    assert "ladder" not in text


def test_a_dimension_may_have_a_columns_name():
    one = result(CPU, 1.0, mode="all")
    spec = replace(one.cell.workload, params={"mode": 3})
    row = row_of(replace(one, cell=replace(one.cell, workload=spec)))
    assert (row["mode"], row["param_mode"]) == ("all", 3)


def test_time_adds_up_by_type_over_models_but_not_over_modes():
    results = [result(NPU, 1, k=k, mode=mode) for k in (1, 2) for mode in ("burst", "balanced")]
    total = details.time_by(View(study(*results)).profiles, ["device"], ["op_type"])
    assert total[["op_type", "count", "cycles", "share_pct"]].to_numpy().tolist() == [
        ["MatMul", 2, 1200, 60],
        ["Output", 2, 800, 40],
    ]
