import pytest
from helpers import CPU, TINY, plan_of, run_plan

from npubench.errors import InputError
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.report.pages import write_pages

SHORT = {"rounds": 2, "max_seconds": 0.08, "min_seconds": 0.08}


def test_cpu_cells_take_turns_and_one_that_cannot_run_leaves_the_rest():
    devices = [CPU | {"name": "a", "modes": ["all", "cores_4000"]}, CPU | {"name": "b"}]
    view = run_plan(plan_of([TINY], devices, timing=SHORT, baseline="B"), timed=True)
    assert list(view.summary["status"]) == ["ok", "unavailable", "ok"]
    (row,) = view.verdicts.itertuples()
    assert (row.device, row.baseline, row.rounds) == ("a", "b", 2)
    assert row.ratio_lo < row.ratio < row.ratio_hi
    first, _, second = (result.rounds for result in view.study.results)
    assert [r.heat for r in first] == [r.heat for r in second]
    assert len({r.heat for r in first} - {""}) == 2
    assert all(r.yardstick_ns and r.peak_memory_bytes > 2e7 for r in first)

    later = plan_of([TINY], [*devices, CPU | {"name": "c"}], timing=SHORT, baseline="b")
    added = run_plan(later, timed=True).verdicts.iloc[1]
    assert added["pairing"] == "none"
    assert "--forcerun time" in added["reason"]


def test_every_scenario_is_timed_in_its_own_way_and_reported(tmp_path):
    ways = ["bound", "copied", "cold", "paced_30ms", "sustained_0.3s", "pipelined_3"]
    timing = SHORT | {"rounds": 1}
    view = run_plan(plan_of([TINY | {"scenarios": ways}], timing=timing), timed=True)
    rounds = {r.cell.scenario: r.rounds[0] for r in view.study.results}
    assert (rounds["cold"].warmup_ns, len(rounds["cold"].samples_ns)) == ((), 1)
    assert rounds["cold"].samples_ns[0] > rounds["cold"].load_ns
    paced = rounds["paced_30ms"]
    assert paced.elapsed_s >= 0.03 * len(paced.samples_ns)
    assert rounds["sustained_0.3s"].turn_ends_s[-1] >= 0.3
    rows = view.summary.set_index("scenario")
    pipelined = rows.loc["pipelined_3"]
    assert pipelined["gops"] == pytest.approx(2 * pipelined["macs"] * pipelined["runs_per_s"] / 1e9)
    assert list(view.timed["scenario"]) == ["back_to_back"]
    for write in (write_tables, draw_figures, write_pages):
        write(view.study, tmp_path)
    assert "figures/sustained.png" in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_energy_without_a_sensor_is_empty_with_a_reason():
    energy = {"rail": "no such rail"}
    plan = plan_of([TINY], timing=SHORT | {"rounds": 1}, energy=energy)
    (row,) = run_plan(plan, timed=True).summary.itertuples()
    assert row.status == "ok"
    assert str(row.energy_j) == str(row.net_energy_j) == "nan"
    assert "no energy sensor" in row.energy_reason or "unknown rail" in row.energy_reason


def test_the_baseline_is_the_cpu_in_all_its_settings_unless_one_is_named():
    options = {"session.qdqisint8allowed": [0, 1]}
    devices = [{"name": "x", "backend": "cpu", "options": options}, CPU]
    both = ["x qdqisint8allowed=0", "x qdqisint8allowed=1"]
    assert plan_of([TINY], devices).baseline == both
    assert plan_of([TINY], devices, baseline=both[1]).baseline == both[1:]
    with pytest.raises(InputError, match="Did you mean 'cpu'"):
        plan_of([TINY], devices, baseline="cpus")
