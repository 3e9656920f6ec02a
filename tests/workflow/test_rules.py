"""The rules as a Snakemake user meets them: linted, drawn, dry-run, copied and extended."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import filelock
import pandas as pd
import pytest
import yaml
from helpers import CPU, ROOT, TINY, command, measurements, snakemake, write_study

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    write_study(folder, [8, 16], rounds=2)
    done = snakemake(folder, cores=1)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def finished(original, tmp_path):
    """A finished study of the test's own."""
    return shutil.copytree(original, tmp_path, dirs_exist_ok=True)


def files(folder):
    found = (path for path in folder.glob("results/**/*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def jobs(done):
    assert done.returncode == 0, done.stderr
    table = (done.stdout + done.stderr).partition("Job stats:")[2].partition("total")[0]
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.M)}


def test_looking_takes_no_lock_and_changes_nothing_and_a_dry_run_is_right(finished):
    store = finished / "results/store"
    next(store.glob("checks/*")).write_text("damaged")
    next(store.glob("workloads/*/model.onnx")).unlink()
    next(store.glob("rounds/*")).unlink()
    with filelock.FileLock(store / "lock"):
        before = files(finished)
        seen = {f: snakemake(finished, f, timeout=120) for f in ("--lint", "--rulegraph", "--dag")}
        dry = jobs(snakemake(finished, "--dry-run", timeout=120))
        assert files(finished) == before
    assert [done.returncode for done in seen.values()] == [0, 0, 0], seen["--lint"].stderr
    drawn = set(re.findall(r'label = "(\w+)', seen["--rulegraph"].stdout))
    assert drawn >= {"plan", "prepare", "build", "check", "time", "index", "tabulate", "report"}
    assert (dry["prepare"], dry["check"], "build" in dry) == (1, 1, False)
    assert jobs(snakemake(finished)) == dry
    assert jobs(snakemake(finished)) == {}


def test_a_dry_run_names_each_job_and_shows_a_command_that_works(tmp_path):
    write_study(tmp_path, [8, 16])
    said = snakemake(tmp_path, "--dry-run", "--printshellcmds").stdout
    assert not (tmp_path / "results").exists()
    assert "Build matmul k=8 fp32" in said
    line = said.split("Check matmul k=16 fp32 on cpu\nCommand: ")[1].splitlines()[0]
    early = subprocess.run(shlex.split(line), capture_output=True, text=True)
    assert (early.returncode, "--until plan" in early.stderr) == (1, True)
    assert snakemake(tmp_path, "--until", "build").returncode == 0
    unplanned = subprocess.run([*shlex.split(line)[:-1], "x.json"], capture_output=True, text=True)
    assert unplanned.stderr.startswith("error: the plan has no x.json.")
    subprocess.run(shlex.split(line), check=True)
    (check,) = tmp_path.glob("results/store/checks/*")
    assert json.loads(check.read_bytes())["accuracy"]["snr_db"] > 100


def test_a_users_own_rule_keeps_its_message_and_its_rerun_triggers(finished):
    manual = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    rule = re.search(r"```python\n(rule fastest:.*?)```", manual, re.S)[1]
    for name in ("Snakefile", "workflow", "profiles"):
        (shutil.copy if name == "Snakefile" else shutil.copytree)(ROOT / name, finished / name)
    workflow, before = (finished / "Snakefile").read_text(), measurements(finished)
    for count in (1, 2):
        own = rule.replace("rows=3", f"rows={count}")
        (finished / "Snakefile").write_text(f"{workflow}\n\n{own}")
        flags = ["-m", "snakemake", "--cores", "1", "fastest"]
        done = subprocess.run([sys.executable, *flags], capture_output=True, text=True)
        assert f"Keep the {count} fastest cells" in done.stderr
        assert len(pd.read_csv("results/s/fastest.csv")) == count
    assert measurements(finished) == before


def test_a_module_can_be_forced_to_time_again_under_its_prefix(tmp_path):
    study = {"name": "inner", "sweeps": [TINY], "devices": [CPU], "timing": {"rounds": 1}}
    (tmp_path / "outer.yaml").write_text(yaml.safe_dump({"samples": ["a"], "npubench": study}))
    (tmp_path / "Snakefile").write_text(
        f"""
rule count:
    input: "results/inner/summary.csv"
    output: "lines.txt"
    run: open(output[0], "w").write(str(len(open(input[0]).readlines())))

module npubench:
    snakefile: {(ROOT / "Snakefile").as_posix()!r}
    config: config["npubench"]

use rule * from npubench as npubench_*
"""
    )

    def run(*flags):
        flags = ["-m", "snakemake", "count", "-c2", "--configfile", "outer.yaml", *flags]
        done = subprocess.run([sys.executable, *flags], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return measurements(tmp_path)

    first = run("--force-use-threads")
    assert (tmp_path / "lines.txt").read_text() == "2"
    # Without threads each job is a process of its own, as on a cluster.
    second = run("--forcerun", "npubench_time")
    assert [path.parent.name for path in first if first[path] != second[path]] == ["rounds"]


@pytest.mark.parametrize(
    "lost", [["figures/throughput.svg", "tables/speed.csv"], ["tables", "report.html"]]
)
def test_lost_outputs_are_restored(finished, lost):
    folder, before = finished / "results/s", measurements(finished)
    whole = {path: data for path, (data, _) in files(finished).items() if folder in path.parents}
    for path in (folder / name for name in lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    (folder / "manifest.json").write_text("")
    for memo in finished.glob("results/store/plans/*"):
        memo.write_text("")
    done = command("run")
    assert done.returncode == 0, done.stderr
    assert all(path.read_bytes() == data for path, data in whole.items() if path.suffix)
    assert measurements(finished) == before


def test_a_users_notes_and_edits_survive_a_new_run(finished):
    folder = finished / "results/s"
    for name in ("figures/mine.txt", "report.md"):
        (folder / name).write_text("my words")
    assert "report" not in jobs(snakemake(finished))
    write_study(finished, [8], rounds=2)
    assert "report.md was changed, so it is kept as report.edited.md" in snakemake(finished).stderr
    for name in ("figures/mine.txt", "report.edited.md"):
        assert (folder / name).read_text() == "my words"
    assert "Findings" in (folder / "report.md").read_text(encoding="utf-8")
    assert not (folder / "figures/throughput.svg").exists()


def test_a_users_file_in_an_outputs_place_does_not_pass_for_it(tmp_path):
    write_study(tmp_path, [8, 16])
    assert snakemake(tmp_path, "results/s/summary.csv").returncode == 0
    (tmp_path / "results/s/figures").mkdir()
    (tmp_path / "results/s/figures/mine.txt").write_text("my words")
    (marker,) = tmp_path.glob("results/s/.run/plan-*")
    shutil.copy(marker, f"{marker} copy")
    assert jobs(snakemake(tmp_path)).keys() == {"plot", "report", "close", "all"}
    assert (tmp_path / "results/s/figures/throughput.svg").exists()
    assert (tmp_path / "results/s/figures/mine.txt").read_text() == "my words"


def test_deleting_all_output_stops_at_a_users_file(finished):
    notes = finished / "results/s/tables/notes.txt"
    notes.write_text("my words")
    before, done = files(finished), snakemake(finished, "--delete-all-output")
    assert (done.returncode, "notes.txt holds your own work" in done.stderr) == (2, True)
    assert files(finished) == before
    notes.unlink()
    assert snakemake(finished, "--delete-all-output").returncode == 0
    assert not (finished / "results/s/summary.csv").exists()


def test_a_study_does_not_take_over_the_reference_run(tmp_path):
    shutil.copytree(ROOT / "results/reference", tmp_path / "results/reference")
    write_study(tmp_path, [8], name="reference")
    before = files(tmp_path)
    for done in (snakemake(tmp_path), command("bench", "dispatch", "--name", "reference")):
        assert (done.returncode, "did not write" in done.stderr) == (2, True)
    assert files(tmp_path) == before


def test_an_export_agrees_with_its_study_after_another_timed_the_cells_again(finished):
    def times(name):
        return list(pd.read_csv(f"results/{name}/summary.csv")["latency_ms"])

    def exported():
        assert command("export", "s").returncode == 0
        assert command("merge", "s.zip").returncode == 0
        return times("merged")

    first = times("s")
    assert snakemake(finished, "--forcerun", "time", "--config", "name=other").returncode == 0
    assert command("clean", "--all").returncode == 0
    assert exported() == first != times("other")
    assert snakemake(finished).returncode == 0
    assert exported() == times("s") == times("other")
    assert "is a merge" in command("export", "merged").stderr


# Enough of an executor for a dry run.
CLUSTER = """
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.settings import CommonSettings

common_settings = CommonSettings(
    non_local_exec=True, implies_no_shared_fs=False, job_deploy_sources=False
)
class Executor(RemoteExecutor): ...
"""


def test_a_cluster_and_each_of_its_partitions_have_their_own_measurements(finished):
    plugin = finished / "snakemake_executor_plugin_far"
    plugin.mkdir()
    (plugin / "__init__.py").write_text(CLUSTER)

    def checks(*flags):
        done = snakemake(finished, "--dry-run", "--printshellcmds", "--jobs", 2, *flags)
        assert ("4 rounds to go" in done.stdout, "build" in jobs(done)) == (bool(flags), False)
        return set(re.findall(r"checks/\w+", done.stdout))

    assert not checks()
    far = ("--executor", "far", "--default-resources")
    first, second = checks(*far, "slurm_partition=a"), checks(*far, "slurm_partition=b")
    assert len(first | second) == 4
