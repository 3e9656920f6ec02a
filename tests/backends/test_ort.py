import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime as ort
import pytest
from helpers import TINY, dense, needs_qnn, normal, parse, plan_of, rows_of, run_plan, save

from npubench.backends.catalog import BACKENDS
from npubench.backends.providers import complaints, examine, known, session
from npubench.backends.providers.base import Request
from npubench.backends.providers.discovery import Provider
from npubench.errors import CellError, InputError
from npubench.models.graph.view import Graph


def device(name="ort", **options):
    return {"name": name, "backend": "ort", "options": options}


def refusal(entry):
    failure = plan_of([TINY], [entry]).cells[0].refusal
    assert failure.status == "unavailable"
    return failure.reason


def test_a_built_in_provider_is_checked_and_timed_by_its_name():
    entry = device(provider="CPUExecutionProvider", **{"session.set_denormal_as_zero": 1})
    plan = plan_of([TINY | {"schemes": "u8_io"}], [entry], timing={"rounds": 1, "iterations": 3})
    view = run_plan(plan, timed=True)
    (row,) = view.summary.itertuples()
    assert (row.status, row.evidence, row.precision, row.samples) == ("ok", "measured", "int8", 3)
    assert (row.device_ops, row.cpu_ops) == (0, 1)
    (kernel,) = view.study.results[0].check.profile.operators
    assert kernel.op_type == "QLinearMatMul"


def test_a_provider_that_takes_nothing_gets_no_credit_for_the_cpus_work():
    if "AzureExecutionProvider" not in ort.get_available_providers():
        pytest.skip("this build has no provider that starts and takes nothing")
    plan = plan_of([TINY], [device(provider="azure")])
    (row,) = run_plan(plan, timed=True).summary.itertuples()
    assert (row.status, row.evidence, row.device_ops) == ("fallback", "compiled", 0)
    assert np.isnan([row.latency_ms, row.snr_db]).all()


@needs_qnn
def test_a_plugin_runs_by_its_library_with_its_options_and_its_emulator_is_not_timed(tmp_path):
    import onnxruntime_qnn

    graph = "g (float[2, 8, 8] x) => (float[2] y) { p = MatMul(x, w) [determinant] y = Det(p) }"
    model = save(tmp_path / "m.onnx", parse(graph, w=normal(8, 8)))
    options = {"backend_type": "htp", "soc_model": 60, "hardware": "cpu"}
    entry = device(library=onnxruntime_qnn.get_library_path(), **options)
    if "finds no CPU" in str(plan_of([TINY], [entry]).cells[0].refusal):
        pytest.skip("this machine has the chip")
    (row,) = run_plan(plan_of([{"model": model}], [entry]), timed=True).summary.itertuples()
    assert (row.status, row.evidence, row.device_ops, row.cpu_ops) == ("fallback", "emulated", 1, 1)
    assert "Det 'determinant'" in row.reason
    assert "not supported" in row.reason
    assert np.isnan(row.latency_ms)
    # The chip that the options name computes in fp16, so the graph's own type would be a lie.
    assert row.snr_db < 90
    assert not isinstance(row.precision, str)


@needs_qnn
def test_qnns_gpu_without_one_is_unavailable_and_does_not_run_on_the_cpu():
    if plan_of([TINY], [{"backend": "qnn_gpu"}]).cells[0].refusal is None:
        pytest.skip("this machine has the GPU")
    (row,) = rows_of([TINY], [{"backend": "qnn_gpu"}])
    assert row.status == "unavailable"
    assert "finds no GPU" in row.reason
    assert "Qualcomm's driver" in row.reason
    # Here the runtime hands back a working session, on the CPU.
    assert "SetupBackend failed" in refusal(device(provider="qnn", backend_type="gpu"))


def test_what_is_not_installed_or_no_plugin_is_unavailable_with_the_cure(tmp_path):
    assert "Installed are: " in refusal(device(provider="OpenVeno"))
    (tmp_path / "notes.so").write_text("no library")
    reason = refusal(device(library=str(tmp_path / "notes.so")))
    assert "notes.so doesn't load as a plugin" in reason
    assert str(tmp_path) not in reason


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (device(), "needs a `provider` or a `library`"),
        (device(provider="plugins/libep.so"), "as `library`"),
        (device(provider="OpenVINO", hardware="tpu"), "unknown hardware 'tpu'"),
        (device(provider="Dml") | {"chip": "x_elite"}, "remove `chip`"),
        ({"backend": "cuda", "options": {"cuda_graph": 1}}, "Did you mean 'enable_cuda_graph'"),
        ({"backend": "cuda", "options": {"device_id": -1}}, "whole number"),
        ({"backend": "webgpu", "options": {"powerPreference": "low-power"}}, "under `modes`"),
        ({"backend": "webgpu", "modes": "burst"}, "unknown mode 'burst'"),
    ],
)
def test_a_mistake_in_a_device_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        plan_of([TINY], [entry])


def test_a_providers_spellings_are_one_target_and_a_rebuilt_library_is_another(tmp_path):
    validate = BACKENDS["ort"].validate
    spellings = "DirectML", "dml", "DmlExecutionProvider"
    assert [validate(None, {"provider": s}).options for s in spellings] == [{"provider": "Dml"}] * 3
    library = tmp_path / "ep.so"
    library.write_text("one")
    before = validate(None, {"library": str(library)})
    assert validate(None, before.options) == before
    library.write_text("and another")
    assert validate(None, {"library": str(library)}) != before


@needs_qnn
def test_the_program_for_a_user_sets_up_the_same_provider(tmp_path):
    script = """
import sys, npubench, onnxruntime as ort
from npubench.backends.catalog import BACKENDS
ort_backend = BACKENDS["ort"]
target = ort_backend.validate(None, {"provider": "qnn", "backend_type": "htp"})
print(ort_backend.shipping.set_up(target, ""))
"""
    setup = subprocess.check_output([sys.executable, "-c", script], text=True)
    model = save(tmp_path / "m.onnx", dense())
    program = f"""
import onnxruntime as ort
from npubench.backends.qnn import shipped
options, beside = ort.SessionOptions(), {{"npu": shipped}}.get
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
{setup}
print(ort.InferenceSession({model!r}, options, enable_fallback=0).get_providers())
"""
    assert "QNNExecutionProvider" in subprocess.check_output(
        [sys.executable, "-c", program], text=True
    )


def test_a_providers_own_retreat_to_the_cpu_is_told_from_the_runtimes_routine_notes():
    """The first line is from the OpenVINO provider's source, the second from the runtime's."""
    words = "Model compilation failed at OV NPU.Falling back to OV CPU for execution"
    warning = f"2026-01-01 [W:onnxruntime:Default, basic_backend.cc:120 BasicBackend] {words}\n"
    routine = (
        "2026-01-01 [I:onnxruntime:Default, fallback_cpu_capability.cc:87 GetCpuPreferredNodes] "
        "ORT optimization- Force fallback to CPU execution for node: /Gather because the CPU "
        "execution path is deemed faster\n"
    )
    assert complaints.retreat(routine + warning) == words
    assert complaints.retreat(routine) is None
    assert list(complaints.refusals(routine)) == ["/Gather"]


def test_an_option_that_the_provider_says_it_ignores_names_no_row(tmp_path, monkeypatch):
    log = "[W:onnxruntime:, factory.cc:1 CreateEp] The option 'device_type' will be ignored.\n"
    log += "[I:onnxruntime:, factory.cc:2 CreateEp] Ignoring nothing of cache_dir.\n"
    assert complaints.ignored(log, ["device_type", "type", "cache_dir"]) == ["device_type"]
    monkeypatch.setattr(examine.native_log, "since", lambda _: log)
    monkeypatch.setattr(examine.native_log, "position", lambda: 0)
    target = BACKENDS["ort"].validate(None, {"provider": "CPU", "device_type": "NPU"})
    with pytest.raises(CellError, match="ignores device_type"):
        BACKENDS["ort"].probe(target, tmp_path)


def test_core_ml_gets_the_format_that_takes_fp16_unless_another_is_named():
    old = device("old", provider="CoreML", ModelFormat="NeuralNetwork")
    cells = plan_of([TINY], [device(provider="CoreML"), old]).cells
    formats = [entry.cell.device.target.options["ModelFormat"] for entry in cells]
    assert formats == ["MLProgram", "NeuralNetwork"]


TENSORRT = known.look_up("TensorRT")


def test_tensorrt_has_cuda_behind_it_on_the_same_gpu(tmp_path, monkeypatch):
    added = []
    monkeypatch.setattr(ort.SessionOptions, "add_provider", lambda _, *given: added.append(given))
    request = Request(options={"device_id": "1", "trt_fp16_enable": "1"})
    provider = Provider(name="TensorrtExecutionProvider", known=TENSORRT, request=request)
    session.open_session(provider, save(tmp_path / "m.onnx", dense()))
    assert added[1:] == [("CUDAExecutionProvider", {"device_id": "1"})]


@pytest.mark.parametrize(("zero", "taken"), [(np.int8(0), 1), (np.int8(3), 0), (np.uint8(0), 0)])
def test_tensorrt_takes_only_symmetric_integers(zero, taken, tmp_path, monkeypatch):
    graph = """g (float[4] x) => (float[4] y) {
        q = QuantizeLinear(x, scale, zero) y = DequantizeLinear(q, scale, zero) }"""
    model = parse(graph, scale=np.float32(0.1), zero=zero)
    provider = Provider(name="Absent", known=TENSORRT, request=Request())
    monkeypatch.setattr(examine, "find", lambda _: provider)
    monkeypatch.setattr(examine.native_log, "position", lambda: 0)
    target = BACKENDS["ort"].validate(None, {"provider": "TensorRT"})
    with pytest.raises(CellError, match="can't load" if taken else "symmetric: true"):
        BACKENDS["ort"].examine(target, save(tmp_path / "m.onnx", model), Graph(model), tmp_path)


def test_tensorrts_one_recording_is_always_given_the_buffers_that_it_holds(tmp_path):
    own = ort.InferenceSession(save(tmp_path / "m.onnx", dense()))
    request = Request(options={TENSORRT.capture_option: "1"})
    provider = Provider(name="", known=replace(TENSORRT, memory="cpu"), request=request)
    buffers, second = session.device_buffers(provider, own), {"x": normal(4, 32, seed=1)}
    bound = buffers.bind({"x": normal(4, 32)})
    assert buffers.bind(second) is bound
    assert np.array_equal(bound.outputs()[0], own.run(None, second)[0])


@needs_qnn
def test_a_mode_that_qnn_refuses_is_no_row_through_this_backend_either(tmp_path):
    # In a process of its own, as in a worker: another test may have registered the plugin here.
    program = """
import pathlib, sys
from npubench.backends import native_log
from npubench.backends.catalog import BACKENDS
native_log.position, native_log.since = lambda: 0, lambda _: "SetPowerConfig failed; continuing"
options = {"provider": "qnn", "backend_type": "htp", "htp_performance_mode": "burst"}
target = BACKENDS["ort"].validate(None, options)
BACKENDS["ort"].load(target, "default", pathlib.Path(sys.argv[1]), {}).confirm()
"""
    arguments = [sys.executable, "-c", program, save(tmp_path / "m.onnx", dense())]
    errors = subprocess.run(arguments, capture_output=True, text=True).stderr
    assert re.search("CellError: .*refused the mode burst", errors)
