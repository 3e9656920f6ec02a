from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import CPU, NPU, accuracy_of, result, study

from npubench.analysis import timing_warnings, too_fast, verdicts
from npubench.analysis.best import contenders_of
from npubench.analysis.latency import summarize
from npubench.analysis.prose.headlines import headlines
from npubench.analysis.view import View
from npubench.planning import ceilings
from npubench.store.records import Ceiling, Energy, Estimate, Round
from npubench.store.store import Store

WRONG = accuracy_of(2)


def test_each_side_is_its_best_set_up_within_the_gate():
    view = View(
        study(
            result(CPU, 8, mode="all", scheme="fp32"),
            result(CPU, 6, mode="all"),
            result(CPU, 1, mode="all", scheme="s8", accuracy=WRONG),
            result(NPU, 3),
            result(NPU, 5, mode="balanced"),
            result(NPU, 0.5, scheme="s8", accuracy=WRONG),
        )
    )
    (row,) = view.verdicts.itertuples()
    assert (row.workload, row.k, row.device, row.verdict) == ("matmul", 256, "npu", "faster")
    assert (row.mode, row.baseline_scheme, row.pairing) == ("burst", "u8_io", "rounds")
    assert row.ratio == pytest.approx(2)
    (mode,) = view.modes.itertuples()
    assert (mode.mode, mode.baseline_mode, mode.verdict) == ("balanced", "burst", "slower")
    said = headlines(view)["verdict"]
    assert said.startswith("The NPU runs the MatMul 2.00 times as fast as the CPU")


@pytest.mark.parametrize(("ms", "verdict"), [(12, "slower"), (8.1, "same")])
def test_the_other_verdicts(ms, verdict):
    (row,) = View(study(result(CPU, 8, mode="all"), result(NPU, ms))).verdicts.itertuples()
    assert row.verdict == verdict


def test_an_estimate_gets_no_ratio():
    emulator = replace(NPU, target=replace(NPU.target, silicon=False))
    emulated = result(emulator, 1, mode=None, evidence="emulated", estimate=Estimate(ms=0.001))
    emulated = replace(emulated, rounds=(), cell=replace(emulated.cell, scenario=None))
    (row,) = View(study(result(CPU, 8, mode="all"), emulated)).verdicts.itertuples()
    assert row.verdict == "inconclusive"
    assert pd.isna([row.ratio, row.ratio_lo, row.ratio_hi, row.latency_ms]).all()
    assert "estimate" in row.reason


def test_the_luckiest_of_many_equal_set_ups_is_not_called_faster():
    rng = np.random.default_rng(0)

    def noisy(device, mode):
        times = (int(1e6 * np.exp(rng.normal(0, 0.15))) for _ in range(5))
        rounds = tuple(Round(samples_ns=(ns,), batch=str(i)) for i, ns in enumerate(times))
        return replace(result(device, 1, mode=mode), rounds=rounds)

    found = []
    for _ in range(150):
        cells = [noisy(CPU, "all"), *(noisy(NPU, f"mode{i}") for i in range(12))]
        made = study(*cells)
        found += list(verdicts.devices_frame(made, contenders_of(made))["verdict"])
    assert found.count("faster") <= 0.04 * len(found)


def test_a_percentile_needs_ten_samples_above_it():
    few, some, many = (summarize([range(1, n + 1)]) for n in (99, 100, 1000))
    assert (few.p90_ms, some.p90_ms, some.p99_ms, many.p99_ms) == (None, 90e-6, None, 990e-6)


def warned(times, **fields):
    """`times` holds rounds, of turns, of milliseconds."""
    rounds = tuple(
        Round(
            samples_ns=tuple(int(ms * 1e6) for turn in turns for ms in turn),
            turn_sizes=tuple(map(len, turns)),
            elapsed_s=1.0,
            **fields,
        )
        for turns in times
    )
    return timing_warnings.of(replace(result(CPU, 1), rounds=rounds))


@pytest.mark.parametrize("seed", range(20))
def test_ordinary_noise_gets_no_warning(seed):
    rng = np.random.default_rng(seed)
    times = np.exp(rng.normal(0, 0.1, (5, 12, 6))) + rng.pareto(2, (5, 12, 6)) / 10
    assert warned(times, busy_cores=0.1, settled=True) == {}


def test_each_kind_of_trouble_has_its_warning():
    rng = np.random.default_rng(0)
    steady = np.exp(rng.normal(0, 0.02, (5, 12, 6)))
    ramp = np.linspace(1, 1.5, 12)[:, None]
    assert "throttles" in warned(steady * ramp)["drift"]
    assert "fell" in warned(steady / ramp)["drift"]
    assert "first round to the last" in warned(steady * ramp[::2, None][:5])["drift"]
    assert "two peaks" in warned(steady * rng.choice([1, 1, 2], steady.shape))["peaks"]
    fields = {"busy_cores": 0.8, "on_battery": True, "saving_plan": "x", "emulated_python": True}
    found = warned(steady, settled=False, **fields)
    assert set(found) == {"busy", "battery", "plan", "emulated", "warmup"}


def test_energy_is_gross_and_net_and_names_its_rail():
    drawn = Energy(rail="powercap:package-0", joules=100, seconds=10, runs=50, idle_watts=(4, 4))
    cells = [replace(result(NPU, 3), energy=drawn), result(CPU, 3)]
    npu, cpu = View(study(*cells)).summary.itertuples()
    assert (npu.energy_j, npu.net_energy_j, npu.energy_rail) == (2, 1.2, "powercap:package-0")
    assert "may leave out the NPU" in npu.energy_reason
    assert pd.isna(cpu.energy_j)
    assert "energy: true" in cpu.energy_reason


def in_scenario(made, scenario):
    return replace(made, cell=replace(made.cell, scenario=scenario))


@pytest.mark.parametrize("scenario", ["back_to_back", "copied"])
def test_a_time_above_the_peak_decides_no_verdict(scenario):
    cells = [result(CPU, 8, mode="all"), result(NPU, 4), result(NPU, 0.01, mode="balanced")]
    view = View(study(*(in_scenario(cell, scenario) for cell in cells)))
    (row,) = view.verdicts.itertuples()
    assert (row.mode, row.ratio) == ("burst", pytest.approx(2))
    assert "too fast to be true" in row.reason
    assert view.modes["ratio"].isna().all()


def test_a_time_that_ignores_the_work_gives_no_verdict_in_any_scenario():
    times_ms = {64: (2, 4), 256: (8, 4)}
    cells = [result(d, ms[d is NPU], k=k) for k, ms in times_ms.items() for d in (CPU, NPU)]
    view = View(study(*cells, *(in_scenario(cell, "copied") for cell in cells)))
    assert list(view.verdicts["verdict"]) == ["slower"] * 2 + ["inconclusive"] * 2
    assert view.verdicts["ratio"][2:].isna().all()
    assert list(view.findings.index[view.findings["kind"] == "too_fast"]) == [3]
    assert too_fast.doubted(view.study) == {3, 7}
    assert "no verdict on" in headlines(view)["verdict"]


def test_a_time_that_is_too_fast_leads_no_advice_energy_or_ceiling():
    def drawing(made, joules):
        drawn = Energy(rail="r", joules=joules, seconds=1, runs=1, idle_watts=(0, 0))
        return replace(made, energy=drawn)

    made = study(
        drawing(result(NPU, 4, scheme="u8", profile=None), 7), drawing(result(NPU, 0.01), 1)
    )
    view = View(replace(made, config=made.config | {"energy": {}}))
    assert "takes 7.00 J" in headlines(view)["energy"]
    assert "conversion" not in set(view.findings["kind"])

    chains = study(result(NPU, 4, name="chain"), result(NPU, 0.01, name="chain", scheme="u8"))
    Store().write("ceilings/c.json", Ceiling(gops={"int8": 1e6}))
    ceilings.update([("npu", "burst", "ceilings/c.json")], chains, Store())
    assert Store().read("ceilings/c.json", Ceiling).gops == {"int8": pytest.approx(1728)}


def test_short_rounds_show_a_heavy_load_but_not_the_clocks_own_steps():
    def busy(seconds, cores):
        timed = Round(samples_ns=(1,), elapsed_s=seconds, busy_cores=cores)
        return "busy" in timing_warnings.of(replace(result(CPU, 1), rounds=(timed, timed)))

    assert (busy(0.1, 1), busy(0.001, 10)) == (True, False)
