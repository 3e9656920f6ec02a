"""What ONNX Runtime doesn't tell about a provider. One that is not listed here works too."""

import importlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

SUFFIX = "ExecutionProvider"
OWN_ENVIRONMENT = (
    "It replaces onnxruntime, so give it an environment of its own, and name that environment's "
    "interpreter under the device's `python`."
)


class Quirks(Protocol):
    """What a provider needs beyond the runtime's own interface: a module in its vendor's folder."""

    # The settings that have its reasons for each fallback written to a folder, and those reasons.
    trace_settings: Callable[[Path], dict[str, str]]
    refusals: Callable[[Path], dict[str, str]]
    # Comes before a session of the plugin's own package. PREPARE does the same in a winner.
    prepare: Callable[[Mapping[str, str], str], None]
    PREPARE: str
    program_files: Callable[[], dict[str, bytes]]
    # From the settings of a session that is about to be opened, any `Runner.confirm`.
    watch: Callable[[Mapping[str, str]], Callable[[], object] | None]


@dataclass(frozen=True)
class Known:
    # As the runtime spells it, without the suffix.
    name: str
    to_install: str = "Install a build of onnxruntime that has it, or give its plugin's `library`."
    to_get_device: str = "Check that this machine has the hardware, and install its driver."
    # The runtime's name for the device's memory, where we know how to wait for work on it.
    memory: str | None = None
    # The option that records a run's launches once, and replays them from then on.
    capture_option: str | None = None
    # Whether it keeps a single recording, whatever id a run gives.
    captures_once: bool = False
    # The provider that must stand behind it, to take the nodes that it leaves.
    behind: str | None = None
    # Whether it takes quantized tensors only if they are signed, with zero points of 0.
    symmetric_only: bool = False
    # Whether a CPU that it lists is an emulator of its device.
    emulates: bool = False
    # Set for one that answers to whatever name it was registered under, but gives this vendor.
    vendor: str | None = None
    quirks_module: str | None = None

    @property
    def quirks(self) -> Quirks | None:
        return importlib.import_module(self.quirks_module) if self.quirks_module else None

    @property
    def is_listed(self) -> bool:
        return self in _ALL


def _replacing(package: str) -> str:
    return f'Run `pip install "{package}"`. {OWN_ENVIRONMENT}'


CPU = Known("CPU")
CUDA = Known(
    "CUDA",
    _replacing("onnxruntime-gpu[cuda,cudnn]"),
    "It needs an NVIDIA GPU, its driver, and the libraries that "
    '`pip install "onnxruntime-gpu[cuda,cudnn]"` adds.',
    memory="cuda",
    capture_option="enable_cuda_graph",
)
WEBGPU = Known(
    "WebGpu",
    'Run `pip install ".[webgpu]"` in the npubench checkout.',
    "Install the GPU's driver, and on Linux the Vulkan loader. To use a software adapter "
    "instead, install one and set ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1.",
    memory="webgpu",
    capture_option="enableGraphCapture",
    emulates=True,
)
QNN = Known(
    "QNN",
    "Run `pip install onnxruntime-qnn` (there is none for macOS).",
    "It needs a Snapdragon, with Qualcomm's driver for that device.",
    emulates=True,
    vendor="Qualcomm",
    quirks_module="npubench.backends.qnn.as_provider",
)
CORE_ML = Known("CoreML", "It comes with onnxruntime on macOS only.")
_ALL = (
    *(CPU, CUDA, WEBGPU, QNN, CORE_ML),
    Known(
        "Tensorrt",
        CUDA.to_install,
        "It needs an NVIDIA GPU, its driver, and the CUDA and TensorRT libraries.",
        memory="cuda",
        capture_option="trt_cuda_graph_enable",
        captures_once=True,
        behind=CUDA.name + SUFFIX,
        symmetric_only=True,
    ),
    Known(
        "OpenVINO",
        "Run `pip install onnxruntime-ep-openvino`.",
        "It needs an Intel processor, GPU or NPU, with Intel's driver.",
    ),
    Known("Dml", _replacing("onnxruntime-directml"), "It needs Windows and a DirectX 12 driver."),
    Known("VitisAI", "It comes with AMD's Ryzen AI Software. " + OWN_ENVIRONMENT),
    *map(Known, ("MIGraphX", "NvTensorRTRTX", "Xnnpack", "Dnnl", "CANN", "VSINPU", "Azure")),
)
_BY_SPELLING = {known.name.lower(): known for known in _ALL}
_BY_SPELLING["directml"] = _BY_SPELLING["dml"]


def look_up(name: str, vendor: str = "") -> Known:
    """From `OpenVINO`, `openvino` or `OpenVINOExecutionProvider`."""
    name = next((known.name for known in _ALL if known.vendor == vendor), name)
    short = re.sub(f"(?i){SUFFIX}$", "", name.strip())
    return _BY_SPELLING.get(re.sub(r"[ _-]", "", short.lower())) or Known(short)
