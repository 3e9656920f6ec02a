"""Check a study's devices, and find out what this machine has for each."""

import functools
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import metadata

from npubench import machine
from npubench.backends.catalog import BACKENDS
from npubench.chips import CHIPS
from npubench.errors import InputError, choose
from npubench.records import Failure, Probe
from npubench.schemes.catalog import SCHEMES
from npubench.specs import Device
from npubench.study import store
from npubench.study.config import DeviceEntry
from npubench.study.document import Document
from npubench.study.launch import run_worker

_PROBE_TIMEOUT_S = 120
_PRECISIONS = sorted({s.precision for s in SCHEMES.values() if s.precision})


@dataclass(frozen=True)
class Listed:
    device: Device
    modes: Sequence[str | None]
    failure: Failure | None = None


def settle_devices(entries: Sequence[DeviceEntry], document: Document) -> dict[str, Listed]:
    listed: dict[str, Listed] = {}
    for index, entry in enumerate(entries):
        with document.at("devices", index, "backend"):
            kind = choose("backend", entry.backend, BACKENDS)
        backend, name = BACKENDS[kind], entry.name or kind
        with document.at("devices", index, "modes"):
            modes = [backend.settle_mode(mode) for mode in entry.modes or backend.default_modes]
        with document.at("devices", index, "peak_gops"):
            peaks = {choose("precision", p, _PRECISIONS): g for p, g in entry.peak_gops.items()}
        with document.at("devices", index):
            if name.lower() in map(str.lower, listed):
                raise InputError(f"two devices are called '{name}'. Give each its own `name`.")
            target = backend.settle(entry.chip, entry.options)
        device = Device(name=name, target=target, accelerator=backend.accelerator, peak_gops=peaks)
        listed[name] = Listed(device, list(dict.fromkeys(modes)))
    return listed


def probed(listed: Listed) -> Listed:
    """The device as it is here. Only real hardware has modes."""
    device = listed.device
    probe = _probe(device)
    peaks = CHIPS[probe.chip].peak_gops if probe.chip else {}
    found = replace(
        device,
        target=replace(device.target, silicon=probe.silicon, chip=probe.chip or device.target.chip),
        peak_gops={**peaks, **device.peak_gops},
    )
    return Listed(found, listed.modes if probe.silicon else [None], probe.failure)


@functools.cache
def environment(backend: str) -> str:
    """A hash of the machine and the backend's versions. If it changes, all is measured again."""
    packages = {name: version(name) for name in BACKENDS[backend].packages}
    return store.fingerprint(machine.describe(), platform.node(), packages)


@functools.cache
def version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _probe(device: Device) -> Probe:
    if device.accelerator is None:
        return BACKENDS[device.target.backend].probe(device.target, store.STORE)
    key = store.fingerprint(device.target, environment(device.target.backend))
    path = store.STORE / "probes" / f"{key}.json"
    if path.exists():
        return store.read(path, Probe)
    probe, failure = run_worker(
        "probe",
        device.target,
        scratch=store.STORE / "tmp",
        timeout_s=_PROBE_TIMEOUT_S,
        log=store.STORE / "logs" / f"probe-{key}.log",
    )
    # A failure is not remembered, so that installing a driver is cure enough.
    if failure:
        return Probe(failure=Failure("unavailable", failure.reason))
    store.write(path, probe)
    return store.read(path, Probe)
