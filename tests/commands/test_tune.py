import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
from helpers import command, dense, needs_qnn, normal, save

from npubench.backends.catalog import BACKENDS
from npubench.commands.tune.search import search
from npubench.commands.tune.space import Space

SPACE = Space(
    schemes=["fp32", "fp16", "u8_io", "hopeless", "wrong"],
    modes=["burst"],
    forms={"pad": 1, "weights": ("live", "constant"), "form": ("batched", "conv")},
    backend=BACKENDS["qnn"],
)

RUN_AND_REPORT = """
import pathlib, pickle, runpy, sys
program = runpy.run_path(sys.argv[1])
found = {name: program.get(name) for name in ("inputs", "outputs", "SCALE_AND_ZERO_POINT")}
found["threads"] = program["options"].intra_op_num_threads
found["providers"] = program["session"].get_providers()
pathlib.Path(sys.argv[2]).write_bytes(pickle.dumps(found))
"""


def run_winner(folder, study):
    """In a process of its own: a plugin registers once, and other tests share this process."""
    program, report = folder / "results" / study / "winner/run.py", folder / "program.pickle"
    subprocess.run([sys.executable, "-c", RUN_AND_REPORT, program, report], check=True)
    return pickle.loads(report.read_bytes())


def judge(candidates):
    """The best scheme depends on the form, so one pass over the axes is not enough."""
    batched = {"fp32": 30, "fp16": 10, "u8_io": 20, "hopeless": 500, "wrong": None}
    conv = {"fp32": 9, "fp16": 5, "u8_io": 1}
    return [(conv if c.params.get("form") else batched)[c.scheme] for c in candidates]


def test_the_search_goes_round_again_and_drops_losers():
    outcome = search(SPACE, judge, lambda: True)
    assert outcome.finished
    assert (outcome.ranked[0].scheme, outcome.ranked[0].params) == ("u8_io", {"form": "conv"})
    schemes = [candidate.scheme for candidate in outcome.tried]
    assert schemes.count("hopeless") == schemes.count("wrong") == 1
    assert all("weights" not in candidate.params for candidate in outcome.tried)


def test_the_search_stops_with_its_time_budget():
    outcome = search(SPACE, judge, iter([True, False]).__next__)
    assert (outcome.finished, len(outcome.tried), outcome.ranked[0].scheme) == (False, 5, "fp16")


def test_the_winner_keeps_the_error_budget_is_confirmed_and_runs_alone(own_folder):
    save(own_folder / "m.onnx", dense())
    flags = ["--device", "cpu", "--scheme", "u8_io,as_is", "--mode", "single", "--min-snr-db", 60]
    done = command("tune", "m.onnx", *flags)
    assert done.returncode == 0, done.stderr
    assert "as_is" in done.stdout.split("Winner:")[1].split("ms in fresh")[0]
    confirmed = pd.read_csv(own_folder / "results/tune-m-confirm/summary.csv")
    assert set(confirmed["rounds"]) == {6}
    program = run_winner(own_folder, "tune-m")
    assert program["threads"] == 1
    expected = np.maximum(program["inputs"][0] @ normal(32, 32), 0)
    np.testing.assert_allclose(program["outputs"][0], expected, atol=1e-4)


@needs_qnn
def test_the_npus_program_runs_the_winner_and_a_users_edits_to_it_are_kept(own_folder):
    sizes = [f"--dim={size}" for size in ("batch=2", "m=32", "n=32", "k=64")]
    done = command("tune", "matmul", *sizes, "--scheme", "u8_io", "--budget", 0)
    assert "the time budget ran out" in done.stdout
    assert "in fresh rounds" in done.stdout or "ranks by the compiler's estimate" in done.stdout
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
