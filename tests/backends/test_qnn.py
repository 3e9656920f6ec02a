from dataclasses import replace

import numpy as np
import pytest
from helpers import (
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
from npubench.specs import Sampling
from npubench.store.records import Check, Probe, Round
from npubench.store.store import Store
from npubench.worker.jobs import ROUND, RoundJob
from npubench.workflow.context import check_job

pytestmark = needs_qnn
U8 = TINY | {"schemes": "u8"}


@pytest.fixture
def emulator():
    if plan_of([TINY], [NPU]).cells[0].cell.device.target.silicon:
        pytest.skip("this machine has the chip")


def test_the_original_matmul_has_the_errors_published_from_the_chip():
    """From usefulsensors/qc_npu_benchmark, on a Surface Pro 11."""
    float_io, integer_io = rows_of([{"workload": "matmul", "schemes": ["u8", "u8_io"]}], [NPU])
    assert float_io.mae == pytest.approx(0.0100, rel=0.1)
    assert integer_io.mae == pytest.approx(0.0060, rel=0.1)
    assert (float_io.device_ops, integer_io.device_ops) == (4, 1)
    assert float_io.snr_db < float_io.scheme_snr_db - 3


def test_a_fallback_names_the_operator_and_withholds_the_estimate(tmp_path):
    graph = """g (float[2, 8, 8] x) => (float[2] y) {
        p = MatMul(x, w) [determinant] d = Det(p) y = Abs(d) }"""
    model = save(tmp_path / "m.onnx", parse(graph, w=normal(8, 8)))
    view = run_plan(plan_of([{"model": model}], [NPU]))
    (row,) = view.summary.itertuples()
    assert (row.status, row.partitions) == ("fallback", 2)
    assert "CPU operators = 1 (33.3%), NPU operators = 2 (66.7%)" in row.reason
    assert np.isnan(row.estimate_ms)
    (fallen,) = (o for o in view.study.results[0].check.operators if o.on_cpu)
    assert (fallen.op_type, fallen.name, fallen.shapes) == ("Det", "determinant", "2x8x8 -> 2")
    assert fallen.refusal.kind == "unsupported_operator"


def test_a_model_that_the_npu_leaves_whole_gets_no_credit(tmp_path):
    model = save(tmp_path / "m.onnx", parse("g (float[8, 8] x) => (float y) { y = Det(x) }"))
    (row,) = rows_of([{"model": model}], [NPU])
    assert (row.status, row.device_ops, row.cpu_ops) == ("fallback", 0, 1)
    assert np.isnan([row.latency_ms, row.snr_db, row.estimate_ms]).all()


def test_conversions_moved_to_the_cpu_are_a_fallback():
    (row,) = rows_of([U8], [NPU | {"options": {"offload_graph_io_quantization": 1}}])
    assert (row.status, row.device_ops, row.cpu_ops) == ("fallback", 1, 3)
    assert "configured to not take Q nodes" in row.reason


def test_an_estimate_is_withheld_with_the_reason(emulator):
    (no_model,) = rows_of([U8], [NPU | {"chip": "8gen3"}])
    layer = {"workload": "linear", "params": {"m": 32, "n": 64, "k": 64}, "schemes": "w4"}
    (no_costs,) = rows_of([layer], [NPU])
    assert "no cost model for the Snapdragon 8 Gen 3" in no_model.reason
    assert "no cost for" in no_costs.reason
    assert np.isnan([no_model.estimate_ms, no_costs.estimate_ms]).all()
    assert no_model.read_bytes > 0


def test_a_chip_gets_a_cell_per_mode_but_an_emulator_posing_as_one_gets_no_time(
    emulator, monkeypatch
):
    monkeypatch.setattr(
        environments.Environments, "probe", lambda *_: Probe(silicon=True, chip="x_elite")
    )
    plan = plan_of([TINY | {"schemes": "u8_io"}], [NPU | {"modes": ["burst", "balanced"]}])
    summary = run_plan(plan, timed=True).summary
    assert list(summary["mode"]) == ["burst", "balanced"]
    assert set(summary["status"]) == {"unavailable"}
    assert Store().read(plan.cells[0].check, Check).failure.transient
    assert summary["latency_ms"].isna().all()
    assert not (Store().root / "rounds").exists()


def test_a_round_refuses_to_time_another_placement_than_was_checked(tmp_path):
    plan = plan_of([U8], [NPU])
    nodes = run_plan(plan).study.results[0].check.device_nodes
    checked = check_job(plan, Store(), plan.cells[0])
    broken = replace(checked, target=replace(checked.target, options={"backend_path": "gone"}))
    job = RoundJob(checked=broken, mode="burst", sampling=Sampling(), device_nodes=nodes)
    record = run_worker(ROUND, job, Round)
    assert record.samples_ns == ()
    failure = record.failure
    assert f"took 0 nodes when timed but {nodes} when checked" in failure.reason
