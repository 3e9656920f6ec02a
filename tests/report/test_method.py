from dataclasses import replace
from pathlib import Path

import pytest
from made_up import CPU, NPU, result, study, with_spec

from npubench.analysis import details
from npubench.analysis.view import View
from npubench.report.method import method, reproduction
from npubench.specs import Sampling
from npubench.store.records import Round

FIRST_PROTOCOL = Round(warmup_ns=(9, 8), samples_ns=(5, 6, 7))


def timing_text(*results):
    return next(
        b.text for b in method(View(study(*results))) if getattr(b, "lead", "") == "Timing."
    )


def test_rounds_of_the_first_protocol_are_described_as_they_were_timed():
    text = timing_text(replace(result(CPU, 1), rounds=(FIRST_PROTOCOL,) * 3))
    assert text.startswith(
        "Each timed cell had 3 rounds of 2 warm-up runs, then timed runs for 0.25 s "
        "(an earlier method, with no time slices or pairing)."
    )
    assert not any(words in text for words in ("settle", "steady", "timed together"))


def test_each_group_of_cells_has_its_own_rounds_and_settings():
    fixed, mixed = result(CPU, 1), result(NPU, 1)
    text = timing_text(
        replace(fixed, sampling=Sampling(warmup=1, iterations=7)),
        replace(mixed, rounds=(FIRST_PROTOCOL, *mixed.rounds[:2]), sampling=Sampling(seconds=2)),
    )
    assert "1 cell on the CPU had 5 rounds of 1 warm-up run, then 7 timed runs." in text
    assert "on the NPU had 1 round of 2 warm-up runs, then timed runs for 2 s (an" in text
    assert "2 rounds of a warm-up until times settle, then timed runs for 2 s." in text


@pytest.mark.parametrize(
    ("truncated", "compared", "inputs", "count"),
    [
        (False, None, "new.npz", 8),
        (True, None, "the first 8 samples of new.npz", 8),
        (True, 3, "the first 3 samples of new.npz", 3),
        (False, 1, "the first sample of new.npz", 1),
    ],
)
def test_inputs_have_their_present_names_and_the_count_compared(truncated, compared, inputs, count):
    files = {"inputs": (Path("new.npz"),), "calibration": (Path("c.npz"), Path("d.npz"))}
    one = with_spec(result(CPU, 1, samples=compared), **files)
    stored = {"inputs_from": "old.npz", "calibration_from": "older.npz"}
    workload = replace(one.workload, samples=8, truncated=truncated, **stored)
    (row,) = details.origins(View(study(replace(one, workload=workload))).all_cells).itertuples()
    assert (row.inputs, row.samples_compared) == (inputs, count)
    assert row.calibration == "c.npz and 1 more files"


@pytest.mark.parametrize(
    ("settings", "asks"),
    [
        ({"name": "wait...", "python": "envs/npu/python"}, False),
        ({"python": ".../python"}, True),
        ({"devices": [{"backend": "cpu", "ssh": "..."}]}, True),
        ({"sweeps": [{"workload": ["matmul"], "rewrites": ["pad+mine.py:fold"]}]}, True),
    ],
)
def test_a_reader_is_asked_for_own_copies_only_if_the_study_needs_them(settings, asks):
    made = study(result(CPU, 1))
    view = View(replace(made, config=made.config | settings))
    assert ("your own copies" in reproduction(view)[0].text) == asks
