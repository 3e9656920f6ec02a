"""What `bench` and `tune` do for a user's model when they are told nothing else."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import CPU, TINY, command, needs_qnn, normal, parse, save

from npubench.backends.catalog import BACKENDS
from npubench.commands.tune import evidence, verdict
from npubench.commands.tune.space import Candidate, Space
from npubench.commands.tune.trial import Trials
from npubench.commands.tune.tuner import Tuner
from npubench.execution.launcher import Launcher

pytestmark = pytest.mark.slow


def layers(folder):
    """Large enough for the compiler to estimate that 8 bits are faster."""
    graph = """g (float[1, 4, 32, 32] x) => (float[1, 4, 28, 28] y) {
        a = Conv(x, u) r = Relu(a) b = Conv(r, v) y = Conv(b, w) }"""
    weights = {"u": normal(256, 4, 1, 1), "v": normal(256, 256, 5, 5), "w": normal(4, 256, 1, 1)}
    return save(folder / "m.onnx", parse(graph, **{k: w / 16 for k, w in weights.items()}))


def test_a_rough_answer_fails_unless_the_user_sets_a_gate(own_folder):
    def status(*flags):
        command("bench", "m.onnx", "--device", "cpu", "--scheme", "a8w4", "--rounds", 1, *flags)
        (row,) = pd.read_csv(own_folder / "results/bench-m/summary.csv").itertuples()
        assert 10 < row.snr_db < 20
        return row.status

    layers(own_folder)
    assert (status(), status("--min-cosine", 0.9)) == ("inaccurate", "ok")


@needs_qnn
def test_without_real_samples_the_winner_is_in_float_and_the_gain_is_offered(own_folder):
    done = command("tune", layers(own_folder), "--scheme", "u8,as_is")
    assert done.returncode == 0, done.stderr
    assert re.search(r"Quantized as u8 .*x +unknown +--inputs", done.stdout), done.stdout
    assert b"QuantizeLinear" not in (own_folder / "results/tune-m/winner/model.onnx").read_bytes()


@needs_qnn
@pytest.mark.parametrize(("gain", "scheme"), [(1, "u8"), (8, "as_is")])
def test_the_winner_must_pass_on_samples_that_the_search_did_not_see(own_folder, gain, scheme):
    x = normal(6, 4, 32, 32)
    # The second sample is always held out.
    x[1] *= gain
    np.save("x.npy", x)
    done = command("tune", layers(own_folder), "--scheme", "as_is,u8", "--inputs", "x.npy")
    assert done.returncode == 0, done.stderr
    assert "On 3 held-out samples from x.npy" in done.stdout
    assert ("wrong on the held-out samples" in done.stderr) == (scheme == "as_is")
    shipped = (own_folder / "results/tune-m/winner/model.onnx").read_bytes()
    assert (b"QuantizeLinear" in shipped) == (scheme == "u8")


def test_the_plain_form_of_the_best_can_win_although_the_search_never_tried_it(monkeypatch):
    start, best = Candidate("fp32", "single"), Candidate("u8_io", "single", {"pad": "64"})
    space = Space(schemes=["fp32"], modes=["single"], backend=BACKENDS["cpu"])

    def explore(tuner):
        tuner._search.parents[best] = start
        tuner._screen([start, best])
        tuner._search.seen[start] = replace(tuner._search.seen[start], ms=1e3)
        return True

    monkeypatch.setattr(Tuner, "_explore", explore)
    monkeypatch.setattr(verdict, "beats", lambda *_: False)
    times = evidence.time_of
    monkeypatch.setattr(evidence, "time_of", lambda r: 1e3 if r.cell.scheme == "fp32" else times(r))
    with Launcher() as launcher:
        trials = Trials(
            name="t",
            base=TINY,
            device=CPU,
            measured=True,
            accuracy={},
            budget_s=0,
            launcher=launcher,
        )
        assert "Winner: scheme u8_io, " in (text := Tuner(space, trials).run())
    assert "pad=64" not in text.split("Winner:")[1]
