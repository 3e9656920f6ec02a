"""Check a study's devices, and find out what this machine has for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from npubench.backends.catalog import BACKENDS, CHIPS
from npubench.config import limits
from npubench.config.document import Document, Key
from npubench.config.schema import Config, DeviceEntry, Sweep, points
from npubench.errors import InputError, choose
from npubench.models.schemes.catalog import SCHEMES, has_npu_blocks, precision, scheme_of
from npubench.planning import environments, installs
from npubench.privacy import redact_path
from npubench.specs import Cell, Device, Host
from npubench.store import keys
from npubench.store.records import Failure, Probe

_PRECISIONS = sorted(set(filter(None, map(precision, SCHEMES.values()))))


@dataclass(frozen=True)
class Variant:
    """A device with one combination of its settings."""

    device: Device
    modes: Sequence[str | None]
    failure: Failure | None = None
    is_timed: bool = False


def by_name(config: Config, document: Document) -> dict[str, tuple[DeviceEntry, Host]]:
    """The study's devices, each checked, and where its workers run."""
    named: dict[str, tuple[DeviceEntry, Host]] = {}
    for index, entry in enumerate(config.devices):
        key = "devices", index
        with document.at(*key, "backend"):
            backend = choose("backend", entry.backend, BACKENDS)
        name = entry.name or backend
        if name.lower() in map(str.lower, named):
            raise document.error(key, f"two devices are called '{name}'. Give each its own `name`.")
        with document.at(*key, "peak_gops"):
            peaks = {choose("precision", p, _PRECISIONS): g for p, g in entry.peak_gops.items()}
        with document.at(*(key if entry.python or not config.python else ["python"])):
            host = environments.host_of(entry, config.python, document.file)
        with document.at(*key, "versions"):
            if entry.versions and entry.ssh:
                raise InputError("`versions` can't be installed over `ssh`. Name each `python`.")
            versions = installs.validate(entry.versions or {}, BACKENDS[backend].traits.packages)
        settled = {"name": name, "backend": backend, "peak_gops": peaks, "versions": versions}
        named[name] = entry.model_copy(update=settled), host
        variants(*named[name], Sweep(), document, key)
    return named


def variants(
    entry: DeviceEntry, host: Host, sweep: Sweep, document: Document, key: Key
) -> list[Variant]:
    """The device with each combination of its settings, named after those that differ."""
    backend = BACKENDS[entry.backend]
    with document.at(*key, "modes"):
        asked = sweep.modes or entry.modes or backend.modes.names[:1]
        try:
            modes = list(dict.fromkeys(map(backend.modes.validate, asked)))
        except InputError as error:
            raise InputError(f"{error} (That is for the device '{entry.name}'.)") from error
    with document.at(*key):
        chips, versions = entry.chip or (None,), entry.versions or {}
        for options in (entry.options, entry.options | sweep.options):
            count = len(chips) * math.prod(map(len, [*options.values(), *versions.values()]))
            limits.require(count, limits.MOST_CELLS, "its settings make {} devices", "List fewer.")
        own = [backend.validate(chips[0], options).options for options in points(entry.options)]
        targets = [
            backend.validate(chip, options)
            for chip in chips
            for options in points(entry.options | sweep.options)
        ]
    combinations = []
    for target, releases in product(targets, points(versions)):
        words = [str(entry.name), *([str(target.chip)] if len(entry.chip or ()) > 1 else [])]
        words += [
            f"{backend.options.short_names.get(name, name)}={_shown(value)}"
            for name, value in target.options.items()
            if any(options.get(name) != value for options in own)
        ]
        words += [f"{name}={number}" for name, number in releases.items() if versions[name][1:]]
        accelerator = backend.accelerator(target)
        device = Device(
            name=" ".join(words),
            family=str(entry.name),
            settings=" ".join(words[1:]),
            target=backend.options.complete(target) if backend.options.complete else target,
            host=host,
            versions=releases,
            accelerator=accelerator,
            on_cpu=accelerator is None or accelerator in backend.hardware.cpu_libraries,
            peak_gops=entry.peak_gops,
            traits=backend.traits,
        )
        combinations.append(Variant(device, modes))
    return combinations


def _shown(value: str) -> str:
    """A device's name is published, so of a path it keeps only enough to tell two apart."""
    short = redact_path(value)
    return value if short == value else f"{short}#{keys.fingerprint(value)[:4]}"


def probed(variant: Variant, machines: environments.Environments, sweep: Sweep) -> Variant:
    """The device as it really is. Only timed hardware has modes, unless they are a compiler's."""
    device = variant.device
    if sweep.predict_only and device.target.chip:
        # A prediction needs only the chip's name, and no machine.
        return Variant(device, [None])
    device, failure = machines.installed(device)
    probe = Probe(failure=failure) if failure else machines.probe(device)
    asked = device.target.chip
    if probe.silicon and not probe.chip and asked and asked in device.name.lower():
        reason = f"This machine's chip is not known to be {asked}. Name no chip for the device."
        probe = Probe(failure=Failure("unavailable", reason))
    peaks = CHIPS[probe.chip].peak_gops if probe.chip else {}
    there = replace(
        device, target=probe.applied_to(device.target), peak_gops={**peaks, **device.peak_gops}
    )
    compiled = device.traits.compiles_each_mode and not probe.failure
    timed = there.target.silicon and not (sweep.compile_only or sweep.predict_only)
    has_modes = timed or (compiled and not sweep.predict_only)
    return Variant(there, variant.modes if has_modes else [None], probe.failure, timed)


def in_cell(cell: Cell) -> Device:
    """Its device, with the options that its mode, scenario, scheme and workload call for."""
    backend = BACKENDS[cell.device.target.backend]
    target, options = backend.in_mode(cell.device.target, cell.mode), backend.options
    generates = cell.workload.kind.has_token_rates
    for applies, defaults in (
        (cell.scenario not in (None, "cold"), options.loading),
        (has_npu_blocks(scheme_of(cell)), options.for_blocks),
        (generates, options.generating),
        (generates and target.silicon, options.generating_on_hardware),
    ):
        target = target.with_defaults(defaults) if applies else target
    return replace(cell.device, target=target)
