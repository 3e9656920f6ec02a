"""The QNN session that is both checked and timed."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import onnxruntime as ort

from npubench.backends.backend import Runner
from npubench.backends.qnn import CONTEXT_CACHE
from npubench.backends.sessions import RECORD_PLACEMENT, nodes_on_device, runner_of, settings_code
from npubench.errors import CellError
from npubench.hardware import machine
from npubench.hardware.chips import SNAPDRAGONS
from npubench.models import runtime
from npubench.models.runtime import Feed
from npubench.specs import Target
from npubench.store import atomic

PROVIDER = "QNNExecutionProvider"


@functools.cache
def plugin() -> tuple[list[Any], str]:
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


def compiler_version() -> str:
    """Of Qualcomm's libraries in the plugin, which has a version of its own."""
    from onnxruntime_qnn.build_and_package_info import qnn_version

    return str(qnn_version)


def _settings(target: Target) -> dict[str, str]:
    settings = {}
    # A real chip describes itself; only the compiler on another machine needs telling.
    if target.chip and not target.silicon:
        chip = SNAPDRAGONS[target.chip]
        settings = {"soc_model": str(chip.soc_model), "vtcm_mb": str(chip.vtcm_mb)}
    return settings | {name: v for name, v in target.options.items() if name != CONTEXT_CACHE}


def open_session(
    target: Target,
    model: Path,
    extra: Mapping[str, str],
    log_level: int | None = None,
    entries: Mapping[str, str] | None = None,
) -> ort.InferenceSession:
    devices, library = plugin()
    options = runtime.session_options({RECORD_PLACEMENT: "1", **(entries or {})})
    if log_level is not None:
        options.log_severity_level = log_level
    options.add_provider_for_devices(
        devices, {"backend_path": library, **_settings(target), **extra}
    )
    return runtime.open_session(model, options)


def uses_cache(target: Target) -> bool:
    return target.options.get(CONTEXT_CACHE) == "1"


def cached(target: Target, model: Path) -> Path:
    """The model compiled ahead of time, made on first use."""
    # The runtime silently accepts a cache for another chip, so the name hashes all that matters.
    identity = repr((target, machine.processor(), metadata.version("onnxruntime-qnn"), model.name))
    path = model.with_name(f"ctx-{hashlib.sha256(identity.encode()).hexdigest()[:8]}.onnx")
    if not path.exists():
        # Another worker may be writing it too, and the runtime refuses to overwrite a cache.
        with atomic.replacing(path) as partial:
            entries = {"ep.context_enable": "1", "ep.context_embed_mode": "1"}
            entries["ep.context_file_path"] = str(partial)
            open_session(target, model, {}, entries=entries)
    return path


def open_timed(target: Target, mode: str, model: Path) -> ort.InferenceSession:
    # Set for the session: the run option that some docs name, `qnn.perf_mode`, is ignored.
    source = cached(target, model) if uses_cache(target) else model
    return open_session(target, source, {"htp_performance_mode": mode})


def load(target: Target, mode: str, model: Path, feed: Feed) -> Runner:
    session = open_timed(target, mode, model)
    return runner_of(session, feed, device_nodes=nodes_on_device(session))


def program(target: Target, mode: str) -> str:
    settings = _settings(replace(target, chip=None)) | {"htp_performance_mode": mode}
    for_emulator = _settings(replace(target, silicon=False, options={}))
    return (
        f"settings = {settings_code(settings)}\n"
        f"emulation = beside('npu').set_up(options, settings, {for_emulator!r})"
    )
