"""The known ways in which ONNX Runtime gives a wrong meaning without an error."""

import os
from unittest.mock import Mock

import numpy as np
import onnxruntime as ort
import pytest
from helpers import NPU, TINY, dense, needs_qnn, normal, parse, plan_of, rows_of, save
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail

from npubench.errors import InputError
from npubench.models import runtime


@needs_qnn
def test_the_npu_row_holds_the_npus_arithmetic_not_the_cpus():
    """`providers=["QNNExecutionProvider"]` would give the CPU's 32-bit answer."""
    cpu, npu = rows_of([TINY], [{"backend": "cpu"}, NPU])
    assert cpu.snr_db > 100
    assert 40 < npu.snr_db < 70
    assert (npu.device_ops, npu.cpu_ops, npu.precision) == (1, 0, "fp16")
    assert "Computed in fp16, not fp32" in npu.reason


@needs_qnn
@pytest.mark.parametrize("library", ["missing", "gpu"])
def test_a_library_that_is_not_the_npus_is_unavailable(library):
    import onnxruntime_qnn

    path = onnxruntime_qnn.get_qnn_gpu_path() if library == "gpu" else "no-such-library"
    (row,) = rows_of([TINY], [NPU | {"options": {"backend_path": path}}])
    assert row.status == "unavailable"
    assert "QNN can't start" in row.reason or "not the NPU's" in row.reason
    assert np.isnan([row.latency_ms, row.snr_db, row.estimate_ms]).all()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"chip": "9999"}, "unknown chip '9999'"),
        ({"chip": "abc"}, "unknown chip 'abc'"),
        ({"options": {"soc_model": "9999"}}, "under `chip`"),
        ({"options": {"vtcm_md": "4"}}, "Did you mean 'vtcm_mb'"),
        ({"options": {"vtcm_mb": "64"}}, "has 8 MB"),
        ({"modes": ["brust"]}, "Did you mean 'burst'"),
        ({"options": {"htp_performance_mode": "brust"}}, "under `modes`"),
        ({"options": {"profiling_level": "detialed"}}, "profiled already"),
        ({"options": {"qnn.perf_mode": "burst"}}, "unknown option"),
        ({"options": {"htp_graph_finalization_optimization_mode": "7"}}, "0, 1, 2, 3"),
    ],
)
def test_a_setting_that_the_runtime_would_ignore_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        plan_of([TINY], [NPU | setting])


@needs_qnn
def test_a_symbolic_dimension_is_refused_or_fixed_before_the_compile(tmp_path):
    sweep = {"model": save(tmp_path / "m.onnx", dense("rows"))}
    with pytest.raises(InputError, match="'rows' open"):
        plan_of([sweep], [NPU])
    (row,) = rows_of([sweep | {"params": {"rows": 8}}], [NPU])
    assert (row.status, row.device_ops, row.cpu_ops, row.macs) == ("ok", 2, 0, 8 * 32 * 32)


def test_a_failure_during_a_run_is_not_answered_by_the_cpu(tmp_path):
    """No input is known to make the emulator fail, so the failure is planted below the session."""
    path = save(tmp_path / "m.onnx", dense())

    def failing_run(session):
        session._sess = Mock(wraps=session._sess, **{"run.side_effect": EPFail("device failed")})
        return runtime.run_once(session, {"x": normal(4, 32)})

    assert failing_run(ort.InferenceSession(path))[0].shape == (4, 32)
    with pytest.raises(EPFail):
        failing_run(runtime.open_session(path, runtime.session_options()))


def test_a_graph_of_constants_is_not_timed(tmp_path):
    graph = "g (float[1] unused) => (float[32, 32] y) { y = MatMul(w, w) }"
    (row,) = rows_of([{"model": save(tmp_path / "m.onnx", parse(graph, w=normal(32, 32)))}])
    assert row.status == "unsupported"
    assert "fold the graph into constants" in row.reason


def test_a_saturating_kernel_is_cured_or_fails_the_gate(tmp_path):
    rng = np.random.default_rng(0)
    weights = rng.integers(100, 128, (64, 16)).astype(np.int8)
    x = rng.integers(200, 256, (8, 64)).astype(np.uint8)
    graph = "g (uint8[8, 64] x) => (int32[8, 16] y) { y = MatMulInteger(x, w) }"
    path = save(tmp_path / "m.onnx", parse(graph, w=weights))
    np.save(tmp_path / "x.npy", x)
    by_default = ort.InferenceSession(path).run(None, {"x": x})[0]
    saturates = not np.array_equal(by_default, x.astype(int) @ weights.astype(int))

    uncured = {"name": "uncured", "backend": "cpu", "options": {"session.x64quantprecision": 0}}
    ours, theirs = rows_of(
        [{"model": path, "inputs": str(tmp_path / "x.npy")}], [{"backend": "cpu"}, uncured]
    )
    assert (ours.status, ours.max_error, ours.precision) == ("unchecked", 0, "int8")
    assert theirs.status == ("inaccurate" if saturates else "unchecked")


def test_without_the_plugin_the_npu_is_unavailable_and_the_rest_runs(own_folder, monkeypatch):
    (own_folder / "onnxruntime_qnn.py").write_text("raise ImportError('not installed')")
    paths = [str(own_folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    cpu, npu = rows_of([TINY], [{"backend": "cpu"}, NPU | {"modes": ["burst", "balanced"]}])
    assert (cpu.status, npu.status) == ("ok", "unavailable")
    assert "pip install onnxruntime-qnn" in npu.reason
