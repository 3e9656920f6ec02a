"""What a run makes again, and what it keeps."""

import numpy as np
import pytest
from helpers import CPU, NPU, TINY, dense, needs_qnn, normal, parse, plan_of, run_plan, save

from npubench.store.records import Check
from npubench.store.store import Store
from npubench.workflow.todo import find_todo


@pytest.mark.parametrize("replaced", ["m.onnx", "in.npy"])
def test_a_file_replaced_after_planning_is_never_stored_under_the_old_key(replaced, tmp_path):
    def write(seed):
        if replaced == "m.onnx" or not seed:
            save(tmp_path / "m.onnx", dense(seed=seed))
        if replaced == "in.npy" or not seed:
            np.save("in.npy", normal(4, 32, seed=seed))

    sweep = {"model": "m.onnx", "inputs": "in.npy"}
    write(0)
    plan = plan_of([sweep])
    write(1)
    (row,) = run_plan(plan).summary.itertuples()
    assert (row.status, f"{replaced} changed after the study" in row.reason) == ("failed", True)
    write(0)
    again = plan_of([sweep])
    assert again.cells == plan.cells
    assert list(run_plan(again).summary["status"]) == ["ok"]


def test_a_failure_names_a_file_by_its_new_name(tmp_path):
    np.save("old.npy", normal(5))
    model = save(tmp_path / "m.onnx", dense())
    assert "old.npy" in run_plan(plan_of([{"model": model, "inputs": "old.npy"}])).summary.reason[0]
    (tmp_path / "old.npy").rename("new.npy")
    plan = plan_of([{"model": model, "inputs": "new.npy"}])
    assert "new.npy" in run_plan(plan).summary.reason[0]
    assert find_todo(plan, Store()) == {}


@needs_qnn
def test_no_emptied_file_in_the_store_blocks_planning(tmp_path):
    sweep = {"model": save(tmp_path / "m.onnx", dense())}
    before = plan_of([sweep], [NPU])
    memos = [*tmp_path.glob("results/store/files/*"), *tmp_path.glob("results/store/probes/*")]
    assert len(memos) == 2
    for memo in memos:
        memo.write_text("")
    assert plan_of([sweep], [NPU]).cells == before.cells


def test_fewer_samples_need_a_new_check_but_no_new_model_or_round(tmp_path):
    np.save("in.npy", normal(10, 4, 32))
    sweep = {"model": save(tmp_path / "m.onnx", dense()), "inputs": "in.npy", "schemes": "u8"}
    timing = {"rounds": 1, "iterations": 1}
    usual, few, many = (
        plan_of([sweep], timing=timing, accuracy={"max_samples": n}) for n in (8, 2, None)
    )
    run_plan(usual, timed=True)
    assert list(find_todo(few, Store())) == [few.cells[0].check]
    counts = [run_plan(plan).study.results[0].check.samples for plan in (usual, few, many)]
    assert counts == [8, 2, 10]


@needs_qnn
def test_compile_only_runs_nothing_and_leaves_a_full_check_to_do():
    sweeps, devices = [TINY | {"schemes": "u8_io"}], [CPU | {"modes": ["single", "all"]}, NPU]
    cpu, npu = run_plan(
        plan_of(sweeps, devices, compile_only=True), timed=True
    ).summary.itertuples()
    assert [(row.status, row.evidence) for row in (cpu, npu)] == [("unchecked", "compiled")] * 2
    assert np.isnan([cpu.latency_ms, cpu.snr_db, npu.snr_db]).all()
    assert (npu.cpu_ops, npu.precision) == (0, "int8")
    assert {name.split("/")[0] for name in find_todo(plan_of(sweeps, devices), Store())} == {
        "checks",
        "rounds",
    }


@needs_qnn
@pytest.mark.slow
def test_an_emulator_that_runs_out_of_time_keeps_its_placement_and_estimate(tmp_path):
    # It compiles in a second or two. Even on a fast machine, emulating all takes over a minute.
    np.save("in.npy", normal(64, 2048, 256))
    graph = "g (float[2048, 256] x) => (float[2048, 256] y) {{ {} y = Identity(x24) }}"
    products = " ".join(f"x{n + 1} = MatMul(x{n or ''}, w)" for n in range(24))
    model = save(tmp_path / "m.onnx", parse(graph.format(products), w=normal(256, 256) / 16))
    sweeps, every = [{"model": model, "inputs": "in.npy"}], {"max_samples": 64}
    plan = plan_of(sweeps, [NPU], accuracy=every, limits={"timeout_s": 12})
    if plan.cells[0].cell.device.target.silicon:
        pytest.skip("this machine has the chip")
    (row,) = run_plan(plan).summary.itertuples()
    assert Store().read(plan.cells[0].check, Check).failure.timed_out_s == 12
    assert (row.status, row.cpu_ops, row.estimate_ms > 0) == ("unchecked", 0, True)
    longer = plan_of(sweeps, [NPU], accuracy=every)
    assert list(find_todo(longer, Store())) == [plan.cells[0].check]
