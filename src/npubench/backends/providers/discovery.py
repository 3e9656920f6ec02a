"""Find the provider and the device that a target means, and whether the device is real."""

import functools
import importlib
import pkgutil
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime as ort

from npubench.backends.providers import drivers, known
from npubench.backends.providers.base import HARDWARE, Request
from npubench.backends.providers.known import SUFFIX, Known
from npubench.errors import CellError
from npubench.hardware import machine
from npubench.models import runtime

# Taken before any plugin is registered, since those join the list.
_BUILT_IN = tuple(ort.get_available_providers())
_FIRST_WITH_TF32 = 8
_PLUGIN_PREFIX = "onnxruntime_ep_"


@dataclass(frozen=True, kw_only=True)
class Provider:
    name: str
    known: Known
    request: Request
    # Where a plugin came from, and its package's module if it was found by name.
    library: str | None = None
    module: str | None = None
    # None for a provider that is built in and left to choose for itself.
    device: Any = None
    # Why it counts as emulated. Empty for real hardware.
    emulation: str = ""
    seen: tuple[str, ...] = ()
    # What it computes products of 32-bit floats in.
    float32: str = "fp32"


def find(request: Request) -> Provider:
    """Raises CellError, with the cure."""
    wanted = known.look_up(request.provider or _name_in(request.library or ""))
    name, library, module = wanted.name + SUFFIX, request.library, None
    if not library and name not in _BUILT_IN:
        module, library = _plugin_package(wanted)
    if wanted.memory == "cuda":
        # The libraries that pip installs are on no search path.
        ort.preload_dlls()
    devices = _devices(name, library)
    if library and not request.provider and devices:
        name = devices[0].ep_name
        wanted = known.look_up(name, devices[0].ep_vendor)
    device = _choose(request, wanted, name, devices) if library or request.hardware else None
    # WebGPU picks an adapter for itself, and takes a software one if the GPU has no Vulkan driver.
    by_vulkan = wanted == known.WEBGPU and sys.platform == "linux"
    adapters = drivers.vulkan() if by_vulkan else []
    emulation = _emulation(request, wanted, devices if device is None else [device])
    if by_vulkan and not any(adapter.hardware for adapter in adapters):
        emulation = "WebGPU ran on a software adapter."
    if wanted.memory == "cuda":
        adapters = drivers.nvidia()
    return Provider(
        name=name,
        known=wanted,
        request=request,
        library=library,
        module=module,
        device=device,
        emulation=emulation,
        seen=(*(adapter.words for adapter in adapters), *dict.fromkeys(map(describe, devices))),
        float32="tf32" if wanted == known.CUDA and _uses_tf32(request, adapters) else "fp32",
    )


def offered(but: Collection[str]) -> Iterator[tuple[str, str | None]]:
    """Each installed provider, with each kind of hardware that it lists if it is a plugin."""
    yield from ((own.name, None) for own in map(known.look_up, _BUILT_IN) if own.name not in but)
    for plugin in (added for added in map(known.look_up, _plugins()) if added.name not in but):
        kinds = []
        with suppress(CellError):
            kinds = _kinds(_devices(plugin.name + SUFFIX, _plugin_package(plugin)[1]))
        # An unlisted plugin that offers the CPU may be an emulator. Only its user can tell.
        trusted = [kind for kind in kinds if kind != "CPU" or plugin.is_listed]
        yield from ((plugin.name, kind) for kind in trusted)
        if not trusted:
            yield plugin.name, None


def describe(device: Any) -> str:
    """Only named keys are read, because the others hold paths and serial numbers."""
    hardware = device.device
    title = hardware.metadata.get("Description") or f"{hardware.vendor} {hardware.type.name}"
    return f"{title.strip()}, listed by the {device.ep_name.removesuffix(SUFFIX)} provider"


def _plugins() -> list[str]:
    """The providers whose packages are named by the runtime's convention. None is imported."""
    names = {module.name for module in pkgutil.iter_modules()}
    return sorted(n.removeprefix(_PLUGIN_PREFIX) for n in names if n.startswith(_PLUGIN_PREFIX))


def _name_in(library: str) -> str:
    stem = Path(library).name.partition(".")[0]
    return re.sub(r"^(lib)?(onnxruntime_)?(providers_|ep_)?|_plugin$", "", stem)


def _plugin_package(wanted: Known) -> tuple[str, str]:
    for prefix in (_PLUGIN_PREFIX, "onnxruntime_"):
        module = prefix + re.sub(r"\W", "_", wanted.name.lower())
        try:
            return module, str(importlib.import_module(module).get_library_path())
        except Exception as error:
            if not isinstance(error, ModuleNotFoundError) or error.name != module:
                cause = runtime.plain_message(error)
                message = f"The package {module} is broken: {cause}. {wanted.to_install}"
                raise CellError("unavailable", message) from error
    others = [known.look_up(name).name for name in (*_BUILT_IN, *_plugins())]
    # A name that we don't know may be misspelled.
    choice = "" if wanted.is_listed else f" Installed are: {', '.join(others)}."
    message = f"The {wanted.name} provider is not installed.{choice} {wanted.to_install}"
    raise CellError("unavailable", message)


@functools.cache
def _devices(name: str, library: str | None) -> list[Any]:
    """A library is never unregistered: that can segfault."""
    if library is None:
        return [device for device in ort.get_ep_devices() if device.ep_name == name]
    file = Path(library)
    if not file.is_file():
        raise CellError("unavailable", f"There is no file {file.name} at `library`. Correct it.")
    # Each device names its library too, but on Windows Python can't read a name that is not ASCII.
    before = ort.get_ep_devices()
    try:
        ort.register_execution_provider_library(name, library)
    except Exception as error:
        cause = runtime.plain_message(str(error).replace(library, file.name))
        raise CellError(
            "unavailable",
            f"{file.name} doesn't load as a plugin: {cause}. "
            "Use one that was built for this system and this onnxruntime.",
        ) from error
    return [
        device
        for device in ort.get_ep_devices()
        if device not in before
        # A virtual device can only compile.
        and device.device.metadata.get("is_virtual") != "1"
    ]


def _kinds(devices: Sequence[Any]) -> list[str]:
    return [kind for kind in HARDWARE if any(d.device.type.name == kind for d in devices)]


def _choose(request: Request, wanted: Known, name: str, devices: Sequence[Any]) -> Any:
    own = [device for device in devices if device.ep_name == name]
    kinds = _kinds(own)
    for kind in kinds:
        if request.hardware in (None, kind):
            return next(device for device in own if device.device.type.name == kind)
    if devices and not own:
        reason = f"That library holds {devices[0].ep_name}, not {name}. Remove `provider`."
    elif not devices and not request.library and name in _BUILT_IN:
        reason = (
            f"This build of the {wanted.name} provider lists no devices. Remove `hardware`, and "
            "choose the device with the provider's own options."
        )
    else:
        only = f", only the {' and the '.join(kinds)}" if kinds else ""
        reason = (
            f"The {wanted.name} provider finds no {request.hardware or 'device'}{only}. "
            f"{wanted.to_get_device}"
        )
    raise CellError("unavailable", reason)


def _uses_tf32(request: Request, gpus: Sequence[drivers.Adapter]) -> bool:
    by_id = {str(index): gpu.generation for index, gpu in enumerate(gpus)}
    able = by_id.get(request.settings.get("device_id", "0"), 0) >= _FIRST_WITH_TF32
    return able and request.is_on("use_tf32", default=True)


def _emulation(request: Request, wanted: Known, usable: Sequence[Any]) -> str:
    on_cpu = _kinds(usable) == ["CPU"]
    if wanted.emulates and (on_cpu or not usable):
        return f"The CPU stood in for {wanted.name}'s device."
    if on_cpu and request.hardware != "CPU" and wanted != known.CPU:
        return (
            f"{wanted.name} lists only the CPU, which may stand in for a device. To time it as a "
            "CPU provider, set `hardware: cpu`."
        )
    if on_cpu and machine.python_is_emulated():
        return "This x64 Python is emulated on an ARM64 processor."
    return ""
