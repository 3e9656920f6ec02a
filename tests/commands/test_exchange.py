import json
import os
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import CPU, ROOT, command, dense, make_records, plan_of, save, stored_study

from npubench.commands.export import export, read_export
from npubench.commands.merge import merged, publish
from npubench.errors import InputError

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
    make_records(plan, "time", indexed=True)
    return stored_study(plan)


def test_an_export_holds_every_record_and_no_name_of_the_machines(tmp_path):
    study = finished(tmp_path / "laptop", dense())
    assert command("export").stdout.startswith("Wrote s.zip: 1 cell,")
    archive = read_export(tmp_path / "laptop/s.zip")
    (ours,), (theirs,) = study.results, archive.results
    assert [r.samples_ns for r in theirs.rounds] == [r.samples_ns for r in ours.rounds]
    assert theirs.check.profile == ours.check.profile
    assert (theirs.check.machine.host, theirs.check.machine.tag) == ("", ours.check.machine.tag)
    with zipfile.ZipFile("s.zip") as packed:
        assert tmp_path.name.encode() not in b"".join(map(packed.read, packed.namelist()))
    with zipfile.ZipFile("site.zip", "w") as site:
        site.writestr("index.json", '{"format_version": 1}')
    shutil.copy("s.zip", "annotated.zip")
    with zipfile.ZipFile("annotated.zip", "a") as annotated:
        annotated.writestr("notes.txt", "mine")
    for name in ("model.onnx", "site.zip", "annotated.zip"):
        with pytest.raises(InputError, match="is no export"):
            export(Path("results/s"), Path(name), keep_names=False)
    export(Path("results/s"), Path("s.zip"), keep_names=True)
    assert read_export(Path("s.zip")).results[0].check.machine.host == socket.gethostname()

    finished(tmp_path / "board", dense(seed=1))
    export(tmp_path / "board/results/s", tmp_path / "board.zip", keep_names=False)
    both = merged({"a": archive, "b": read_export(tmp_path / "board.zip")}, "m", None)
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


def test_a_second_merge_keeps_notes_and_refuses_to_replace_an_edit():
    study, folder = merged({"a": read_export(EXPORT)}, "m", None), Path("results/m")
    study.config["report"] |= {"formats": ["png"], "dpi": 30}
    publish(study, folder)
    for name in ("notes.txt", "figures/mine.txt"):
        (folder / name).write_text("mine")
    publish(study, folder)
    (folder / "report.md").write_text("mine")
    with pytest.raises(InputError, match="was changed since the last merge"):
        publish(study, folder)
    for name in ("notes.txt", "figures/mine.txt", "report.md"):
        assert (folder / name).read_text() == "mine"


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


def with_a_large_round(cells, times):
    """A small file whose cells all list one large round."""

    def edit(members):
        name = next(key for key in members if key.startswith("rounds"))
        large = {"samples_ns": [1] * 200_000, "turn_sizes": [], "turn_ends_s": []}
        members[name] = json.dumps(json.loads(members[name]) | large).encode()
        found = json.loads(members["index.json"])
        found["cells"] += [found["cells"][0] | {"rounds": [name] * times}] * cells
        members["index.json"] = json.dumps(found).encode()

    return edit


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
        (edited("index", with_backend), "no name of a backend"),
        (edited("index", lambda found: found | {"ladder": [["x", 99]]}), "doesn't hold"),
        (edited("index", lambda found: found | {"config": {}}), "'sweeps' is missing"),
        (edited("index", lambda found: found | {"format_version": 3}), "newer npubench"),
        (with_a_large_round(cells=1, times=1000), "lists one round twice"),
        (with_a_large_round(cells=1000, times=1), "the limit is"),
        (edited("rounds", lambda found: found | {"samples_ns": []}), "is damaged"),
        (edited("checks", lambda found: found | {"evidence": "../x"}), "is damaged"),
    ],
)
def test_a_hostile_archive_is_refused(change, message, tmp_path):
    with zipfile.ZipFile(EXPORT) as good, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        members = {name: good.read(name) for name in good.namelist()}
        change(members)
        for name, data in members.items():
            bad.writestr(name, data, zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match=message):
        read_export(tmp_path / "bad.zip")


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
