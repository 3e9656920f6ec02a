"""What can be shown without a GPU. test_webgpu.py runs the code for buffers and captured graphs."""

import pytest
from helpers import CPU, TINY, plan_of

from npubench.backends.catalog import BACKENDS
from npubench.backends.cuda import request
from npubench.backends.providers import drivers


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
