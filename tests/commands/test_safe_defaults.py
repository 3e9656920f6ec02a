"""What `bench` and `tune` do for a user's model when they are told nothing else."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import command, needs_qnn, normal, parse, save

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
    assert "Tested on 3 samples from x.npy that the search never saw" in done.stdout
    assert ("wrong on the held-out samples" in done.stderr) == (scheme == "as_is")
    shipped = (own_folder / "results/tune-m/winner/model.onnx").read_bytes()
    assert (b"QuantizeLinear" in shipped) == (scheme == "u8")
