"""The QNN session that is both checked and timed."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort

from npubench import runtime
from npubench.backends.backend import Runner
from npubench.chips import CHIPS
from npubench.errors import CellError
from npubench.runtime import Feed
from npubench.specs import Target

PROVIDER = "QNNExecutionProvider"


@functools.cache
def _plugin() -> tuple[list[Any], str]:
    """The plugin's devices and its NPU library. It is never unregistered: that can segfault."""
    try:
        import onnxruntime_qnn
    except ImportError as error:
        raise CellError(
            "unavailable",
            "The onnxruntime-qnn plugin is not installed. Run `pip install onnxruntime-qnn` "
            "(there is none for macOS).",
        ) from error
    # Naming the provider in `providers=[...]` instead would run on the CPU.
    ort.register_execution_provider_library(PROVIDER, onnxruntime_qnn.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]
    if not devices:
        raise CellError("unavailable", "The QNN plugin finds no device. Install the NPU's driver.")
    npus = [device for device in devices if device.device.type == ort.OrtHardwareDeviceType.NPU]
    return npus or devices[:1], onnxruntime_qnn.get_qnn_htp_path()


def open_session(
    target: Target, model: Path, extra: Mapping[str, str], log_level: int | None = None
) -> ort.InferenceSession:
    devices, library = _plugin()
    settings = {"backend_path": library}
    # A real chip describes itself; only the compiler on another machine needs telling.
    if target.chip and not target.silicon:
        chip = CHIPS[target.chip]
        settings |= {"soc_model": str(chip.soc_model), "vtcm_mb": str(chip.vtcm_mb)}
    options = runtime.session_options({"session.record_ep_graph_assignment_info": "1"})
    if log_level is not None:
        options.log_severity_level = log_level
    options.add_provider_for_devices(devices, {**settings, **target.options, **extra})
    return runtime.open_session(model, options)


def partitions(session: ort.InferenceSession, *, on_npu: bool) -> list[list[tuple[str, str]]]:
    """Each node's name and type. `get_providers()` lists QNN even when it was given nothing."""
    return [
        [(node.name, node.op_type) for node in part.get_nodes()]
        for part in session.get_provider_graph_assignment_info()
        if (part.ep_name == PROVIDER) == on_npu
    ]


def load(target: Target, mode: str, model: Path, feed: Feed) -> Runner:
    # Set for the session: the run option that some docs name, `qnn.perf_mode`, is ignored.
    session = open_session(target, model, {"htp_performance_mode": mode})
    nodes = sum(map(len, partitions(session, on_npu=True)))
    return Runner(run=runtime.bound_run(session, feed), device_nodes=nodes)
