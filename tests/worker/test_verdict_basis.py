"""What an answer is held against: nothing, a float original, or the user's own function."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import troubled_models as troubled
from helpers import CPU, NPU, dense, needs_qnn, normal, plan_of, rows_in, rows_of, run_plan, save
from small_models import in_scheme, own_file, small_network

from npubench.errors import InputError
from npubench.gate import shortfalls
from npubench.store.store import Store
from npubench.workflow.todo import find_todo

ONCE = {"timing": {"rounds": 1, "iterations": 20}}


def test_nothing_compared_is_never_ok():
    endless = "g (float[4] x) => (float[4] y) { a = Abs(x) y = Add(a, low) }"
    models = [
        troubled.suppression(),
        troubled.saved("endless", endless, low=np.float32(-np.inf)),
        troubled.suppression("found", prior=0),
    ]
    some = {"model": models[0], "outputs": ["y", "scores"]}
    empty, infinite, found, partly = rows_of([{"model": models}, some])
    for row in (empty, infinite):
        assert (row.status, row.evidence, np.isnan(row.snr_db)) == ("unchecked", "measured", True)
        assert "empty or wholly infinite" in row.reason
    assert (found.status, found.exact_agreement) == ("ok", 1)
    assert partly.status == "ok"
    assert "The output 'y' was not compared" in partly.reason


def test_a_random_model_is_timed_and_not_blamed_until_its_noise_is_off():
    graph = """g (float[400] x, float[1] noise) => (int64[1, n] y) {
        [draw] r = RandomNormalLike(x) scaled = Mul(r, noise) z = Add(x, scaled)
        above = Greater(z, zero) y = NonZero(above) }"""
    sweep = {"model": troubled.saved("noisy", graph, zero=np.float32(0))}
    sweeps = [sweep | {"pin": {"noise": level}} for level in (1, 0)]
    noisy, quiet = run_plan(plan_of(sweeps, **ONCE), timed=True).summary.itertuples()
    assert (noisy.status, noisy.latency_ms > 0) == ("unchecked", True)
    assert "The model is random (RandomNormalLike 'draw')" in noisy.reason
    assert (quiet.status, quiet.exact_agreement) == ("ok", 1)


def test_a_quantized_model_is_judged_against_its_original_and_keeps_its_timings(tmp_path):
    original = troubled.detector()
    quantized = str(in_scheme(onnx.load(original), "u8", tmp_path)[0])
    (alone,) = run_plan(plan_of([{"model": quantized}], **ONCE), timed=True).summary.itertuples()
    assert alone.status == "unchecked"

    plan = plan_of([{"model": quantized, "reference": original}], **ONCE)
    assert not any(name.startswith("rounds") for name in find_todo(plan, Store()))
    (judged,) = rows_in(run_plan(plan))
    assert (judged.status, judged.latency_ms) == ("inaccurate", alone.latency_ms)
    assert judged.why.kind == "unlike_ranges"
    assert "comes from the model itself" in judged.reason


def test_integer_edges_and_other_names_are_matched_with_the_reference(tmp_path):
    model = dense()
    model.graph.node[0].name, model.graph.node[1].name = "product", "relu"
    quantized, _, feed = in_scheme(model, "u8_io", tmp_path)
    np.savez("x.npz", input=feed["x"])
    graph = "g (float[n, 32] input) => (float[n, 32] out) { p = MatMul(input, w) out = Relu(p) }"
    references = [
        troubled.saved(f"float{seed}", graph, w=normal(32, 32, seed=seed)) for seed in (0, 1)
    ]
    narrow = "g (float[4, 8] x) => (float[4, 8] y) { y = Relu(x) }"
    references.append(troubled.saved("narrow", narrow))
    sweep = {"model": str(quantized), "inputs": "x.npz"}
    right, other, unlike = rows_of([sweep | {"reference": one} for one in references])
    assert (right.status, 25 < right.snr_db < 60) == ("ok", True)
    assert other.status == "inaccurate"
    assert (other.why.topic, other.why.get("reference")) == ("weights", True)
    assert "narrow.onnx can't be the reference: its input 'x' is 4x8" in unlike.reason


def test_a_tflite_file_on_vela_is_unchecked_until_it_has_a_reference(tmp_path):
    pytest.importorskip("ethosu")
    sweep = {"model": str(own_file(tmp_path, "mine.tflite", "s8", integer_edges=True))}
    sweeps = [sweep, sweep | {"reference": save(tmp_path / "float.onnx", small_network())}]
    alone, judged = rows_of(sweeps, [{"backend": "vela"}])
    assert (alone.status, alone.estimate_ms > 0) == ("unchecked", True)
    assert (judged.status, 15 < judged.snr_db < 50) == ("ok", True)


@needs_qnn
@pytest.mark.parametrize("embedded", ["0", "1"])
def test_a_precompiled_model_runs_on_its_own_chip_alone(embedded, tmp_path):
    from npubench.backends.qnn import session
    from npubench.specs import Target

    original, compiled = save(tmp_path / "float.onnx", dense()), tmp_path / "ctx-model.onnx"
    entries = {"ep.context_enable": "1", "ep.context_embed_mode": embedded}
    entries["ep.context_file_path"] = str(compiled)
    session.open_session(Target(backend="qnn", chip="x_elite"), Path(original), {}, entries=entries)
    sweep = {"model": str(compiled)}
    sweeps = [sweep, sweep | {"reference": original, "devices": "npu"}]
    other = NPU | {"name": "other", "chip": "8gen3"}
    cpu, alone, elsewhere, judged = rows_of(sweeps, [CPU, NPU, other])
    assert (cpu.status, "precompiled for QNN" in cpu.reason) == ("unsupported", True)
    assert (alone.status, alone.evidence) == ("unchecked", "emulated")
    assert "--reference" in alone.reason
    assert "precompiled for x_elite, not for 8gen3" in elsewhere.reason
    assert (judged.status, judged.macs, judged.snr_db > 50) == ("ok", 4 * 32 * 32, True)
    for binary in tmp_path.glob("ctx-model*.bin"):
        binary.unlink()
        assert f"'{binary.name}', which is missing" in rows_of([sweep], [NPU])[0].reason


def test_the_users_function_scores_each_sample_with_its_labels(tmp_path):
    x = normal(6, 4, 32)
    right = np.maximum(x @ normal(32, 32), 0).argmax(-1)
    right[:3, 0] += 1
    np.savez("data.npz", x=x, classes=right, notes=np.array([{}] * 6))
    source = """
def accuracy(outputs, labels):
    return (outputs["y"].argmax(-1) == labels["classes"]).mean()

def broken(outputs):
    return outputs["z"]
"""
    Path("metrics.py").write_text(source)
    sweep = {"model": save(tmp_path / "m.onnx", dense()), "inputs": "data.npz"}

    def plan(name, **gate):
        return plan_of([sweep], accuracy={"function": f"metrics.py:{name}", **gate})

    (row,) = run_plan(plan("accuracy", min_score=0.85)).summary.itertuples()
    assert (row.status, row.score, row.reference_score) == ("ok", 21 / 24, 21 / 24)
    stricter = plan("accuracy", min_score=0.9)
    assert not any(name.startswith("checks") for name in find_todo(stricter, Store()))
    study = run_plan(stricter).study
    (miss,) = shortfalls(study.results[0], study.gate)
    assert (miss.kind, miss.get("reached"), miss.get("least")) == ("miss.measure", 0.875, 0.9)
    assert "metrics.py:broken failed with KeyError" in run_plan(plan("broken")).summary["reason"][0]

    Path("metrics.py").write_text(source + "# edited")
    edited = plan("accuracy").cells[0]
    assert (edited.check != stricter.cells[0].check, edited.rounds) == (
        True,
        stricter.cells[0].rounds,
    )
    with pytest.raises(InputError, match="Did you mean 'accuracy'"):
        plan("acuracy")
    with pytest.raises(InputError, match="min_score needs a `function`"):
        plan_of([sweep], accuracy={"min_score": 1})


def test_a_gate_on_a_measure_that_no_output_has_leaves_the_row_unchecked(tmp_path):
    sweep = {"model": save(tmp_path / "m.onnx", dense())}
    (row,) = rows_of([sweep], accuracy={"min_exact_agreement": 0.9})
    assert (row.status, row.why.kind) == ("unchecked", "unchecked.measure")
    assert row.why.get("measure") == "exact_agreement"


def test_an_output_whose_length_a_scheme_changes_is_inaccurate_and_not_failed():
    graph = """g (float[64, 32] x) => (int64[2, n] y) {
        p = MatMul(x, w) above = Greater(p, zero) y = NonZero(above) }"""
    model = troubled.saved("m", graph, w=normal(32, 32), zero=np.float32(0))
    view = run_plan(plan_of([{"model": model, "schemes": "u8"}]))
    (row,), (miss,) = rows_in(view), shortfalls(view.study.results[0], view.study.gate)
    assert (row.status, row.why.kind, miss.kind) == ("inaccurate", "output_size", "miss.shape")
    assert miss.get("right_shape").startswith("2x")
