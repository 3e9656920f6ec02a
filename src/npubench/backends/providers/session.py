"""The session that is both checked and timed."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import onnxruntime as ort

from npubench.backends.backend import Runner
from npubench.backends.providers import known
from npubench.backends.providers.base import HARDWARE, Requester
from npubench.backends.providers.buffers import DeviceBuffers, off_host
from npubench.backends.providers.discovery import Provider, find
from npubench.backends.sessions import (
    RECORD_PLACEMENT,
    entries_code,
    nodes_on_device,
    runner_of,
    settings_code,
    value_code,
)
from npubench.errors import CellError
from npubench.hardware import machine
from npubench.models import runtime
from npubench.models.runtime import Feed
from npubench.specs import Target

# From the runtime's refusal to capture a graph, which names neither the option nor an operator.
_NOT_WHOLE = "compute graph nodes have not been partitioned"
_CHOOSE_DEVICE = """\
listed = [device for device in ort.get_ep_devices() if device.ep_name == name]
devices = [device for kind in {kinds!r} for device in listed if device.device.type.name == kind]
if not devices:
    raise RuntimeError({missing!r})
options.add_provider_for_devices(devices[:1], settings)"""
_ON_CPU = """\
if devices[0].device.type.name == 'CPU':
    emulation = f'{name} lists only the CPU, which stands in for its device.'"""
# WebGPU picks an adapter for itself, and takes a software one if the GPU has no Vulkan driver.
_ON_SOFTWARE = """\
if sys.platform == 'linux' and not any(gpu.hardware for gpu in beside('drivers').vulkan()):
    emulation = 'WebGPU runs on a software adapter.'"""


def open_session(
    provider: Provider,
    model: Path,
    adjust: Callable[[ort.SessionOptions], None] = lambda _: None,
) -> ort.InferenceSession:
    if provider.module and (quirks := provider.known.quirks):
        quirks.prepare(provider.request.settings, provider.library or "")
    options = runtime.session_options({**provider.request.entries, RECORD_PLACEMENT: "1"})
    options.intra_op_num_threads = machine.usable_cores()
    adjust(options)
    if provider.device is not None:
        options.add_provider_for_devices([provider.device], provider.request.settings)
    else:
        # With `providers=[...]`, one whose libraries are missing would give way to the CPU.
        options.add_provider(provider.name, provider.request.settings)
    if provider.known.behind:
        options.add_provider(provider.known.behind, _same_gpu(provider))
    try:
        return runtime.open_session(model, options)
    except Exception as error:
        if not provider.known.capture_option or _NOT_WHOLE not in str(error):
            raise
        raise CellError(
            "unsupported",
            "Graph capture needs the whole model on the GPU, and some operators fall back to the "
            f"CPU. Set {provider.known.capture_option} to 0 to see which, and to time the model.",
        ) from error


def _same_gpu(provider: Provider) -> dict[str, str]:
    return {key: value for key, value in provider.request.settings.items() if key == "device_id"}


def device_buffers(provider: Provider, session: ort.InferenceSession) -> DeviceBuffers | None:
    """None where we can't tell when work on the device's own buffers is done."""
    if provider.known.memory is None:
        return None
    captures = provider.request.is_on(provider.known.capture_option)
    return DeviceBuffers(session, provider.known.memory, captures, provider.known.captures_once)


def load(request_of: Requester, target: Target, mode: str, model: Path, feed: Feed) -> Runner:
    provider = find(request_of(target))
    # The probe and the check may be stored ones, from before a driver went away.
    if target.silicon and provider.emulation:
        raise CellError("unavailable", f"The device that was checked is gone. {provider.emulation}")
    quirks = provider.known.quirks
    confirm = quirks.watch(provider.request.settings) if quirks else None
    session = open_session(provider, model)
    threads = machine.usable_cores() if provider.known == known.CPU else None
    runner = runner_of(session, feed, threads=threads, device_nodes=nodes_on_device(session))
    if confirm:
        runner = replace(runner, confirm=confirm)
    if provider.request.is_on(provider.known.capture_option):
        # A replay reads the buffers of the first run, whatever inputs a later one is given.
        runner = replace(runner, session=None)
    if buffers := device_buffers(provider, session):
        return replace(runner, bind=lambda: buffers.bind(feed).run, copying=buffers.copying(feed))
    if any(map(off_host, (*session.get_input_memory_infos(), *session.get_output_memory_infos()))):
        # A binding would send the inputs once but fetch the outputs every time.
        return replace(runner, bind=lambda: lambda: session.run(None, dict(feed)))
    return runner


def program(request_of: Requester, target: Target, mode: str) -> str:
    provider = find(request_of(target))
    request, capture = provider.request, provider.known.capture_option
    settings = {key: value for key, value in request.settings.items() if key != capture}
    lines = [f"name, settings = {provider.name!r}, {settings_code(settings)}"]
    if request.is_on(capture):
        lines.append(f"# {capture} is left out: it needs every buffer bound on the device.")
    lines += entries_code(request.entries)
    lines.append(f"options.intra_op_num_threads = {machine.usable_cores()}")
    if provider.known.memory == "cuda":
        lines.append("ort.preload_dlls()")
    if provider.device is None:
        lines.append("options.add_provider(name, settings)")
    else:
        lines += _device_code(provider)
    if provider.known.behind:
        lines.append(f"options.add_provider({provider.known.behind!r}, {_same_gpu(provider)!r})")
    if request.provider == known.WEBGPU.name:
        lines.append(_ON_SOFTWARE)
    return "\n".join(lines)


def files(request_of: Requester, target: Target) -> dict[str, bytes]:
    provider = known.look_up(request_of(target).provider or "")
    if provider == known.WEBGPU:
        return {"drivers.py": Path(__file__).with_name("drivers.py").read_bytes()}
    return provider.quirks.program_files() if provider.quirks else {}


def _device_code(provider: Provider) -> list[str]:
    lines, hardware = [], provider.request.hardware
    if provider.module:
        lines.append(f"import {provider.module} as plugin")
    if provider.module and provider.known.quirks:
        lines.append(provider.known.quirks.PREPARE)
    if provider.library:
        library = "plugin.get_library_path()" if provider.module else value_code(provider.library)
        lines += [
            "if all(device.ep_name != name for device in ort.get_ep_devices()):",
            f"    ort.register_execution_provider_library(name, {library})",
        ]
    missing = (
        f"The {provider.known.name} provider finds no {hardware or 'device'}. "
        f"{provider.known.to_get_device}"
    )
    lines.append(
        _CHOOSE_DEVICE.format(kinds=(hardware,) if hardware else HARDWARE, missing=missing)
    )
    if provider.known.emulates or (hardware != "CPU" and provider.known != known.CPU):
        lines.append(_ON_CPU)
    return lines
