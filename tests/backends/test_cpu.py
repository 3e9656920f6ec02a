from helpers import TINY, dense, normal, parse, plan_of, run_plan, save

from npubench.hardware import machine
from npubench.models import runtime


def test_precision_is_that_of_the_kernels_that_ran():
    view = run_plan(plan_of([TINY | {"schemes": ["fp32", "fp16", "u8", "u8_io", "s8", "a16w8"]}]))
    assert list(view.summary["precision"]) == ["fp32", "fp32", "int8", "int8", "int8", "fp32"]
    assert list(view.summary["status"]) == ["ok"] * 6
    (kernel,) = view.study.results[3].check.profile.operators
    assert kernel.op_type == "QLinearMatMul"
    assert kernel.shapes == "1x2x32x64, 1x2x64x32 -> 1x2x32x32"


def test_rounds_keep_warm_up_apart_and_record_their_threads():
    devices = [{"backend": "cpu", "modes": ["single", 3]}]
    timing = {"rounds": 2, "warmup": 4, "iterations": 7}
    view = run_plan(plan_of([TINY], devices, timing=timing), timed=True)
    assert list(view.summary["mode"]) == ["single", "threads_3"]
    assert list(view.summary["threads"]) == [1, 3]
    for result in view.study.results:
        assert [(len(r.warmup_ns), len(r.samples_ns)) for r in result.rounds] == [(4, 7)] * 2


def test_a_bound_run_reuses_its_buffers(tmp_path):
    session = runtime.open_session(save(tmp_path / "m.onnx", dense()), runtime.session_options())
    x = normal(4, 32)
    run = runtime.bound_run(session, {"x": x})
    (binding,) = run.args
    run()
    first = binding.get_outputs()[0]
    assert first.numpy().any()
    x[:] = 0
    run()
    assert binding.get_outputs()[0].data_ptr() == first.data_ptr()
    assert not first.numpy().any()


def test_an_emulated_python_does_not_pass_for_the_cpu(monkeypatch):
    monkeypatch.setattr(machine.sysconfig, "get_platform", lambda: "win-amd64")
    monkeypatch.setattr(machine, "processor", lambda: "Snapdragon(R) X Elite - X1E80100")
    assert "ARM64 Python" in plan_of([TINY]).cells[0].refusal.reason
    monkeypatch.setattr(machine.sysconfig, "get_platform", lambda: "win-arm64")
    assert plan_of([TINY]).cells[0].refusal is None


def test_a_row_names_only_the_options_that_ran(tmp_path):
    graph = "g (float[4, 32] x) => (float[4, 32] y) { p = MatMul(x, w) y = MatMul(p, w) }"
    model = save(tmp_path / "m.onnx", parse(graph, w=normal(32, 32)))
    plan = plan_of([{"model": model, "schemes": "s8"}], timing={"rounds": 1, "iterations": 1})
    (row,) = run_plan(plan, timed=True).summary.itertuples()
    assert row.latency_ms > 0
    # Whether the option fails on a shared weight depends on the processor.
    options = runtime.session_options({"session.x64quantprecision": "1"})
    try:
        runtime.open_session(next(tmp_path.glob("results/store/models/*/model.onnx")), options)
    except Exception:
        assert (row.options, "x64quantprecision was not used" in row.reason) == ("", True)
    else:
        assert row.options == "session.x64quantprecision=1"
