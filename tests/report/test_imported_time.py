from dataclasses import replace

import pytest
import yaml
from helpers import PUBLIC_DATA, ROOT, TINY, needs_public_data, plan_of
from made_up import EMULATOR, NPU, compiled, result, study

from npubench.analysis import imported_time
from npubench.analysis.prose import ladder
from npubench.analysis.prose.imported_time import explained
from npubench.analysis.prose.lessons import lessons
from npubench.analysis.view import View
from npubench.errors import InputError
from npubench.importers.formats import read_file
from npubench.paths import ready_studies
from npubench.report.figures.imported_time import imported_time as figure
from npubench.store.records import Estimate, Traffic

ENTRIES = yaml.safe_load((ROOT / "config.yaml").read_bytes())["imported"]
PROFILED = {entry["scheme"]: entry for entry in ENTRIES if "cycles" in entry}


def view_of(*results, entries=ENTRIES):
    return View(replace(study(*results), imported=plan_of([TINY], imported=entries).imported))


def test_the_published_times_are_divided_without_a_remainder():
    view = view_of(compiled(EMULATOR))
    integers, floats = imported_time.accounts(view.study)
    assert integers.ms == pytest.approx(
        {
            "the arithmetic": 6.912 / 45,
            "the rest of the MatMul": 5.940,
            "writing the output": 4.139,
            "reading the inputs": 0.120,
            "overhead on the host CPU": 1.697,
        },
        abs=0.001,
    )
    assert floats.ms["converting floats"] == pytest.approx(18.817, abs=0.001)
    assert figure(view).data.groupby("scheme")["imported_ms"].sum().to_dict() == pytest.approx(
        {"u8": 30.63, "u8_io": 12.05}
    )
    assert "1.3%" in lessons(view)[0].lead
    assert "not proved" in lessons(view)[0].text
    known, likely, check = explained(view)
    assert "usefulsensors" in known.text
    assert (likely.text, check.text) == tuple(
        PROFILED["u8_io"][key] for key in ("likely_cause", "how_to_check")
    )


@needs_public_data
@pytest.mark.parametrize(("scheme", "file"), [("u8", "quant"), ("u8_io", "quant_io")])
def test_the_figures_are_those_of_the_published_profiles(scheme, file):
    profile = read_file(PUBLIC_DATA / f"qnn-profiles/npu_{file}_profile.csv")
    entry = PROFILED[scheme]
    assert entry["accelerator_ms"] == profile.accelerator_ms
    assert sum(entry["cycles"].values()) == sum(operator.cost for operator in profile.operators)
    assert entry["cycles"]["Output"] == profile.operators[-1].cost


def test_the_study_that_settles_it_has_the_same_figures():
    (entry,) = yaml.safe_load(ready_studies()["original"].read_bytes())["imported"]
    del entry["how_to_check"]
    assert entry.items() <= PROFILED["u8_io"].items()


@pytest.mark.parametrize(("ms", "verdict"), [(1.5, "was not the limit"), (11, "is no cure")])
def test_a_time_on_the_same_chip_settles_it(ms, verdict):
    *_, last = explained(view_of(result(NPU, ms)))
    assert (last.lead, verdict in last.text) == ("What this study measured.", True)


def test_neither_a_saving_mode_nor_a_cold_start_decides_it():
    slow, cold = result(NPU, 11, mode="power_saver"), result(NPU, 300)
    cold = replace(cold, cell=replace(cold.cell, scenario="cold"))
    assert "was not the limit" in explained(view_of(slow, result(NPU, 1.5)))[-1].text
    assert explained(view_of(cold))[-1].lead == "How to settle it."


def test_another_chip_or_size_settles_nothing():
    other = replace(NPU, name="other", target=replace(NPU.target, chip="8elite"))
    view = view_of(result(other, 1), result(NPU, 1, k=64))
    assert explained(view)[-1].lead == "How to settle it."


def test_without_a_peak_there_is_no_share_for_the_arithmetic():
    entry = {"source": "a paper", "latency_ms": 4, "accelerator_ms": 3, "cycles": {"Conv": 5}}
    view = view_of(compiled(EMULATOR), entries=[entry])
    assert imported_time.accounts(view.study)[0].ms == {
        "the Conv": 3,
        "overhead on the host CPU": 1,
    }
    assert figure(view).title.startswith("Others measured 4 ms")


@pytest.mark.parametrize(
    "more",
    [{"cycles": {"Conv": 5}}, {"accelerator_ms": 3}, {"cycles": {"A": 1}, "accelerator_ms": 5}],
)
def test_a_profile_that_does_not_fit_its_time_is_refused(more):
    with pytest.raises(InputError, match="accelerator_ms"):
        plan_of([TINY], imported=[{"source": "a paper", "latency_ms": 4} | more])


@pytest.mark.parametrize("spilled", [0, 100_000_000])
def test_a_ladders_loss_is_blamed_on_a_spill_only_if_the_compiler_plans_one(spilled):
    def step(name, ms, spill):
        moved = {"read_bytes": 5_000_000 + spill, "write_bytes": 15_000_000 + spill}
        traffic = Traffic(**moved, spill_bytes=spill, fill_bytes=spill)
        estimate = Estimate(chip="sa8255", ms=ms)
        return compiled(replace(EMULATOR, name=name), estimate=estimate, traffic=traffic)

    made = replace(study(step("a", 0.3, 0), step("b", 5, spilled)), ladder=[("A", 0), ("B", 1)])
    text = " ".join(ladder.sentences(View(made)))
    assert ("spills 100 MB" in text, "220 MB" in text) == (bool(spilled),) * 2
