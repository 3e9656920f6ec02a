"""WebGPU on software Vulkan. docs/providers.md says how to set that up."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import TINY, parse, plan_of, run_plan, run_worker, save

from npubench.planning import environments
from npubench.specs import Sampling
from npubench.store.records import Probe, Round
from npubench.store.store import Store
from npubench.worker.jobs import ROUND, RoundJob
from npubench.workflow.context import check_job

ALLOW = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"
GPU = {"name": "gpu", "backend": "webgpu"}
CAPTURED = GPU | {"options": {"enableGraphCapture": 1}}

needs_plugin = pytest.mark.skipif(
    importlib.util.find_spec("onnxruntime_ep_webgpu") is None, reason="no WebGPU plugin"
)
needs_software_vulkan = pytest.mark.skipif(
    not ("lvp_icd" in os.environ.get("VK_ICD_FILENAMES", "") and os.environ.get(ALLOW) == "1"),
    reason=f"no software Vulkan: set VK_ICD_FILENAMES and {ALLOW}, as docs/providers.md says",
)
pytestmark = needs_plugin


@needs_software_vulkan
def test_a_software_adapter_is_emulated_and_its_partial_fallback_is_reported():
    view = run_plan(plan_of([TINY | {"schemes": ["fp16", "u8"]}], [GPU]), timed=True)
    half, quantized = view.summary.itertuples()
    assert (half.status, half.device_ops, half.cpu_ops, half.precision) == ("ok", 1, 0, "fp16")
    assert 30 < half.snr_db < 70
    assert (quantized.status, quantized.precision) == ("fallback", "fp32")
    assert "CPU operators = 3 (60.0%), GPU operators = 2 (40.0%)" in quantized.reason
    assert "includes the transfers" in quantized.reason
    fallen = [o for o in view.study.results[1].check.operators if o.on_cpu]
    assert {(o.op_type, o.refusal.kind) for o in fallen} == {("QuantizeLinear", "no_kernel")}
    assert set(view.summary["evidence"]) == {"emulated"}
    assert view.summary["latency_ms"].isna().all()


@needs_software_vulkan
def test_a_software_adapter_that_poses_as_a_gpu_gets_no_time(monkeypatch, tmp_path):
    monkeypatch.setattr(environments.Environments, "probe", lambda *_: Probe(silicon=True))
    plan = plan_of([TINY | {"schemes": "fp16"}], [CAPTURED])
    view = run_plan(plan, timed=True)
    (row,) = view.summary.itertuples()
    assert (row.status, row.evidence, row.precision) == ("ok", "emulated", "fp16")
    assert np.isnan(row.latency_ms)
    job = RoundJob(
        checked=check_job(plan, Store(), plan.cells[0]),
        mode=row.mode,
        sampling=Sampling(),
        device_nodes=view.study.results[0].check.device_nodes,
    )
    record = run_worker(ROUND, job, Round)
    assert record.samples_ns == ()
    failure = record.failure
    assert "software adapter" in failure.reason


_TIMED_CALLS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import npubench, numpy as np, onnxruntime as ort
from npubench.backends.catalog import BACKENDS

waits, copy_tensors = [], ort.copy_tensors
ort.copy_tensors = lambda *arguments: waits.append(copy_tensors(*arguments))
backend = BACKENDS["webgpu"]
for capture in "01":
    feed = {"x": np.eye(8, dtype=np.float32), "k": np.array(3, np.float32)}
    target = backend.validate(None, {"enableGraphCapture": capture})
    runner = backend.load(target, "high_performance", Path(sys.argv[1]), feed)
    assert runner.device_nodes == 2
    calls = [runner.bind() for _ in range(3)]
    feed["x"] *= 2
    waits.clear()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda call: [call() for _ in range(5)], calls))
    assert len(waits) == 15
    for bound in (call.__self__ for call in calls):
        assert [value.device_name() for value in bound._binding.get_outputs()] == ["webgpu"]
        # The inputs went to the device once, before the host changed its own.
        np.testing.assert_array_equal(bound.outputs()[0], 3 * np.eye(8))
    for factor in (12, 48, 192):
        np.testing.assert_array_equal(runner.copying()[0], factor * np.eye(8))
        feed["x"] *= 2
"""


@needs_software_vulkan
def test_bound_calls_stay_on_the_device_and_wait_for_it_and_copying_ones_transfer(tmp_path):
    """The code that times a GPU, with and without a captured graph."""
    graph = "g (float[8, 8] x, float k) => (float[8, 8] y) { p = MatMul(x, x) y = Mul(p, k) }"
    command = [sys.executable, "-c", _TIMED_CALLS, save(tmp_path / "m.onnx", parse(graph))]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.skipif(sys.platform != "linux", reason="only Vulkan's drivers can be hidden")
def test_without_an_adapter_webgpu_is_unavailable_with_the_cure(own_folder, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", "none.json")
    monkeypatch.delenv("VK_DRIVER_FILES", raising=False)
    failure = plan_of([TINY], [GPU]).cells[0].refusal
    assert failure.status == "unavailable"
    assert "Install the GPU's driver" in failure.reason


def test_without_the_extra_webgpu_is_unavailable_with_the_cure(own_folder, monkeypatch):
    (own_folder / "sitecustomize.py").write_text(
        "import sys; sys.modules['onnxruntime_ep_webgpu'] = None"
    )
    paths = [str(own_folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    failure = plan_of([TINY], [GPU]).cells[0].refusal
    assert failure.status == "unavailable"
    assert (
        'is not installed. Run `pip install ".[webgpu]"` in the npubench checkout' in failure.reason
    )
