"""What can be shown without a GPU. test_webgpu.py runs the code for buffers and captured graphs."""

from unittest.mock import Mock

import onnxruntime as ort
import pytest
from helpers import CPU, TINY, plan_of

from npubench.backends.catalog import BACKENDS
from npubench.backends.cuda import request
from npubench.backends.providers import drivers, examine, known, session
from npubench.backends.providers.base import Request
from npubench.backends.providers.discovery import Provider
from npubench.errors import CellError


def test_without_a_gpu_cuda_is_unavailable_with_the_cure_and_the_rest_runs():
    if drivers.nvidia():
        pytest.skip("this machine has an NVIDIA GPU")
    cpu, cuda = plan_of([TINY], [CPU, {"backend": "cuda"}]).cells
    assert cpu.refusal is None
    assert cuda.refusal.status == "unavailable"
    assert "no NVIDIA GPU" in cuda.refusal.reason
    assert "onnxruntime-gpu[cuda,cudnn]" in cuda.refusal.reason


def test_fp32_is_not_rounded_to_tf32_unless_asked():
    backend = BACKENDS["cuda"]
    plain, asked = (request(backend.validate(None, o)) for o in ({}, {"use_tf32": "true"}))
    assert (plain.settings, asked.settings) == ({"use_tf32": "0"}, {"use_tf32": "1"})


@pytest.mark.parametrize(("gpus", "valid"), [(1, "only GPU is 0"), (2, "0 to 1")])
def test_a_device_id_past_the_last_gpu_is_told_the_valid_ones(gpus, valid, tmp_path, monkeypatch):
    monkeypatch.setattr(drivers, "nvidia", lambda: [drivers.Adapter("GPU")] * gpus)
    monkeypatch.setattr(examine, "probe", Mock(side_effect=CellError("unavailable", "CUDA 101")))
    backend = BACKENDS["cuda"]
    with pytest.raises(CellError, match=valid):
        backend.probe(backend.validate(None, {"device_id": "3"}), tmp_path)


def test_a_model_that_cannot_be_captured_names_the_option_to_turn_off(tmp_path, monkeypatch):
    refusal = RuntimeError(
        "This session cannot use the graph capture feature as requested by the user as all "
        "compute graph nodes have not been partitioned to the CUDAExecutionProvider"
    )
    monkeypatch.setattr(ort.SessionOptions, "add_provider", Mock())
    monkeypatch.setattr(session.runtime, "open_session", Mock(side_effect=refusal))
    captured = Request(options={"enable_cuda_graph": "1"})
    provider = Provider(name="CUDAExecutionProvider", known=known.CUDA, request=captured)
    with pytest.raises(CellError, match="enable_cuda_graph") as raised:
        session.open_session(provider, tmp_path / "m.onnx")
    assert raised.value.status == "unsupported"
