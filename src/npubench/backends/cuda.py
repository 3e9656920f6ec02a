"""NVIDIA's GPUs, through the CUDA provider of onnxruntime-gpu.

On an H100, a large MatMul with graph capture took as long as in PyTorch, so the timing does wait
for the GPU.
"""

from pathlib import Path

from npubench.backends.options import Options, Rule, count, one_of, switch
from npubench.backends.providers import drivers, known
from npubench.backends.providers.base import Request, provider_backend
from npubench.errors import CellError
from npubench.specs import Target
from npubench.store.records import Probe

_OPTIONS: dict[str, Rule] = {
    "device_id": count,
    "enable_cuda_graph": switch,
    "use_tf32": switch,
    "prefer_nhwc": switch,
    "cudnn_conv_algo_search": one_of("EXHAUSTIVE", "HEURISTIC", "DEFAULT"),
    "cudnn_conv_use_max_workspace": switch,
    "fuse_conv_bias": switch,
    "gpu_mem_limit": count,
    "arena_extend_strategy": one_of("kNextPowerOfTwo", "kSameAsRequested"),
}


def request(target: Target) -> Request:
    return Request(provider=known.CUDA.name, options=target.options)


def _probe(target: Target, scratch: Path) -> Probe:
    from npubench.backends.providers.examine import probe

    try:
        return probe(request, target, scratch)
    except CellError as error:
        # The runtime's message is about the first library that it missed, whatever the cause.
        gpus, index = len(drivers.nvidia()), int(target.options.get("device_id", 0))
        if not gpus:
            reason = f"There is no NVIDIA GPU with a working driver. {error}"
        elif index >= gpus:
            valid = "only GPU is 0" if gpus == 1 else f"GPUs are 0 to {gpus - 1}"
            reason = f"device_id is {index}, but this machine's {valid}."
        else:
            raise
        raise CellError("unavailable", reason) from error


BACKEND = provider_backend(
    request,
    name="cuda",
    packages=("onnxruntime-gpu", "nvidia-cublas*", "nvidia-cudnn*"),
    probe=_probe,
    options=Options(
        _OPTIONS,
        # The provider's own default rounds the operands of an fp32 product to 10 bits.
        defaults={"use_tf32": "0"},
        tuned={"prefer_nhwc": ("1",), "use_tf32": ("1",)},
        short_names={"enable_cuda_graph": "graph", "cudnn_conv_algo_search": "search"},
    ),
)
