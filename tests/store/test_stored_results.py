"""What earlier releases stored must open whole. Add fixtures here, and never change one.

format-1/ is a store with rounds of the first timing protocol, and the summary that was made of it.
format-1-export.zip is from `npubench export`. format-1-folder.zip is a working directory after a
run of release 0.1.0: the study, its store, its outputs, an export, and Snakemake's metadata.
The machines and versions in their keys are the made-up ones below.
"""

import os
import platform
import shutil
import time
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import measurements, plan_document, run_plan

import npubench
from npubench.analysis.view import View
from npubench.commands.compare.folder import read_folder
from npubench.commands.export import export, read_export
from npubench.config.document import read_document
from npubench.hardware import machine
from npubench.report.files import write_tables
from npubench.store import keys
from npubench.store.store import Store
from npubench.workflow.invoke import invoke
from npubench.workflow.todo import find_todo

HERE = Path(__file__).parent
MACHINE = {"processor": "Example CPU", "cores": 2, "memory_gib": 16}


@pytest.fixture
def first_store(monkeypatch):
    shutil.copytree(HERE / "format-1/store", "results/store")
    monkeypatch.setattr(machine, "version", lambda package: "1")

    def environment(_, __, packages):
        return f"{'qnn' if 'onnxruntime-qnn' in packages else 'cpu'} of the fixture"

    monkeypatch.setattr(keys, "environment", environment)


@pytest.fixture
def released_folder(monkeypatch):
    with zipfile.ZipFile(HERE / "format-1-folder.zip") as packed:
        for member in packed.infolist():
            changed_s = time.mktime((*member.date_time, 0, 0, -1)) - 86_400
            os.utime(packed.extract(member), (changed_s, changed_s))
    described = MACHINE | {"system": "Linux 6", "python_platform": "linux-x86_64"}
    monkeypatch.setattr(machine, "describe", lambda: described)
    monkeypatch.setattr(machine, "version", lambda package: "1")
    monkeypatch.setattr(platform, "node", lambda: "bench")


def assert_keeps(old, new):
    """Every column is in its place, with its values. Sentences may be reworded."""
    assert list(new)[: len(list(old))] == list(old)
    prose = ("reason", "warnings", "energy_reason", "text", "detail", "next_step")
    columns = [column for column in old if column not in prose]
    pd.testing.assert_frame_equal(new[columns], old[columns], rtol=1e-3)


def timings_to_make(plan):
    return {name for name in find_todo(plan, Store()) if name.startswith("rounds")}


def assert_still_says(expected, study):
    write_tables(study, Path())
    old = pd.read_csv(expected)
    assert_keeps(old, pd.read_csv("summary.csv")[list(old)])


def test_a_released_folder_is_checked_again_and_keeps_its_timings(released_folder, tmp_path):
    old, before = npubench.load("results/s"), measurements(tmp_path)
    files = {path for path in Path("results/s").glob("[!.]*/**/*") if path.name[0] != "."}
    assert invoke(Path("config.yaml"), []) == 0
    after = measurements(tmp_path)
    assert len(before) == 7 + 16
    assert before.items() <= after.items()
    assert [path.parent.name for path in after.keys() - before.keys()] == ["checks"] * 7
    new = npubench.load("results/s")
    for name in ("speed", "verdicts", "modes", "rounds", "samples", "estimates"):
        assert_keeps(old[name], new[name])
    assert all(list(new[name])[: len(list(table))] == list(table) for name, table in old.items())
    assert new["summary"]["cosine"].min() > 0.99
    # That figure had only full bars, and the table of that name has its numbers.
    assert {(p.parent.name, p.stem) for p in files if not p.exists()} <= {("figures", "placement")}
    assert not list(Path("results/s").rglob("*.edited*"))


def test_a_released_folder_exports_and_its_export_opens(released_folder):
    export(Path("results/s"), Path("again.zip"), keep_names=False)
    study = read_export(Path("export.zip"))
    assert read_export(Path("again.zip")) == study
    assert_still_says("results/s/summary.csv", study)


def test_rounds_of_the_first_protocol_are_found(first_store):
    plan = plan_document(read_document(HERE / "format-1/study.yaml"))
    assert timings_to_make(plan) == set()
    found, old = run_plan(plan).summary, pd.read_csv(HERE / "format-1/summary.csv")
    assert list(found["status"]) == list(old["status"])
    assert list(found["latency_ms"]) == pytest.approx(list(old["latency_ms"]), 1e-3, nan_ok=True)
    assert len(read_folder(HERE / "format-1").cells) == len(plan.cells) == 6


def test_an_export_of_format_1_opens():
    study = read_export(HERE / "format-1-export.zip")
    assert_still_says(HERE / "format-1-export.csv", study)
    assert View(study).verdicts["ratio"].notna().any()


@pytest.mark.parametrize("changed", [{"warmup": 3}, {"max_seconds": 2}])
def test_rounds_with_other_settings_are_not_taken_for_the_old_ones(changed, first_store):
    document = read_document(HERE / "format-1/study.yaml")
    document.data["timing"] |= changed
    plan = plan_document(document)
    assert timings_to_make(plan) == {name for entry in plan.cells for name in entry.rounds}
