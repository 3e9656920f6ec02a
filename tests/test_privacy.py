from pathlib import Path

import pytest
from helpers import CPU, TINY, command, dense, make_records, plan_of, save

from npubench import privacy
from npubench.store import archive, index
from npubench.store.records import Failure
from npubench.store.store import Store


@pytest.mark.parametrize(
    ("path", "public"),
    [
        ("models/m.onnx", "models/m.onnx"),
        ("hf://owner/repo/m.onnx", "hf://owner/repo/m.onnx"),
        ("../home/ann/m.onnx", ".../m.onnx"),
        ("models/../../ann/m.onnx", ".../m.onnx"),
        ("/home/ann/models/*.onnx", ".../*.onnx"),
        ("~ann/m.onnx", ".../m.onnx"),
        (r"C:\Users\Ann Lee\m.onnx", ".../m.onnx"),
        (r"..\ann\m.onnx", ".../m.onnx"),
        (r"\\server\ann\m.onnx", ".../m.onnx"),
    ],
)
def test_a_path_that_leads_out_keeps_only_its_last_name(path, public):
    assert privacy.redact_path(path) == public


def test_prose_is_never_taken_for_a_path():
    words = "~5 ms on CPU/NPU"
    sweep = {"workload": "dispatch", "ladder": {"label": words}}
    imported = {"source": f"/r/{words}", "latency_ms": 1, "params": {"folder": words}}
    report = {"title": words, "figures": {"title": words, "x": "scheme", "y": "mae"}}
    plan = plan_of([sweep], [CPU | {"name": words}], imported=imported, report=report)
    assert index.redacted(plan).config == plan.config


def test_a_librarys_message_loses_its_folders_but_keeps_a_nodes_name():
    message = f"{Path.home()}/work/a.so or /opt/ann/lib/b.so failed at '/encoder/layer.0/q/MatMul'"
    assert privacy.redact_files(message) == "a.so or b.so failed at '/encoder/layer.0/q/MatMul'"


@pytest.mark.parametrize(
    ("message", "public"),
    [
        ("No such file: '/mnt/alice/w.npy'", "No such file: 'w.npy'"),
        ("No such file: '/alice/w.npy'", "No such file: 'w.npy'"),
        ("cannot list /mnt/alice/weights.", "cannot list ...."),
        ("cannot list /home/alice.smith, sorry", "cannot list ..., sorry"),
        ("no '/vol/Alice O'Neil (old)/my w.npy' here", "no 'my w.npy' here"),
        ("/vol/Alice Smith/top secret/w.npy and/or x", "w.npy and/or x"),
        (r"no 'C:\\Users\\Alice Smith\\w.npy'", "no 'w.npy'"),
        (r"C:\Program Files (x86)\Alice, Inc\a.dll is old", "a.dll is old"),
        (r"C:\Users\Alice Smith is full", "... is full"),
        (r"D:/alice/w.npy, \\nas\alice\v.npy, //nas/alice/u.npy", "w.npy, v.npy, u.npy"),
        (r"\\?\C:\alice\w.npy or \mnt\alice\v.npy", "w.npy or v.npy"),
        ("path=/vol/alice/a.so.1:/vol/alice/b.so", "path=a.so.1:b.so"),
        ("file:///vol/alice/w.npy, ~alice/v.npy, ../alice/u.npy", "w.npy, v.npy, u.npy"),
        (r"b'failed:\n/vol/alice/w.npy'", r"b'failed:\nw.npy'"),
        ("/a/Add reads (/vol/alice/w.npy)", "/a/Add reads (w.npy)"),
        ("at /model.0/conv/Conv_output_0 or '/fc/Gemm'", None),
        (r"see https://example.org/a/b.html or hf://a/b/m.onnx: I/O, 1 / 2, '/', '\n'", None),
        ("a/x.py:f reads models/m.onnx in ~5 ms/run", None),
    ],
)
def test_a_path_of_any_system_loses_its_folders(message, public):
    assert privacy.redact_files(message) == (public or message)


def test_a_path_that_an_earlier_release_stored_is_not_published():
    plan, store = plan_of([TINY], compile_only=True), Store()
    for name in plan.cells[0].names:
        failure = Failure("failed", "OSError: '/mnt/alice/w.npy'.")
        store.write(name, index.kind_of(name)(failure=failure))
    make_records(plan, indexed=True)
    assert archive.load(plan.folder).results[0].check.failure.reason == "OSError: 'w.npy'."


@pytest.mark.parametrize("given", ["../annlee/m.onnx", "{home}/*.onnx"])
def test_bench_publishes_no_folder_and_its_study_still_runs(given, tmp_path, monkeypatch):
    save(tmp_path / "annlee/m.onnx", dense())
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    flags = ["--device", "cpu", "--compile-only", "--name", "s"]
    assert command("bench", given.format(home=tmp_path / "annlee"), *flags).returncode == 0
    again = command("run", "results/s/study.yaml")
    assert (again.returncode, "0 of 1 cells to run" in again.stderr) == (0, True)
    published = [path for path in Path("results/s").rglob("*") if path.is_file()]
    assert [path for path in published if b"annlee" in path.read_bytes()] == []
