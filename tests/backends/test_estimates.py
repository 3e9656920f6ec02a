from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import (
    CPU,
    NPU,
    TINY,
    needs_qnn,
    normal,
    parse,
    plan_of,
    rows_of,
    run_plan,
    run_worker,
    save,
)

from npubench.planning import environments
from npubench.store.records import Check, Probe
from npubench.store.store import Store
from npubench.worker.jobs import CHECK
from npubench.workflow.context import check_job

pytestmark = [needs_qnn, pytest.mark.slow]


@pytest.fixture
def network(tmp_path):
    """Six convolutions, with enough work that their inputs and outputs cost little."""
    widths = [32, 512, 512, 256, 512, 512, 32]
    steps = " ".join(
        f"[conv{i}] c{i} = Conv <pads = [1, 1, 1, 1]> (t{i}, w{i}) [relu{i}] t{i + 1} = Relu(c{i})"
        for i in range(6)
    )
    graph = f"g (float[1, 32, 16, 16] t0) => (float[1, 32, 16, 16] t6) {{ {steps} }}"
    weights = {f"w{i}": normal(widths[i + 1], widths[i], 3, 3, seed=i) / 20 for i in range(6)}
    return {"model": save(tmp_path / "network.onnx", parse(graph, **weights))}


def test_any_chips_compile_predicts_every_chip(network):
    chips = ["x_elite", "8elite_gen5", "qcs9075", "sa8797"]
    view = run_plan(plan_of([network], [NPU | {"chip": chips}], compile_only=True))
    rows = view.summary.set_index("chip")
    assert len({result.check.basis for result in view.study.results}) == 1
    assert list(rows["predicted_for"][:3]) == chips[:3]
    assert rows["predicted_ms"]["8elite_gen5"] < rows["predicted_ms"]["x_elite"]
    assert list(rows["estimate_ms"].notna()) == [True, False, True, True]
    assert "published for the SA8797" in rows["prediction_reason"]["sa8797"]
    assert view.predictions["predicted_ms"].count() == 9


def test_a_prediction_is_for_the_longest_compile_whatever_the_device_asks_for(network):
    modes = {"options": {"htp_graph_finalization_optimization_mode": [0, 3]}}
    quick, longest = run_plan(plan_of([network], [NPU | modes], compile_only=True)).study.results
    assert quick.check.basis == longest.check.basis
    assert longest.check.basis.ms == longest.check.estimate.ms


def test_one_matmul_gets_no_prediction_in_any_form():
    sweep = TINY | {"params": TINY["params"] | {"form": ["batched", "split"]}, "schemes": "u8_io"}
    view = run_plan(plan_of([sweep], [NPU], compile_only=True, parts=True))
    assert view.study.results[0].check.segments_note.causes[0].kind == "single_layer"
    for row in view.summary.itertuples():
        assert pd.isna(row.predicted_ms) and row.estimate_ms > 0
        assert "a single layer" in row.prediction_reason


def test_the_operators_that_have_no_cost_are_named_and_are_not_in_the_profile(tmp_path):
    graph = """g (float16[1, 300, 384] x) => (float16[1, 300, 384] y) { [up] a = Cast <to = 1> (x)
        [shares] b = Softmax(a) [sum] c = Add(b, a) [down] y = Cast <to = 10> (c) }"""
    model = save(tmp_path / "m.onnx", parse(graph))
    view = run_plan(plan_of([{"model": model}], [NPU | {"chip": "sa8255"}]))
    assert "of its kernels, in Softmax 'shares'" in view.summary["reason"][0]
    assert list(view.profiles["name"]).count("shares") == 1


def test_the_path_of_a_real_chip_gives_the_same_basis(network, monkeypatch):
    """The emulator takes the options for compiling without loading. No real chip has tried them."""
    (emulated,) = run_plan(plan_of([network], [NPU], compile_only=True)).study.results
    chip = Probe(silicon=True, chip="x_elite")
    monkeypatch.setattr(environments.Environments, "probe", lambda *_: chip)
    view = run_plan(plan_of([network], [NPU], compile_only=True))
    assert view.study.results[0].check.basis == emulated.check.basis
    assert view.summary["predicted_ms"][0] > 0


def test_a_sweep_can_be_only_compiled_unless_another_runs_it(network):
    sweeps = [TINY | {"compile_only": True}, network | {"compile_only": True}, TINY]
    found = [(row.workload, row.status) for row in rows_of(sweeps, [NPU])]
    assert found == [("matmul", "ok"), ("network.onnx", "unchecked")]


def test_the_parts_cover_the_graph_and_add_up(network):
    plan = plan_of([network | {"schemes": "u8_io"}], [NPU], compile_only=True, parts=True)
    view = run_plan(plan)
    parts, row = view.parts, view.summary.iloc[0]
    assert len(parts) > 1
    assert parts["count"].sum() == 6
    assert parts["macs_pct"].sum() == pytest.approx(100)
    assert parts["estimate_ms"].sum() == pytest.approx(row["estimate_ms"], rel=0.36)
    assert parts["first_op"].iloc[0] == "conv0"

    hurried = run_worker(
        CHECK, replace(check_job(plan, Store(), plan.cells[0]), parts_s=1e-9), Check
    )
    assert (hurried.segments, hurried.segments_note.kind) == ((), "parts.out_of_time")
    assert not list(Path("results/store/models").glob("*/edited-*"))


def test_asking_for_parts_keeps_the_cpus_check_and_its_timings():
    plain, divided = (plan_of([TINY], [CPU, NPU], parts=parts).cells for parts in ("no", "yes"))
    assert plain[0].names == divided[0].names
    assert plain[1].check != divided[1].check
