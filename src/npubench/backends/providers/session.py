"""The session that is both checked and timed."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import onnxruntime as ort

from npubench.backends.backend import Runner
from npubench.backends.providers import known
from npubench.backends.providers.buffers import DeviceBuffers, off_host
from npubench.backends.providers.discovery import Provider, find
from npubench.backends.sessions import RECORD_PLACEMENT, nodes_on_device, runner_of
from npubench.errors import CellError
from npubench.hardware import machine
from npubench.models import runtime
from npubench.models.runtime import Feed
from npubench.specs import Target


def open_session(
    provider: Provider,
    model: Path,
    adjust: Callable[[ort.SessionOptions], None] = lambda _: None,
) -> ort.InferenceSession:
    options = runtime.session_options({**provider.request.entries, RECORD_PLACEMENT: "1"})
    options.intra_op_num_threads = machine.usable_cores()
    adjust(options)
    if provider.device is not None:
        options.add_provider_for_devices([provider.device], provider.request.settings)
    else:
        # With `providers=[...]`, one whose libraries are missing would give way to the CPU.
        options.add_provider(provider.name, provider.request.settings)
    return runtime.open_session(model, options)


def device_buffers(provider: Provider, session: ort.InferenceSession) -> DeviceBuffers | None:
    """None where we can't tell when work on the device's own buffers is done."""
    if provider.known.memory is None:
        return None
    captures = provider.request.is_on(provider.known.capture_option)
    return DeviceBuffers(session, provider.known.memory, captures)


def load(target: Target, mode: str, model: Path, feed: Feed) -> Runner:
    provider = find(target)
    # The probe and the check may be stored ones, from before a driver went away.
    if target.silicon and provider.emulation:
        raise CellError("unavailable", f"The device that was checked is gone. {provider.emulation}")
    session = open_session(provider, model)
    threads = machine.usable_cores() if provider.known == known.CPU else None
    runner = runner_of(session, feed, threads=threads, device_nodes=nodes_on_device(session))
    if buffers := device_buffers(provider, session):
        return replace(runner, bind=lambda: buffers.bind(feed).run, copying=buffers.copying(feed))
    if any(map(off_host, (*session.get_input_memory_infos(), *session.get_output_memory_infos()))):
        # A binding would send the inputs once but fetch the outputs every time.
        return replace(runner, bind=lambda: lambda: session.run(None, dict(feed)))
    return runner


def program(target: Target, mode: str) -> str:
    provider = find(target)
    request, name, capture = provider.request, provider.name, provider.known.capture_option
    settings = {key: value for key, value in request.settings.items() if key != capture}
    lines = [f"options.add_session_config_entry({k!r}, {v!r})" for k, v in request.entries.items()]
    lines.append(f"options.intra_op_num_threads = {machine.usable_cores()}")
    if request.is_on(capture):
        lines.append(f"# {capture} is left out: it needs every buffer bound on the device.")
    if provider.known.memory == "cuda":
        lines.append("ort.preload_dlls()")
    if provider.device is None:
        return "\n".join([*lines, f"options.add_provider({name!r}, {settings!r})"])
    if provider.module:
        lines.append(f"import {provider.module} as plugin")
    if provider.library:
        library = "plugin.get_library_path()" if provider.module else repr(provider.library)
        lines.append(f"ort.register_execution_provider_library({name!r}, {library})")
    kind = f"ort.OrtHardwareDeviceType.{provider.device.device.type.name}"
    lines += [
        f"devices = [device for device in ort.get_ep_devices() if device.ep_name == {name!r}]",
        f"device = next(device for device in devices if device.device.type == {kind})",
        f"options.add_provider_for_devices([device], {settings!r})",
    ]
    return "\n".join(lines)
