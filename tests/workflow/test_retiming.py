"""Rounds from a busy machine, a battery or a power-saving plan, once that has passed."""

from dataclasses import replace

import pytest
from helpers import CPU, TINY, context_of, measurements, plan_of, write_study

from npubench.execution.launcher import Launcher
from npubench.hardware import power, usage
from npubench.store.records import Check, Energy, Failure, Model, Port, Round, Workload
from npubench.store.store import Store
from npubench.workflow.invoke import invoke
from npubench.workflow.rounds import time_cells
from npubench.workflow.todo import find_todo

BUSY, BATTERY, SAVING = {"busy_cores": 999}, {"on_battery": True}, {"saving_plan": "a plan"}
DRAWN = Energy(joules=1, seconds=1, runs=1, idle_watts=(1, 1))


@pytest.fixture(autouse=True)
def now(monkeypatch):
    """What this machine meets when a plan looks at it: nothing, until a test says so."""
    met, taken_s = {}, iter(range(0, 10**9, 1000))
    monkeypatch.delenv("NPUBENCH_KEEP_ROUNDS", raising=False)
    monkeypatch.setattr("npubench.workflow.retiming._WATCH_S", 0.001)
    monkeypatch.setattr(usage, "others_cpu_s", lambda: next(taken_s) if "busy_cores" in met else 0)
    monkeypatch.setattr(power, "on_battery", lambda: "on_battery" in met)
    monkeypatch.setattr(power, "saving_plan", lambda: met.get("saving_plan", ""))
    return met


def timed(ns=9, **met):
    return Round(**{"samples_ns": (ns,), "elapsed_s": 1, "busy_cores": 0} | met)


def stored(*troubles, sweep=TINY, devices=(CPU,), **more):
    """A finished study of two rounds, with one trouble for each cell."""
    plan, store = plan_of([sweep], devices, timing={"rounds": 2}, **more), Store()
    for entry, met in zip(plan.cells, troubles, strict=True):
        store.write(entry.workload, Workload(samples=1))
        store.write(entry.model, Model(outputs=(Port(name="y", dtype="float32"),)))
        store.write(entry.check, Check(evidence="measured"))
        for name in entry.rounds:
            store.write(name, timed(batch=name[-6:], **met))
        if entry.energy:
            store.write(entry.energy, DRAWN)
    return plan


def run(plan, new, energy=None):
    """The rule `time`, with workers that answer as told. Returns the first cell's times."""
    launcher = Launcher()
    launcher.run_batch = lambda batch, kind, host: [
        (new if kind is Round else energy, "") for tasks in batch for _ in tasks
    ]
    time_cells(context_of(plan, launcher))
    assert find_todo(plan, Store(), launcher=launcher) == {}, "one command would retry twice"
    return [Store().read(name, Round).samples_ns[0] for name in plan.cells[0].rounds]


@pytest.mark.parametrize("trouble", [BUSY, BATTERY, SAVING])
def test_rounds_are_timed_again_once_their_trouble_has_passed(trouble, now, tmp_path):
    plan = stored(trouble)
    now |= trouble
    assert find_todo(plan, Store()) == {}
    now.clear()
    assert run(plan, timed(1)) == [1, 1]
    assert find_todo(plan, Store()) == {}
    copies = (f"replaced/{path.name}" for path in tmp_path.glob("results/store/replaced/*"))
    assert [Store().read(name, Round).samples_ns for name in copies] == [(9,), (9,)]


def test_one_trouble_less_is_enough_but_not_one_for_another(now):
    plan = stored(BATTERY | SAVING)
    now |= BUSY
    assert find_todo(plan, Store()) == {}
    now.clear()
    now |= SAVING
    assert run(plan, timed(1, **SAVING)) == [1, 1]
    assert find_todo(plan, Store()) == {}


@pytest.mark.parametrize(
    "new",
    [timed(1, busy_cores=9999), timed(1, **BATTERY), Round(failure=Failure("failed", "A crash."))],
)
def test_a_worse_retry_loses_nothing_and_retries_end(new):
    plan = stored(BUSY)
    for _ in range(2):
        assert find_todo(plan, Store())
        assert run(plan, new) == [9, 9]
    assert find_todo(plan, Store()) == {}


def test_a_retry_that_was_cut_short_goes_on():
    plan = stored({"busy_cores": 0.5})
    first, second = plan.cells[0].rounds
    Store().write(first, timed(1, retries=1))
    assert list(find_todo(plan, Store())) == [second]


def test_only_the_rounds_that_a_verdict_pairs_with_them_are_timed_too():
    sweep = TINY | {"params": TINY["params"] | {"k": [8, 16]}}
    plan = stored(BUSY, {}, {}, {}, sweep=sweep, devices=[CPU | {"modes": ["single", "all"]}])
    assert set(find_todo(plan, Store())) == {*plan.cells[0].rounds, *plan.cells[1].rounds}


@pytest.mark.parametrize(
    ("new", "energy", "joules"),
    [
        (timed(), replace(DRAWN, joules=2), 2),
        (timed(**BUSY), replace(DRAWN, joules=2), 1),
        (timed(), Energy(failure=Failure("failed", "The battery is charging.")), 1),
    ],
)
def test_energy_follows_the_rounds(new, energy, joules):
    plan = stored(BATTERY, energy=True)
    run(plan, new, energy)
    assert Store().read(plan.cells[0].energy, Energy).joules == joules


def test_a_cluster_is_not_judged_by_its_login_node(now):
    assert find_todo(replace(stored(SAVING), cluster="slurm"), Store()) == {}
    now |= BUSY
    assert len(find_todo(replace(stored(BUSY), cluster="slurm"), Store())) == 2


def test_rounds_can_be_kept_on_purpose(monkeypatch):
    monkeypatch.setenv("NPUBENCH_KEEP_ROUNDS", "1")
    assert find_todo(stored(BATTERY), Store()) == {}


@pytest.mark.slow
def test_a_dry_run_announces_the_retry_and_the_run_after_it_does_nothing(tmp_path, capfd, now):
    def study(*flags):
        assert invoke(tmp_path / "config.yaml", flags) == 0
        return measurements(tmp_path)

    write_study(tmp_path, [8])
    study()
    name = f"rounds/{next(tmp_path.glob('results/store/rounds/*')).name}"
    real = Store().read(name, Round)
    Store().write(name, replace(real, samples_ns=(10**9,) * 2, elapsed_s=1, **BUSY))
    before = measurements(tmp_path)
    assert study("--dry-run") == before
    assert "1 round to time again" in capfd.readouterr().err
    after = study()
    assert "busy" not in (tmp_path / "results/s/summary.csv").read_text(encoding="utf-8")
    # Whatever this machine really runs on.
    now |= {"on_battery": True} if real.on_battery else {}
    now["saving_plan"] = real.saving_plan
    assert study() == after != before
