import json
import shutil

import pandas as pd
import pytest
from helpers import command, command_process, dense, needs_qnn, normal, parse, save


def test_bench_takes_a_folder_to_a_table_and_fails_only_for_the_bad_model(own_folder):
    save(own_folder / "my models/good.onnx", dense("rows"))
    (own_folder / "my models/bad.onnx").write_bytes(b"\x08\x0a\x3a\x7f")
    flags = ["--device", "cpu", "--dim", "rows=2,4", "--threads", 1, "--warmup", 1]
    done = command("bench", "my models", *flags, "--iterations", 5, "--rounds", 2)
    assert done.returncode == 1
    for text in (
        "rows=4 as_is on cpu, by type and shape",
        "All models on cpu, by type",
        "The CPU was timed",
    ):
        assert text in done.stdout
    summary = pd.read_csv(own_folder / "results/bench-my-models/summary.csv")
    assert list(summary["status"]) == ["failed", "ok", "ok"]
    assert summary[["rows", "threads", "samples"]][1:].to_numpy().tolist() == [
        [2, 1, 10],
        [4, 1, 10],
    ]
    again = command("bench", "my models", *flags, "--iterations", 5, "--rounds", 2)
    assert (again.returncode, again.stdout) == (1, done.stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bench resnet19", "Did you mean 'resnet18'?"),
        ("bench matmul --scheme u9", "Did you mean 'u8'?"),
        ("bench matmul --mode brust", "Did you mean 'burst'?"),
        ("bench matmul --dim k", "--dim takes NAME=VALUE"),
        ("bench attention --dim heads=5", "must be a multiple of heads"),
        ("bench matmul --min-cosine 2", "min_cosine must be less than or equal to 1"),
        ("bench matmul --timeout -1", "timeout_s must be greater than 0"),
        ("inspect absent.onnx", "absent.onnx"),
        ("explain absent.csv", "absent.csv: can't be read"),
        ("tune matmul --dim k=1,2 --device cpu", "one value of each dimension"),
        ("run quik", "Did you mean 'quick'?"),
        ("run", "npubench init"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(arguments, message, own_folder):
    done = command(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_the_process_prints_nothing_but_that_message():
    done = command_process("bench", "resnet19")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_inspect_counts_a_workload_by_name():
    facts = json.loads(command("inspect", "matmul", "--json").stdout)
    assert (facts["parameters"], facts["macs"]) == (0, 3_456_000_000)
    assert facts["peak_bytes"] == 72_432_000
    assert facts["arithmetic_intensity"] == pytest.approx(95.4, abs=0.1)


def test_inspect_needs_no_weights_and_names_what_is_missing(tmp_path):
    path = save(tmp_path / "m.onnx", dense("rows"), save_as_external_data=True, location="side")
    (tmp_path / "side").unlink()
    text = command("inspect", path).stdout
    assert "Parameters     1,024" in text
    assert "MACs           unknown" in text
    assert "--dim rows=N" in text
    assert "rows x 32" in text
    assert "'side', which is missing" in text
    assert json.loads(command("inspect", path, "--dim", "rows=3", "--json").stdout)["macs"] == 3072


@needs_qnn
def test_inspect_draws_the_placement(tmp_path):
    graph = "g (float[2, 8, 8] x) => (float[2] y) { p = MatMul(x, w) y = Det(p) }"
    path = save(tmp_path / "m.onnx", parse(graph, w=normal(8, 8)))
    done = command("inspect", path, "--device", "qnn", "--dot", tmp_path / "m.dot")
    assert "CPU operators = 1 (50.0%), NPU operators = 1 (50.0%)" in done.stdout
    dot = (tmp_path / "m.dot").read_text()
    assert r"MatMul_0\non the NPU" in dot
    assert r"Det_1\non the CPU" in dot
    assert (tmp_path / "m.svg").exists() == bool(shutil.which("dot"))


def test_explain_gives_the_promised_keys_with_null_for_the_unknown(tmp_path):
    line = "I tflite : Replacing 0 out of 31 node(s) with delegate (TfLiteGpuDelegateV2) node\n"
    (tmp_path / "log.txt").write_text(line, encoding="utf-16")
    facts = json.loads(command("explain", tmp_path / "log.txt", "--json").stdout)
    keys = ("format", "runs", "latency_ms", "estimate_ms", "device_ops", "cpu_ops", "shares")
    assert [facts[key] for key in keys] == ["litert_log", None, None, None, 0, 31, None]
    assert "No operator ran on the GPU" in command("explain", tmp_path / "log.txt").stdout


@needs_qnn
def test_bench_sets_the_npu_up_as_qualcomm_does(own_folder):
    done = command("bench", "dispatch", "--device", "qnn", "--compile-only")
    assert done.returncode == 0, done.stderr
    (options,) = pd.read_csv(own_folder / "results/bench-dispatch/summary.csv")["options"]
    assert "htp_graph_finalization_optimization_mode=3" in options
