import json
import os
import shutil
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from helpers import CPU, ROOT, command, dense, plan_of, run_plan, save

from npubench.commands.archive import export, read_archive
from npubench.commands.merge import merged
from npubench.errors import InputError
from npubench.planning.results import index_of
from npubench.store import index

EXPORT = ROOT / "tests/store/format-1-export.zip"
_WITHOUT_RUNTIMES = """
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "onnxruntime_qnn", "snakemake"]))
from npubench.cli.main import main
main()
"""


def finished(folder, model):
    folder.mkdir()
    os.chdir(folder)
    sweep = {"model": save(folder / "model.onnx", model)}
    plan = plan_of([sweep], [CPU], name="s", timing={"rounds": 2, "iterations": 2})
    view = run_plan(plan, timed=True)
    index.write(index_of(plan), plan.folder / index.FILE)
    return view


def test_an_export_holds_every_record_and_no_name_of_the_machines(tmp_path):
    view = finished(tmp_path / "laptop", dense())
    assert command("export").stdout.startswith("Wrote s.zip: 1 cells")
    archive = read_archive(tmp_path / "laptop/s.zip")
    (ours,), (theirs,) = view.study.results, archive.study.results
    assert [r.samples_ns for r in theirs.rounds] == [r.samples_ns for r in ours.rounds]
    assert theirs.check.profile == ours.check.profile
    assert (theirs.check.machine.host, theirs.check.machine.tag) == ("", ours.check.machine.tag)
    with zipfile.ZipFile("s.zip") as packed:
        assert tmp_path.name.encode() not in b"".join(map(packed.read, packed.namelist()))
    refused = command("export", "s", "-o", "model.onnx")
    assert (refused.returncode, "is no export" in refused.stderr) == (2, True)

    finished(tmp_path / "board", dense(seed=1))
    export(tmp_path / "board/results/s", tmp_path / "board.zip", keep_names=False)
    both = merged({"a": archive, "b": read_archive(tmp_path / "board.zip")}, "m", None)
    assert len({result.cell.workload.name for result in both.results}) == 2


def test_merge_makes_one_report_with_no_runtime(own_folder):
    for name in ("laptop", "board"):
        shutil.copy(EXPORT, f"{name}.zip")
    merge = [sys.executable, "-c", _WITHOUT_RUNTIMES, "merge", "laptop.zip", "board.zip"]
    done = subprocess.run(merge, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.rstrip().endswith("Report: results/merged/report.html")
    summary = pd.read_csv("results/merged/summary.csv")
    assert set(summary["device"]) >= {"laptop cpu", "laptop npu", "board cpu", "board npu"}
    verdicts = pd.read_csv("results/merged/tables/verdicts.csv").dropna(subset="ratio")
    assert set(verdicts["baseline"]) == {"laptop cpu"}
    (own_folder / "results/mine").mkdir()
    assert "is no merge" in command("merge", "board.zip", "--name", "mine").stderr


def edited(name, change):
    def edit(members):
        key = next(key for key in members if key.startswith(name))
        members[key] = json.dumps(change(json.loads(members[key]))).encode()

    return edit


def with_cell(**changes):
    def change(found):
        found["cells"][0] |= changes
        return found

    return edited("index", change)


def with_backend(found):
    found["cells"][0]["cell"]["device"]["target"]["backend"] = "../../outside"
    return found


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda members: members.update({"../outside.json": b"{}"}), "which no export does"),
        (lambda members: members.update({"/tmp/outside.json": b"{}"}), "which no export does"),
        (lambda members: members.update({r"C:\outside.json": b"{}"}), "which no export does"),
        (lambda members: members.pop("index.json"), "lacks index.json"),
        (lambda members: members.update({"index.json": b"[" * 10**5}), "damaged"),
        (with_cell(check="../../../etc/passwd"), "it lacks"),
        (edited("index", with_backend), "which this npubench lacks"),
        (edited("index", lambda found: found | {"ladder": [["x", 99]]}), "doesn't hold"),
        (edited("index", lambda found: found | {"config": {}}), "'sweeps' is missing"),
        (edited("index", lambda found: found | {"format_version": 2}), "newer npubench"),
        (edited("rounds", lambda found: found | {"samples_ns": []}), "is damaged"),
        (edited("checks", lambda found: found | {"evidence": "../x"}), "is damaged"),
    ],
)
def test_a_hostile_archive_is_refused(change, message, tmp_path):
    with zipfile.ZipFile(EXPORT) as good, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        members = {name: good.read(name) for name in good.namelist()}
        change(members)
        for name, data in members.items():
            bad.writestr(name, data)
    with pytest.raises(InputError, match=message):
        read_archive(tmp_path / "bad.zip")


def test_a_bomb_or_a_torn_file_is_refused_and_nothing_is_written(own_folder):
    with (
        zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb,
        bomb.open("index.json", "w") as member,
    ):
        for _ in range(257):
            member.write(bytes(2**20))
    (own_folder / "torn.zip").write_bytes(EXPORT.read_bytes()[:-300])
    for name, message in (("bomb.zip", "the limit is"), ("torn.zip", "is damaged")):
        done = command("merge", EXPORT, name)
        assert (done.returncode, message in done.stderr) == (2, True)
    assert {path.name for path in own_folder.iterdir()} == {"bomb.zip", "torn.zip"}
