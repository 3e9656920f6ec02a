from pathlib import Path

import pytest
from helpers import CPU, command, dense, plan_of, save

from npubench import privacy
from npubench.store import index


@pytest.mark.fast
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


@pytest.mark.fast
def test_prose_is_never_taken_for_a_path():
    words = "~5 ms on CPU/NPU"
    sweep = {"workload": "dispatch", "ladder": {"label": words}}
    imported = {"source": f"/r/{words}", "latency_ms": 1, "params": {"folder": words}}
    report = {"title": words, "figures": {"title": words, "x": "scheme", "y": "mae"}}
    plan = plan_of([sweep], [CPU | {"name": words}], imported=imported, report=report)
    assert index.redacted(plan).config == plan.config


@pytest.mark.fast
def test_a_librarys_message_loses_its_folders_but_keeps_a_nodes_name():
    message = f"{Path.home()}/work/a.so or /opt/ann/lib/b.so failed at '/encoder/layer.0/q/MatMul'"
    assert privacy.redact_files(message) == "a.so or b.so failed at '/encoder/layer.0/q/MatMul'"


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
