"""Device settings as axes, ladders, imported rows and ceilings."""

import pytest
from helpers import CPU, NPU, TINY, needs_qnn, plan_of, run_plan

from npubench.errors import InputError
from npubench.report.figures import ladder, roofline

FINALIZATION = "htp_graph_finalization_optimization_mode"


@needs_qnn
def test_chips_and_options_are_axes_and_name_their_devices():
    device = NPU | {"chip": ["x_elite", "52"], "options": {"vtcm_mb": [4, 8], FINALIZATION: 3}}
    devices = [entry.cell.device for entry in plan_of([TINY], [device]).cells]
    assert [device.name for device in devices] == [
        f"npu {chip} vtcm_mb={mb}" for chip in ("x_elite", "sa8255") for mb in (4, 8)
    ]
    assert {device.target.options[FINALIZATION] for device in devices} == {"3"}


def test_on_chip_memory_is_checked_against_the_devices_own_chip():
    (entry,) = plan_of([TINY], [NPU | {"chip": "sa8797", "options": {"vtcm_mb": 16}}]).cells
    assert entry.cell.device.target.options["vtcm_mb"] == "16"


@needs_qnn
def test_the_context_cache_gives_the_same_answer():
    sweep = TINY | {"schemes": "u8", "options": {"context_cache": [0, 1]}}
    plain, cached = run_plan(plan_of([sweep], [NPU])).study.results
    assert cached.check.accuracy == plain.check.accuracy
    assert (cached.check.device_ops, cached.check.device_nodes) == (4, 1)
    assert cached.check.profile.operators


@needs_qnn
def test_a_ladder_keeps_its_changes_and_shares_cells(tmp_path):
    steps = [
        {"label": "start", "scheme": "u8"},
        {"label": "integers", "scheme": "u8_io"},
        {"label": "compile", "options": {FINALIZATION: 3}},
    ]
    (tmp_path / "run.log").write_text(" net  min = 1.00  max = 3.00  avg = 2.00\n")
    imported = [
        {
            "source": "a paper",
            "workload": "matmul",
            "device": "theirs",
            "latency_ms": 4,
            "macs": 10**9,
        },
        {"file": str(tmp_path / "run.log")},
    ]
    view = run_plan(
        plan_of([TINY | {"ladder": steps}, TINY | {"schemes": "u8"}], [NPU], imported=imported)
    )
    assert view.ladder[["step", "scheme", "device"]].to_numpy().tolist() == [
        ["start", "u8", "npu"],
        ["integers", "u8_io", "npu"],
        ["compile", "u8_io", "npu finalization=3"],
    ]
    assert (len(view.summary), len(view.cells)) == (3, 1)
    assert list(view.imported["imported_ms"]) == [4, 2]
    assert view.imported["imported_gops"].iloc[0] == 500
    assert set(view.imported["evidence"]) == {"imported"}
    assert view.imported[["latency_ms", "gops"]].isna().all(axis=None)
    if view.ladder["ms"].notna().any():
        # Neither imported time is of this work.
        assert len(ladder.ladder(view).figure.axes) == 1


@pytest.mark.parametrize(
    ("sweep", "more", "message"),
    [
        ({"ladder": [{"label": "x"}], "schemes": ["u8", "s8"]}, {}, "must be one cell"),
        ({"ladder": [{"label": "x", "sheme": "u8"}]}, {}, "Did you mean 'scheme'"),
        ({}, {"imported": [{"latency_ms": 3}]}, "with its `source`"),
    ],
)
def test_mistakes_are_refused(sweep, more, message):
    with pytest.raises(InputError, match=message):
        plan_of([TINY | sweep], **more)


def test_ceilings_reach_a_study_that_ran_before_them(own_folder):
    timing = {"rounds": 1, "iterations": 3}
    before = plan_of([TINY], timing=timing)
    assert run_plan(before, timed=True).summary["ceiling_pct"].isna().all()
    stale = before.digest()
    sweeps = [
        {"workload": "chain", "params": {"width": 64, "layers": 2, "rows": 64}},
        {"workload": "stream", "params": {"mega_elements": 1}},
    ]
    probing = plan_of(sweeps, [CPU | {"name": "another name"}], timing=timing)
    chain = run_plan(probing, timed=True).summary.iloc[0]

    after = plan_of([TINY], timing=timing)
    assert after.digest() != stale
    view = run_plan(after)
    row = view.summary.iloc[0]
    assert row["ceiling_pct"] == pytest.approx(100 * row["gops"] / chain["gops"])
    assert "of their device's roofline" in roofline.roofline(view).title


def test_two_libraries_of_one_name_are_two_devices_with_no_folder_in_their_names():
    libraries = [f"/home/someone/sdk{n}/libdelegate.so" for n in (1, 2)]
    plan = plan_of([TINY], [{"backend": "litert", "options": {"delegate": libraries}}])
    names = {entry.cell.device.name for entry in plan.cells}
    assert len(names) == 2
    assert "someone" not in repr([names, plan.cells[0].refusal])
