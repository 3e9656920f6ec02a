"""The workflow as users run it, through Snakemake."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, command, command_process, measurements, needs_qnn, snakemake, write_study

PROMISED_COLUMNS = """workload batch m n k scheme device mode status reason evidence latency_ms
    latency_lo_ms latency_hi_ms min_ms max_ms mean_ms gops peak_pct estimate_ms estimate_for
    device_ops cpu_ops precision mae max_error snr_db"""


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder, quick é")
    shutil.copy(ROOT / "config.yaml", folder)
    done = snakemake(folder, "--configfile", ROOT / "workflow/studies/quick.yaml", cores=4)
    assert done.returncode == 0, done.stderr
    return folder, done, pd.read_csv(folder / "results/quick/summary.csv")


@needs_qnn
def test_the_quick_study_fills_the_promised_columns(quick):
    _, _, summary = quick
    assert set(PROMISED_COLUMNS.split()) <= set(summary.columns)
    assert (summary["status"] == "ok").all()
    cpu = summary[summary["device"] == "cpu"]
    assert len(cpu) == 12
    assert (cpu["latency_lo_ms"] <= cpu["latency_ms"]).all()
    assert (cpu["latency_ms"] <= cpu["latency_hi_ms"]).all()
    operations = 2 * cpu["batch"] * cpu["m"] * cpu["n"] * cpu["k"]
    assert list(cpu["gops"]) == pytest.approx(list(operations / cpu["latency_ms"] / 1e6), rel=1e-5)
    assert set(cpu[cpu["mode"] == "single"]["threads"]) == {1}


@needs_qnn
def test_the_emulator_gives_one_row_per_model_and_no_time(quick):
    folder, _, summary = quick
    npu = summary[summary["device"] == "npu"]
    if (npu["evidence"] == "measured").all():
        pytest.skip("this machine has the chip")
    assert len(npu) == 6
    assert npu[["mode", "latency_ms", "min_ms", "gops", "peak_pct"]].isna().all(axis=None)
    assert set(npu["estimate_for"]) == {"sa8255"}
    assert (npu["read_bytes"] > 0).all()
    for path in npu["profile"]:
        profile = pd.read_csv(folder / "results/quick" / path)
        assert set(profile["evidence"]) == {"emulated"}
        assert profile[["time_ms", "cycles"]].isna().all(axis=None)


@needs_qnn
def test_the_run_shows_progress_and_ends_with_a_table_and_the_report(quick):
    folder, done, summary = quick
    assert f"[{len(summary)}/{len(summary)} cells done" in done.stderr
    assert "Measured ms" in done.stdout
    assert done.stdout.rstrip().endswith("Report: results/quick/report.html")
    assert "LIBNATIVE" not in done.stdout + done.stderr
    results = folder / "results/quick"
    drawn = {path.stem for path in (results / "figures").glob("*.png")}
    assert {"throughput", "error", "modes", "time"} <= drawn
    assert "placement" not in drawn
    report = (results / "report.md").read_text(encoding="utf-8")
    assert report.split("\n## ")[1].startswith("What was studied")
    assert "models compiled wholly for the NPU" in report
    published = b"".join(path.read_bytes() for path in results.rglob("*") if path.is_file())
    assert not any(str(place).encode() in published for place in (folder.parent, ROOT))


def test_snakemakes_own_report_has_the_figures_and_tables(quick, tmp_path):
    folder = shutil.copytree(quick[0], tmp_path / "a copy")
    study = ROOT / "workflow/studies/quick.yaml"
    done = snakemake(folder, "--configfile", study, "--report", "provenance.zip")
    assert done.returncode == 0, done.stderr
    names = {Path(name).name for name in zipfile.ZipFile(folder / "provenance.zip").namelist()}
    assert {"throughput.png", "verdicts.csv", "summary.csv"} <= names


def test_rounds_are_interleaved_and_alone_under_many_cores(quick):
    folder, _, _ = quick
    # The cells of a group are interleaved, so their samples add up.
    groups = defaultdict(list)
    for path in folder.glob("results/store/rounds/*.json"):
        record = json.loads(path.read_text())
        groups[record["heat"] or path, int(path.stem.split("-")[1])].append(record)
    rounds = sorted(
        (min(r["started_unix_s"] for r in group), sum(r["elapsed_s"] for r in group), number)
        for (_, number), group in groups.items()
    )
    starts, lengths, numbers = zip(*rounds, strict=True)
    assert list(numbers) == sorted(numbers)
    assert set(numbers) == {1, 2, 3}
    assert all(starts[i] + lengths[i] <= starts[i + 1] for i in range(len(starts) - 1))
    assert max(p.stat().st_mtime for p in folder.glob("results/store/checks/*")) < starts[0]


def test_an_unchanged_rerun_does_nothing_even_without_snakemakes_folder(quick, tmp_path):
    folder = shutil.copytree(quick[0], tmp_path / "a copy")
    shutil.rmtree(folder / ".snakemake")
    done = snakemake(folder, "--configfile", ROOT / "workflow/studies/quick.yaml")
    assert "Nothing to be done" in done.stdout + done.stderr


def test_edits_run_only_new_cells_and_removed_cells_vanish(tmp_path):
    def run(ks):
        write_study(tmp_path, ks)
        assert command("run").returncode == 0
        assert list(pd.read_csv(tmp_path / "results/s/summary.csv")["k"]) == ks
        assert len(list(tmp_path.glob("results/s/profiles/*.csv"))) == len(ks)
        return measurements(tmp_path)

    first = run([8])
    # The models are only a cache: deleting them must not cost a measurement.
    for kind in ("models", "workloads"):
        shutil.rmtree(tmp_path / "results/store" / kind)
    second = run([8, 16])
    assert first.items() < second.items()
    assert len(second) == 2 * len(first)
    assert run([8]) == second
    assert not (tmp_path / "results/s/figures/throughput.png").exists()


def test_a_time_out_is_a_row_and_a_higher_limit_tries_again(tmp_path):
    write_study(tmp_path, [8], limits={"timeout_s": 0.001})
    done = command("run")
    assert done.returncode == 0
    assert "1 failed" in done.stdout
    assert "timed out after 0.001 s" in pd.read_csv(tmp_path / "results/s/summary.csv")["reason"][0]
    strictly = "--config", "strict=true"
    assert command("run", "--", *strictly).returncode == 1
    assert snakemake(tmp_path, *strictly).returncode == 1
    write_study(tmp_path, [8])
    assert command("run", "--", *strictly).returncode == 0


def test_a_bad_config_is_refused_before_any_work(tmp_path):
    write_study(tmp_path, [8], timming={"rounds": 1})
    done = snakemake(tmp_path)
    assert done.returncode == 2
    assert "config.yaml, line" in done.stderr
    assert "Did you mean 'timing'?" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "results").exists()


def test_a_wheel_runs_in_any_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(tmp_path)]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    site, folder = tmp_path / "site packages", tmp_path / "my study"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    folder.mkdir()
    there = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert command_process("init", **there).returncode == 0
    assert (folder / "config.yaml").read_bytes() == (ROOT / "config.yaml").read_bytes()
    write_study(folder, [8])
    again = command_process("init", **there)
    assert again.returncode == 2
    assert "name: s" in (folder / "config.yaml").read_text()
    done = command_process("run", "--", "--config", "name=other", **there)
    assert done.returncode == 0, done.stderr
    assert str(Path("site packages", "npubench", "pipeline")) in done.stderr
    assert (folder / "results/other/report.html").exists()
