"""What happens on a real chip, as far as the emulator can show it.

Only the profile tells the two apart, so the workers here are made to misread that. The compiles,
the sessions and their logs are the real ones.
"""

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import NPU, ROOT, TINY, command, needs_qnn, plan_of, rows_of, run_plan
from tiny_decoders import write_config

from npubench.analysis.prose.imported_time import explained
from npubench.backends.qnn import messages
from npubench.backends.qnn.options import MODES
from npubench.backends.qnn.probe import real_chip
from npubench.errors import CellError
from npubench.hardware import drivers
from npubench.hardware.drivers import Driver
from npubench.paths import ready_studies
from npubench.store.records import Check, Traffic
from npubench.store.store import Store

pytestmark = [needs_qnn, pytest.mark.slow]
U8_IO = TINY | {"schemes": "u8_io"}
ONCE = {"rounds": 1, "iterations": 2, "warmup": 0}
SHARED = "enable_htp_shared_memory_allocator"

_IN_EVERY_WORKER = """
import os, sys
import npubench, onnxruntime as ort
from npubench.backends.qnn import session, shared_memory
from npubench.importers import qnn_csv

parse, open_session = qnn_csv.parse, session.open_session

def misread(lines):
    profile = parse(lines)
    profile.silicon = {silicon}
    return profile

def note(words):
    with open({journal!r}, "a") as journal:
        print(sys.argv[1], words, file=journal)

def opened(target, model, extra, *more, **named):
    note(model.name)
    {opening}
    return open_session(target, model, extra, *more, **named)

qnn_csv.parse, session.open_session = misread, opened
{more}
"""


@pytest.fixture
def pose(tmp_path, monkeypatch):
    """Returns a function that lists the sessions so far, as `worker model`."""
    if plan_of([TINY], [NPU]).cells[0].cell.device.target.silicon:
        pytest.skip("this machine has the chip")
    journal, site = tmp_path / "sessions.txt", tmp_path / "site"
    site.mkdir()

    def as_chip(silicon=True, opening="pass", more=""):
        for stored in Store().root.glob("probes/*"):
            stored.unlink()
        code = _IN_EVERY_WORKER.format(
            silicon=silicon, journal=str(journal), opening=opening, more=more
        )
        (site / "sitecustomize.py").write_text(
            f"import sys\nif sys.orig_argv[-1] in ('untimed', 'measuring'):\n    exec({code!r})"
        )
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        return lambda: journal.read_text().splitlines()

    return as_chip


def test_each_mode_of_the_default_study_reaches_its_timed_session(pose):
    sessions = pose(more="if sys.orig_argv[-1] == 'measuring': ort.set_default_logger_severity(0)")
    config = yaml.safe_load((ROOT / "config.yaml").read_bytes())
    (npu,) = (device for device in config["devices"] if device["backend"] == "qnn")
    others = [mode for mode in MODES if mode not in npu["modes"]]
    plan = plan_of([U8_IO, U8_IO | {"modes": others}], [npu], timing=ONCE)
    summary = run_plan(plan, timed=True).summary
    assert list(summary["mode"]) == [*npu["modes"], *others]
    assert (summary["samples"] == 2).all()
    # What the runtime itself logged in each row's round.
    log = Path(f"results/store/logs/{plan.name}/time.log").read_text(encoding="utf-8")
    _, *parts = re.split(r"^matmul .* on npu \((\w+)\).*:$", log, flags=re.M)
    logs = dict(zip(parts[::2], parts[1::2], strict=True))
    for mode in MODES:
        assert set(re.findall(r"Htp performance mode: (\w+)", logs[mode])) == {mode}
        assert mode == "default" or f"Updating htp performance mode to: {mode}." in logs[mode]
    # Those two ask for the same clocks.
    assert not {"burst", "sustained_high_performance"} <= set(npu["modes"])
    # One compile serves the check and all ten rounds.
    assert sum("model.onnx" in line for line in sessions()) == 1


def test_on_a_chip_the_study_of_the_original_times_its_set_up_and_gives_a_verdict(pose):
    pose(more="from npubench.hardware import machine; machine.processor = lambda: 'X1E80100'")
    config = yaml.safe_load(ready_studies()["original"].read_bytes())
    config["sweeps"][0]["params"] = TINY["params"]
    config["imported"][0] |= {"params": TINY["params"], "macs": None}
    view = run_plan(plan_of(**config, timing=ONCE), timed=True)
    first = view.ladder.iloc[0]
    assert (first["mode"], first.scenario) == ("sustained_high_performance", "copied")
    assert view.ladder["latency_ms"].count() == 3
    assert "sustained_high_performance" in explained(view)[-1].text


def test_a_cold_start_still_compiles(pose):
    sessions = pose()
    plan = plan_of([U8_IO | {"scenarios": ["back_to_back", "cold"]}], [NPU], timing=ONCE)
    warm, cold = run_plan(plan, timed=True).summary.itertuples()
    assert (warm.status, cold.status) == ("ok", "ok")
    loaded = sorted(line.split()[1][:4] for line in sessions() if line.startswith("measuring"))
    assert loaded == ["ctx-", "mode"]


def test_a_refused_mode_is_never_a_row_of_that_mode(pose):
    line = b"[E:onnxruntime:, qnn_execution_provider.cc] Unable to set HTP power configurations.\n"
    pose(opening=f"extra.get('htp_performance_mode') == 'burst' and os.write(2, {line!r})")
    plan = plan_of([U8_IO], [NPU | {"modes": ["burst", "balanced"]}], timing=ONCE)
    burst, balanced = run_plan(plan, timed=True).summary.itertuples()
    assert (burst.status, balanced.status) == ("unsupported", "ok")
    assert np.isnan(burst.latency_ms)
    assert "refused the mode burst" in burst.reason
    assert "sustained_high_performance" in burst.reason


def test_an_unknown_chip_is_never_called_an_x_elite(pose):
    pose()
    plan = plan_of([U8_IO], [NPU | {"chip": "x_elite"}], timing=ONCE)
    (row,) = run_plan(plan, timed=True).summary.itertuples()
    assert (row.evidence, row.latency_ms > 0, np.isnan(row.peak_pct)) == ("measured", True, True)
    assert not isinstance(row.chip, str)
    assert "give `peak_gops`" in row.reason
    named = plan_of([U8_IO], [NPU | {"chip": ["x_elite", "8gen3"]}]).cells
    assert [entry.refusal.status for entry in named] == ["unavailable"] * 2


def test_a_real_chip_is_not_credited_to_another():
    laptop = "Snapdragon(R) X Elite - X1E80100 - Qualcomm(R) Oryon(TM) CPU"
    assert real_chip(None, laptop) == "x_elite"
    for unknown in ("Snapdragon (TM) 8cx Gen 3 @ 3.0 GHz", "Microsoft SQ3", "SA8775P", "aarch64"):
        assert real_chip("x_elite", unknown) is None
    with pytest.raises(CellError, match="chip: x_elite"):
        real_chip("8gen3", laptop)


def test_a_round_that_loads_another_library_than_the_check_is_not_timed(pose):
    pose()
    plan, store = plan_of([U8_IO], [NPU], timing=ONCE), Store()
    check = run_plan(plan).study.results[0].check
    assert check.library_bytes > 0
    store.write(plan.cells[0].check, replace(check, library_bytes=check.library_bytes + 1))
    (row,) = run_plan(plan, timed=True).summary.itertuples()
    assert (row.status, np.isnan(row.latency_ms)) == ("failed", True)
    assert "may be an emulator" in row.reason


def test_a_chip_that_answers_for_a_planned_emulator_does_not_take_its_name(pose):
    plan = plan_of([U8_IO], [NPU])
    pose()
    (row,) = run_plan(plan).summary.itertuples()
    assert row.status == "unavailable"
    assert Store().read(plan.cells[0].check, Check).failure.transient


def test_a_missing_profile_is_no_emulator_and_is_not_stored(pose):
    pose(silicon=None)
    (row,) = rows_of([U8_IO], [NPU])
    assert (row.status, "ETW trace" in row.reason) == ("unavailable", True)
    assert not list(Store().root.glob("probes/*"))


def test_a_probe_that_has_answered_outlives_a_crash(pose):
    crashing = """
from npubench.worker import probe
answer = probe.probe_device
def then_crash(job):
    yield from answer(job)
    os.abort()
probe.probe_device = then_crash
"""
    pose(more=crashing)
    (entry,) = plan_of([TINY], [NPU]).cells
    assert (entry.refusal, entry.cell.device.target.silicon) == (None, True)


def test_a_new_driver_measures_again(pose, monkeypatch):
    def planned_with(version):
        installed = [Driver("NPU", "Hexagon", version), Driver("GPU", "Adreno", version)]
        monkeypatch.setattr(drivers, "system_drivers", lambda: installed)
        return plan_of([U8_IO], [NPU, {"backend": "cpu"}])

    # With an NPU in the system, a stand-in may give way to it at any time.
    planned_with("29.0")
    assert len(list(Store().root.glob("probes/*"))) == 1
    pose()
    old, new = planned_with("30.0"), planned_with("30.1")
    assert new.versions["Hexagon driver"] == "30.1"
    (npu_was, cpu_was), (npu_now, cpu_now) = old.cells, new.cells
    assert set(npu_was.rounds).isdisjoint(npu_now.rounds)
    assert (npu_was.check != npu_now.check, cpu_was.rounds) == (True, cpu_now.rounds)


def test_shared_memory_that_cannot_be_had_falls_back_with_a_remark(pose):
    shared = NPU | {"options": {SHARED: 1}}
    (emulated,) = rows_of([U8_IO], [shared])
    assert (emulated.status, "needs a real NPU" in emulated.reason) == ("ok", True)
    pose()
    (row,) = run_plan(plan_of([U8_IO], [shared], timing=ONCE), timed=True).summary.itertuples()
    assert (row.status, row.samples) == ("ok", 2)
    assert "so each run copies the buffers" in row.reason
    assert "Shared memory was not used" in row.warnings


def test_a_crash_in_the_trial_of_shared_memory_costs_only_that(pose):
    pose(opening=f"{SHARED!r} in extra and os.abort()")
    plan = plan_of([U8_IO], [NPU | {"options": {SHARED: 1}}], timing=ONCE)
    (row,) = run_plan(plan, timed=True).summary.itertuples()
    assert (row.status, row.samples, "Shared memory was not used" in row.reason) == ("ok", 2, True)


def test_a_language_model_is_timed_although_only_one_graph_can_be_saved(pose):
    failing = "assert not ('prefill' in model.name and 'ep.context_enable' in str(more))"
    pose(opening=failing)
    write_config("tiny")
    sweep = {"llm": "tiny", "params": {"context": 32, "chunk": 8}, "schemes": "fp16"}
    plan = plan_of([sweep], [NPU], timing=ONCE)
    rows = run_plan(plan, timed=True).summary
    assert (rows["latency_ms"] > 0).all(), list(rows["reason"])
    assert rows["reason"].str.contains("could not be saved").all()


# The emulator has no shared allocator, so ordinary memory stands in.
_SHARING = """
real = shared_memory._like

def like(array, own, _):
    note("shared buffers")
    return real(array, own, own.get_input_memory_infos()[0])

shared_memory._like, shared_memory._memory_of = like, lambda _: None
"""


@pytest.mark.parametrize("logged", [True, False])
def test_shared_memory_is_timed_only_if_the_plugin_says_that_it_used_it(pose, logged):
    says = "session.messages.shares_every_buffer = lambda log: 'Qnn_Tensor_t' in log"
    noted = pose(opening=f"extra.pop({SHARED!r}, None)", more=_SHARING + (says if logged else ""))
    plan = plan_of([U8_IO], [NPU | {"options": {SHARED: 1}}], timing=ONCE)
    (row,) = run_plan(plan, timed=True).summary.itertuples()
    assert (row.status, "still took ordinary buffers" in row.reason) == ("ok", not logged)
    assert ("measuring shared buffers" in noted()) == logged


def test_a_language_model_is_timed_on_a_shared_cache_and_the_longest_compile(pose):
    says = "session.messages.shares_every_buffer = lambda log: True"
    noted = pose(opening=f"extra.pop({SHARED!r}, None)", more=_SHARING + says)
    write_config("tiny")
    sweep = {"llm": "tiny", "params": {"context": 32, "chunk": 8}, "schemes": "a16w4_blocks"}
    rows = run_plan(plan_of([sweep], [NPU], timing=ONCE), timed=True).summary
    assert (rows["latency_ms"] > 0).all(), list(rows["reason"])
    assert {f"{SHARED}=1", "htp_graph_finalization_optimization_mode=3"} < {
        *rows["options"][0].split()
    }
    # In each phase, the keys and the values of two layers.
    assert noted().count("measuring shared buffers") == 2 * 4


def test_the_npu_looks_for_its_code_beside_the_plugin_first(pose, monkeypatch):
    import onnxruntime_qnn

    monkeypatch.setenv("ADSP_LIBRARY_PATH", "/vendor/older")
    noting = """
made = session.runtime.open_session
session.runtime.open_session = lambda *given: note(os.environ["ADSP_LIBRARY_PATH"]) or made(*given)
"""
    noted = pose(more=noting)
    plan_of([TINY], [NPU])
    first, second = noted()[-1].removeprefix("untimed ").split(";")
    assert Path(first, Path(onnxruntime_qnn.get_qnn_htp_path()).name).exists()
    assert second == "/vendor/older"
    assert "driver's own libraries" in messages.remarks("[W] Switched to user driver path")[0]


def test_traffic_is_counted_once_however_it_reaches_the_log():
    def lines(start, read):
        sizes = {
            "spill_bytes": 0,
            "fill_bytes": 0,
            "write_total_bytes": 1,
            "read_total_bytes": read,
        }
        return "".join(f"{start}{key}={size}\r\n" for key, size in sizes.items())

    logged = "[V:onnxruntime:Default, qnn_backend_manager.cc:519 QnnLogging] "
    bare, through_logger = (lines(start, 10) + lines(start, 20) for start in ("", logged))
    both = Traffic(read_bytes=30, write_bytes=2, spill_bytes=0, fill_bytes=0)
    for log in (bare, through_logger, bare + through_logger):
        assert messages.traffic(log, graphs=2) == both
    assert messages.traffic(bare, graphs=1) is None


def test_doctor_on_a_chip_tests_each_assumption_and_writes_the_result(pose, own_folder):
    pose()
    done = command("doctor", "qnn", "--timeout", 120)
    assert done.returncode == 0, done.stderr
    (file,) = own_folder.glob("npubench-doctor-*.json")
    assert file.name in done.stdout
    holds = {one["name"]: one["holds"] for one in json.loads(file.read_bytes())["assumptions"]}
    assert holds["The profile parses"] is holds["A compile can be saved and loaded"] is True
    # The emulator is neither, and the tests must be able to say so.
    assert holds["The chip is a known one"] is holds["Shared memory works"] is False
    assert re.search(r"FAILS +Shared memory works", done.stdout)
    assert re.search(r"burst [\d.]+ ms, balanced", file.read_text())
    for private in (sys.prefix, own_folder):
        assert json.dumps(str(private))[1:-1] not in file.read_text()
