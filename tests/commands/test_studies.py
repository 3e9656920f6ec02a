"""A command runs its study without Snakemake, and Snakemake must not be able to tell."""

import threading

import pytest
from helpers import CPU, TINY, measurements

from npubench.commands.studies import run_study
from npubench.execution.launcher import Launcher
from npubench.execution.pool import Pool
from npubench.worker.jobs import CHECK
from npubench.worker.protocol import MEASURING
from npubench.workflow.invoke import invoke

STUDY = {
    "name": "s",
    "sweeps": [TINY | {"schemes": ["fp32", "fp16"]}],
    "devices": [CPU],
    "timing": {"rounds": 1, "iterations": 2},
    "report": {"formats": ["svg"]},
    "strict": True,
}


@pytest.fixture
def launcher():
    with Launcher() as made:
        yield made


def ages(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.*") if path.is_file()}


def test_a_commands_folder_is_up_to_date_for_snakemake_and_for_itself(launcher, own_folder, capfd):
    folder = own_folder / "results/s"
    assert run_study(STUDY, launcher, ["summary"]) == 0
    results, before, measured = capfd.readouterr().out, ages(folder), measurements(own_folder)
    assert invoke(folder / "study.yaml", []) == 0
    assert (capfd.readouterr().out, ages(folder)) == (results, before)

    assert run_study(STUDY, launcher, ["summary"]) == 0
    assert capfd.readouterr().out == results
    assert ages(folder)[folder / "report.html"] == before[folder / "report.html"]
    (folder / "tables/speed.csv").unlink()
    assert run_study(STUDY, launcher, []) == 0
    assert (folder / "tables/speed.csv").exists()
    assert measurements(own_folder) == measured


def test_a_strict_study_fails_each_time(launcher, own_folder):
    study = STUDY | {"limits": {"timeout_s": 1e-6}}
    assert [run_study(study, launcher, []) for _ in range(2)] == [1, 1]
    assert invoke(own_folder / "results/s/study.yaml", []) == 1


def test_a_round_and_a_check_on_real_hardware_run_alone(launcher, monkeypatch):
    running, company, run = set(), {}, Pool.run

    def watched(pool, batch, scratch):
        task = batch[0][0]
        running.add(threading.get_ident())
        company.setdefault(MEASURING if task.mode == MEASURING else task.function, []).append(
            len(running)
        )
        outcomes = list(run(pool, batch, scratch))
        running.remove(threading.get_ident())
        return iter(outcomes)

    monkeypatch.setattr(Pool, "run", watched)
    assert run_study(STUDY, launcher, []) == 0
    assert (company[MEASURING], company[CHECK]) == ([1], [1, 1])
