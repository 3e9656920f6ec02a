"""A study's cells, and the names of their records in the store."""

import functools
import hashlib
import itertools
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npubench import machine
from npubench.backends.catalog import BACKENDS
from npubench.errors import InputError, choose
from npubench.records import Failure
from npubench.schemes.catalog import SCHEMES
from npubench.specs import Cell, Sampling
from npubench.study import devices, store
from npubench.study.config import Config, parse_config
from npubench.study.document import Document
from npubench.study.home import PACKAGE
from npubench.study.sweeps import Expanded, expand_sweeps

# Raise one of these when a change to the code changes what that stage, or a later one, stores.
_BUILD_PROTOCOL, _CHECK_PROTOCOL, _TIMING_PROTOCOL = 1, 1, 1
_BUILD_PACKAGES = ("numpy", "onnx", "onnxruntime")


@dataclass(frozen=True, kw_only=True)
class Entry:
    cell: Cell
    workload_key: str
    model_key: str
    check_key: str
    timing_key: str
    # Set where planning already knows that the cell can't run. It then has no records.
    refusal: Failure | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    config: Config
    entries: Sequence[Entry]
    machine: Mapping[str, str | int]
    versions: Mapping[str, str | None]

    @property
    def folder(self) -> Path:
        return store.RESULTS / self.name

    @property
    def runnable(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.refusal is None]

    def records(self, entry: Entry) -> list[Path]:
        """A cell's workload, model and check."""
        return [
            store.workload_record(entry.workload_key),
            store.model_record(entry.model_key),
            store.check_record(entry.check_key),
        ]

    def rounds(self, entry: Entry) -> list[Path]:
        count = self.config.timing.rounds if entry.cell.mode else 0
        return [store.round_record(entry.timing_key, number + 1) for number in range(count)]

    def settings(self) -> dict[str, Any]:
        """The configuration, less what says how to run it this once."""
        return self.config.model_dump(exclude={"retry_failed"}, exclude_none=True)

    @functools.cached_property
    def digest(self) -> str:
        """Changes with anything that the tables, figures or report could show."""
        code = hashlib.sha256()
        for path in sorted(p for p in PACKAGE.rglob("*") if p.suffix in (".py", ".j2", ".css")):
            code.update(path.read_bytes())
        cells = [(e.cell.workload.name, e.timing_key, e.refusal) for e in self.entries]
        revisions = sorted({entry.cell.workload.revision or "" for entry in self.entries})
        return store.fingerprint(self.settings(), cells, revisions, self.versions, code.hexdigest())


def sampling(config: Config) -> Sampling:
    return Sampling(**config.timing.model_dump(exclude={"rounds"}))


def make_plan(document: Document) -> Plan:
    """Raises InputError for any mistake in the study, before a device is touched."""
    config = parse_config(document)
    with document.at("name"):
        name = _folder_name(config.name or (document.file.stem if document.file else "study"))
    listed = devices.settle_devices(config.devices, document)
    axes = []
    for index, sweep in enumerate(config.sweeps):
        with document.at("sweeps", index, "schemes"):
            default = ["as_is" if sweep.model else "fp32"]
            schemes = [choose("scheme", scheme, SCHEMES) for scheme in sweep.schemes or default]
        with document.at("sweeps", index, "devices"):
            axes.append((schemes, [choose("device", n, listed) for n in sweep.devices or listed]))
    workloads = expand_sweeps(config.sweeps, document)

    used = dict.fromkeys(device for _, names in axes for device in names)
    found = {device: devices.probed(listed[device]) for device in used}
    entries = {
        (entry.cell.workload.name, entry.timing_key): entry
        for group, (schemes, names) in zip(workloads, axes, strict=True)
        for workload, scheme, device in itertools.product(group, schemes, names)
        for entry in _entries(workload, scheme, found[device], sampling(config))
    }
    backends = (BACKENDS[one.device.target.backend] for one in found.values())
    packages = ["npubench", *_BUILD_PACKAGES, *(p for b in backends for p in b.packages)]
    return Plan(
        name=name,
        config=config,
        entries=list(entries.values()),
        machine=machine.describe(),
        versions={"python": platform.python_version()} | {p: devices.version(p) for p in packages},
    )


def _entries(
    workload: Expanded, scheme: str, listed: devices.Listed, how: Sampling
) -> Iterator[Entry]:
    device = listed.device
    builders = [devices.version(package) for package in _BUILD_PACKAGES]
    workload_key = store.fingerprint(_BUILD_PROTOCOL, workload.digest, builders)
    model_key = store.fingerprint(workload_key, scheme)
    environment = devices.environment(device.target.backend)
    check_key = store.fingerprint(_CHECK_PROTOCOL, model_key, device.target, environment)
    for mode in listed.modes:
        yield Entry(
            cell=Cell(workload=workload.spec, scheme=scheme, device=device, mode=mode),
            workload_key=workload_key,
            model_key=model_key,
            check_key=check_key,
            # With the device's name, so that two devices of the same settings are timed apart.
            timing_key=store.fingerprint(_TIMING_PROTOCOL, check_key, device.name, mode, how),
            refusal=workload.failure or listed.failure,
        )


def _folder_name(name: str) -> str:
    if name.lower() == store.STORE.name:
        raise InputError(f"'{name}' is the folder of the raw records. Choose another name.")
    if not re.fullmatch(r"\w([\w .,+=()@-]{0,58}[\w)])?", name):
        raise InputError(
            f"'{name}' can't name a folder. Use up to 60 letters, digits, spaces, '-' and '_'."
        )
    return name
