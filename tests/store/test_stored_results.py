"""What earlier releases stored must open whole. Add fixtures here, and never change one.

format-1/ is a store that the first release wrote, with the summary that it made of it. The machine
and the versions in its keys are the words below. format-1-export.zip is from `npubench export`.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from npubench.analysis.view import View
from npubench.commands.archive import read_archive
from npubench.commands.compare.folder import read_folder
from npubench.config.document import read_document
from npubench.hardware import machine
from npubench.planning import environments
from npubench.planning.plan import make_plan
from npubench.planning.results import load_study
from npubench.report.files import write_tables
from npubench.workflow import recovery

HERE = Path(__file__).parent


@pytest.fixture
def first_store(own_folder, monkeypatch):
    shutil.copytree(HERE / "format-1/store", own_folder / "results/store")
    monkeypatch.setattr(
        environments, "environment", lambda host, backend: f"{backend} of the fixture"
    )
    monkeypatch.setattr(machine, "version", lambda package: "1")
    monkeypatch.setattr(environments, "site", environments.site.__wrapped__)
    return own_folder


def assert_still_says(expected, study, folder):
    write_tables(study, folder)
    old, new = pd.read_csv(expected), pd.read_csv(folder / "summary.csv")
    # Sentences may be reworded, and a quantile may gain digits.
    columns = [column for column in old if column not in ("reason", "warnings", "energy_reason")]
    pd.testing.assert_frame_equal(new[columns], old[columns], rtol=1e-3)


def test_the_first_releases_store_is_found_and_nothing_is_measured_again(first_store):
    plan = make_plan(read_document(HERE / "format-1/study.yaml"))
    recovery.reopen(plan)
    assert all(p.exists() for e in plan.entries for p in (*plan.records(e), *plan.rounds(e)))
    assert_still_says(HERE / "format-1/summary.csv", load_study(plan), first_store)
    assert len(read_folder(HERE / "format-1").cells) == len(plan.entries) == 6


def test_an_export_of_format_1_opens(tmp_path):
    study = read_archive(HERE / "format-1-export.zip").study
    assert_still_says(HERE / "format-1-export.csv", study, tmp_path)
    assert View(study).verdicts["ratio"].notna().any()


@pytest.mark.parametrize("changed", [{"warmup": 3}, {"max_seconds": 2}])
def test_rounds_with_other_settings_are_not_taken_for_the_old_ones(changed, first_store):
    document = read_document(HERE / "format-1/study.yaml")
    document.data["timing"] |= changed
    plan = make_plan(document)
    assert all(path.exists() for entry in plan.entries for path in plan.records(entry))
    assert not any(path.exists() for entry in plan.entries for path in plan.rounds(entry))
