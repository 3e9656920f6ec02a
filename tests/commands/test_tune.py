import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, dense, needs_qnn, normal, parse, save

RUN_AND_REPORT = """
import pathlib, pickle, runpy, sys
program = runpy.run_path(sys.argv[1])
found = {name: program.get(name) for name in ("inputs", "outputs", "SCALE_AND_ZERO_POINT")}
found["threads"] = program["options"].intra_op_num_threads
found["providers"] = program["session"].get_providers()
pathlib.Path(sys.argv[2]).write_bytes(pickle.dumps(found))
"""
LOAD_AND_CALL = """
import numpy, runpy, sys
model = runpy.run_path(sys.argv[1], run_name="winner")["load"]()
numpy.save("y.npy", model(x=numpy.load("x.npy"))["y"])
"""


def run_winner(folder, study):
    """In a process of its own: a plugin registers once, and other tests share this process."""
    program, report = folder / "results" / study / "winner/run.py", folder / "program.pickle"
    subprocess.run([sys.executable, "-c", RUN_AND_REPORT, program, report], check=True)
    return pickle.loads(report.read_bytes())


def test_a_measured_winner_is_confirmed_in_fresh_rounds_and_runs_alone(own_folder):
    save(own_folder / "m.onnx", dense())
    flags = ["--device", "cpu", "--scheme", "as_is", "--mode", "single", "--budget", 0]
    done = command("tune", "m.onnx", *flags)
    assert done.returncode == 0, done.stderr
    (confirmed,) = pd.read_csv(own_folder / "results/tune-m-confirm/summary.csv").itertuples()
    assert (confirmed.status, confirmed.evidence, confirmed.rounds) == ("ok", "measured", 6)
    program = run_winner(own_folder, "tune-m")
    assert program["threads"] == 1
    expected = np.maximum(program["inputs"][0] @ normal(32, 32), 0)
    np.testing.assert_allclose(program["outputs"][0], expected, atol=1e-4)


@pytest.mark.slow
def test_the_winner_keeps_the_error_budget_and_is_confirmed(own_folder):
    save(own_folder / "m.onnx", dense())
    flags = ["--device", "cpu", "--scheme", "u8_io,as_is", "--mode", "single", "--min-snr-db", 60]
    done = command("tune", "m.onnx", *flags)
    assert done.returncode == 0, done.stderr
    assert re.search(r"Winner: as_is\..*Measured: \S+ ms in 6 rounds", done.stdout, re.DOTALL)
    confirmed = pd.read_csv(own_folder / "results/tune-m-confirm/summary.csv")
    assert set(confirmed["rounds"]) == {6}


@needs_qnn
@pytest.mark.slow
def test_the_npus_program_runs_the_winner_and_a_users_edits_to_it_are_kept(own_folder):
    sizes = [f"--dim={size}" for size in ("batch=2", "m=32", "n=32", "k=64")]
    done = command("tune", "matmul", *sizes, "--scheme", "u8_io", "--budget", 0)
    assert "the time budget ran out" in done.stdout
    assert "It was calibrated on the samples that it was tested on" in done.stdout
    assert re.search(r"Not reached: .*form=split", done.stdout, re.DOTALL)
    assert "Time: Measured" in done.stdout or "Time: Not measured" in done.stdout
    program = run_winner(own_folder, "tune-matmul")
    (a, b), (y,) = program["inputs"], program["outputs"]
    scales = [scale for scale, _ in program["SCALE_AND_ZERO_POINT"].values()]
    np.testing.assert_allclose(y * scales[2], (a * scales[0]) @ (b * scales[1]), atol=0.01)
    assert program["providers"][0] == "QNNExecutionProvider"

    winner = own_folder / "results/tune-matmul/winner"
    for name, new_winner in (("notes.txt", "winner/run.py"), ("run.py", "winner-2/run.py")):
        (winner / name).write_text("mine")
        again = command("tune", "matmul", *sizes, "--scheme", "u8_io", "--budget", 0)
        assert f"tune-matmul/{new_winner}" in again.stdout
        assert (winner / name).read_text() == "mine"


@needs_qnn
def test_a_wrong_model_is_cured_and_its_winner_runs_and_can_be_reproduced(own_folder):
    graph = """g (float[8, 32] x) => (float[8, 32] y) {
        a = Mul(x, big) square = Pow(a, two) mean = ReduceMean(square, last)
        padded = Add(mean, tiny) root = Sqrt(padded) y = Div(a, root) }"""
    floats = {name: np.float32(v) for name, v in {"big": 400, "two": 2, "tiny": 1e-5}.items()}
    save(own_folder / "m.onnx", parse(graph, last=[-1], **floats))
    done = command("tune", "m.onnx", "--scheme", "as_is", "--min-snr-db", 40)
    assert done.returncode == 0, done.stderr
    assert "Winner: rewrite rescale_norms" in done.stdout
    winner = own_folder / "results/tune-m/winner"
    changes = (winner / "changes.md").read_text()
    assert re.search(r"The start: as_is .* wrong\n +rewrite rescale_norms.* dB", changes)

    script = subprocess.run([sys.executable, winner / "run.py"], capture_output=True, text=True)
    assert script.returncode == 0, script.stderr
    np.save("x.npy", x := normal(8, 32, seed=1))
    subprocess.run([sys.executable, "-c", LOAD_AND_CALL, winner / "run.py"], check=True)
    right = x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True))
    np.testing.assert_allclose(np.load("y.npy"), right, atol=0.02)

    assert command("run", winner / "study.yaml").returncode == 0
    again = pd.read_csv(own_folder / "results/tune-m-winner/summary.csv").fillna({"rewrites": ""})
    assert set(zip(again["rewrites"], again["status"], strict=True)) == {
        ("", "inaccurate"),
        ("rescale_norms", "ok"),
    }


@needs_qnn
@pytest.mark.slow
def test_a_change_to_the_outputs_is_offered_and_not_made(own_folder):
    graph = """g (float[256, 32] x) => (float[256, 32] y, float[256, 4096] wide) {
        y = MatMul(x, w) wide = MatMul(x, v) }"""
    save(own_folder / "m.onnx", parse(graph, w=normal(32, 32), v=normal(32, 4096)))
    done = command("tune", "m.onnx", "--scheme", "as_is", "--max-samples", 1)
    assert re.search(r"Only the first output .*x .*--outputs y\n", done.stdout), done.stdout
    assert len(run_winner(own_folder, "tune-m")["outputs"]) == 2


@needs_qnn
@pytest.mark.slow
def test_a_scheme_that_misses_the_users_own_gate_on_the_cpu_is_never_compiled(own_folder):
    save(own_folder / "m.onnx", dense())
    closeness = "def f(outputs, reference): return -abs(outputs['y'] - reference['y']).max()"
    (own_folder / "mine.py").write_text(closeness)
    flags = ["--scheme", "as_is,u8", "--function", "mine.py:f", "--min-score", -0.03]
    np.save("x.npy", normal(4, 4, 32))
    done = command("tune", "m.onnx", *flags, "--mode", "burst", "--inputs", "x.npy")
    assert re.search("scheme u8.*: wrong. The score is", done.stderr)
    assert set(pd.read_csv(own_folder / "results/tune-m/summary.csv")["scheme"]) == {"as_is"}


def network(folder, last):
    """Deep and large enough for a prediction."""
    layers = " ".join(f"p{i} = MatMul(h{i}, w{i}) h{i + 1} = Relu(p{i})" for i in range(4))
    graph = f"g (float[1, 32, 1024] h0) => (float[1, 32, 1024] y) {{ {layers} {last} }}"
    weights = {f"w{i}": normal(1024, 1024, seed=i) / 22 for i in range(4)}
    np.save("x.npy", normal(8, 1, 32, 1024))
    return save(folder / "m.onnx", parse(graph, **weights))


@needs_qnn
@pytest.mark.slow
def test_the_report_leads_with_the_winner_and_losers_keep_only_their_records(own_folder):
    line = ["tune", network(own_folder, "y = Neg(h4)"), "--inputs", "x.npy"]
    done = command(*line, "--scheme", "as_is,a16w8_refined,a16w4")
    assert done.returncode == 0, done.stderr
    assert "there is a usable winner" in done.stderr
    assert [path.name for path in own_folder.glob("results/tune-m/*/run.py")] == ["run.py"]
    summary = pd.read_csv("results/tune-m/summary.csv")
    start, winner = (summary.set_index("role").loc[role] for role in ("start", "winner"))
    assert (start.scheme, winner.scheme, winner.status) == ("as_is", "a16w8_refined", "ok")
    assert winner.predicted_ms < start.predicted_ms
    first_section = Path("results/tune-m/report.md").read_text().split("\n## ")[1]
    for text in (first_section, " ".join(done.stdout.split())):
        assert f"Predicted, not measured: {winner.predicted_ms:#.2g} ms" in text
        assert "4.2 MB, from 17 MB" in text
        assert re.search(r"cosine with the original's is 0\.9\d+ at the least", text)
    assert "figures/winner.png" in first_section

    def stored():
        records = Path("results/store/models").glob("*/model.json")
        return {p: (p.stat().st_mtime_ns, p.with_name("model.onnx").exists()) for p in records}

    before = stored()
    assert sum(whole for _, whole in before.values()) == 1
    assert sum(json.loads(path.read_bytes())["discarded"] for path in before) >= 2
    assert not list(Path("results/store/tmp").glob("shared*/*"))
    assert command(*line, "--scheme", "as_is,a16w8_refined,a16w4").stdout == done.stdout
    assert stored() == before
    # A step that needs a loser's files builds them again.
    study = Path("results/tune-m/study.yaml")
    study.with_name("again.yaml").write_text(
        study.read_text().replace("split: held_out", "split: search").replace("tune-m", "again")
    )
    assert command("run", study.with_name("again.yaml")).returncode == 0
    assert pd.read_csv("results/again/summary.csv").set_index("role").status["winner"] == "ok"


@needs_qnn
@pytest.mark.slow
def test_a_winner_that_falls_back_names_the_operator_and_is_no_success(own_folder):
    last = "[odd] flag = IsInf(h4) y = Where(flag, h3, h4)"
    done = command("tune", network(own_folder, last), "--scheme", "as_is")
    printed = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert re.search(r"Not a success.*IsInf 'odd'", " ".join(done.stderr.split()))
    assert "The NPU does not take IsInf 'odd'" in printed
    assert "for the NPU's part alone. It leaves out IsInf 'odd'" in printed
    assert (own_folder / "results/tune-m/winner/run.py").exists()
