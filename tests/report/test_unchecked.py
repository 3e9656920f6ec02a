"""Cells in which nothing went wrong, but no answer was compared."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from made_up import CPU, EMULATOR, NPU, accuracy_of, compiled, result, study

from npubench.analysis.prose.headlines import headlines
from npubench.analysis.view import View
from npubench.commands.compare.changes import compare
from npubench.commands.compare.folder import read_folder
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.report.pages import write_pages
from npubench.report.terminal import closing
from npubench.store.records import Estimate, Failure, Operator, Traffic

TIME_OUT = Failure("failed", "It took over 60 s.", timed_out_s=60)
PLANNED = {
    "estimate": Estimate(chip="x_elite", ms=0.7),
    "traffic": Traffic(read_bytes=600, write_bytes=400, spill_bytes=300, fill_bytes=200),
}
SPLIT = tuple(Operator(name="n", op_type="Det", on_cpu=on_cpu) for on_cpu in (True, False))
WRONG = accuracy_of(2)


@pytest.mark.parametrize("samples", [1, 8])
def test_fewer_samples_are_advised_only_where_there_are_several(samples):
    (reason,) = View(study(compiled(EMULATOR, failure=TIME_OUT, samples=samples))).summary["reason"]
    assert "Raise limits.timeout_s" in reason
    assert ("check fewer than 8 samples" in reason) == ("max_samples" in reason) == (samples == 8)


def test_an_emulator_that_ran_out_of_time_keeps_what_the_compiler_said():
    view = View(study(result(CPU, 8), compiled(EMULATOR, failure=TIME_OUT, **PLANNED)))
    row = view.summary.iloc[1]
    kept = ["status", "evidence", "device_ops", "precision", "read_bytes", "estimate_ms"]
    assert list(row[kept]) == ["unchecked", "compiled", 1, "int8", 600, 0.7]
    assert "within 60 s" in row["reason"]
    answers = headlines(view)
    assert "the answer passed" in answers["accuracy"]
    assert "No answer was checked for 1 other case" in answers["accuracy"]
    assert "The compiler estimates 0.700 ms" in answers["estimates"]
    assert "Raise limits.timeout_s" in " ".join(closing(view, Path()).split())
    assert "spill" in list(view.findings.loc[[1], "kind"])


@pytest.mark.parametrize(
    ("device", "check", "status"),
    [
        (CPU, {"compile_only": True}, "unchecked"),
        (NPU, {"compile_only": True, "operators": SPLIT}, "fallback"),
        (NPU, {"compile_only": True, "failure": Failure("unsupported", "No.")}, "unsupported"),
        (EMULATOR, {"failure": TIME_OUT, "operators": SPLIT}, "fallback"),
        (EMULATOR, {"failure": TIME_OUT, "operators": ()}, "failed"),
        (EMULATOR, {"failure": TIME_OUT, "accuracy": WRONG}, "inaccurate"),
        (EMULATOR, {"failure": Failure("failed", "It crashed.")}, "failed"),
        (NPU, {"failure": TIME_OUT}, "failed"),
    ],
)
def test_which_status_wins(device, check, status):
    (row,) = View(study(compiled(device, **check))).summary.itertuples()
    assert row.status == status
    assert ("no answer was compared" in row.reason) == (status in ("unchecked", "fallback"))


def test_compiling_for_real_hardware_is_called_neither_a_run_nor_an_emulation(tmp_path):
    made = study(compiled(CPU, compile_only=True), compiled(NPU, compile_only=True, **PLANNED))
    for step in (write_tables, draw_figures, write_pages):
        step(made, tmp_path)
    report, terminal = ((tmp_path / n).read_text("utf-8") for n in ("report.md", "summary.txt"))
    for text in (report, " ".join(terminal.split())):
        assert not any(words in text for words in ("emulator", "real hardware:", "ran wholly"))
        assert "no answer was compared" in text
        assert "The model compiled wholly for the NPU" in text
        assert "drop --compile-only" in text
        assert "Computed in" in text
    assert "No cell was timed." in report
    assert "2 cells: 2 unchecked, 0 failed." in terminal
    assert View(made).verdicts["reason"][0].startswith("npu was only compiled.")
    assert not (tmp_path / "figures/status.txt").exists()
    manifest = json.loads((tmp_path / "manifest.json").read_bytes())
    assert [workload["samples_compared"] for workload in manifest["workloads"]] == [0]


@pytest.mark.parametrize(
    ("before", "verdict"),
    [({}, "worse"), ({"accuracy": WRONG}, "changed"), ({"operators": SPLIT}, "better")],
)
def test_compare_ranks_unchecked_below_ok(tmp_path, before, verdict):
    emulated = replace(result(EMULATOR, 1, mode=None, evidence="emulated", **before), rounds=())
    write_tables(study(emulated), tmp_path / "a")
    write_tables(study(compiled(EMULATOR, failure=TIME_OUT)), tmp_path / "b")
    change = compare(read_folder(tmp_path / "a"), read_folder(tmp_path / "b"), 10, 1).changes[0]
    assert (change.after, change.verdict) == ("unchecked", verdict)
    assert change.regression == (verdict == "worse")
