"""A study's cells, and the names of their records in the store."""

import functools
import hashlib
import itertools
import math
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npubench.analysis.ceilings import WORKLOADS as CEILING_WORKLOADS
from npubench.backends.catalog import BACKENDS
from npubench.config import limits, scenarios
from npubench.config.document import Document
from npubench.config.schema import Config, parse_config
from npubench.errors import choose
from npubench.hardware import machine
from npubench.models.schemes.catalog import SCHEMES
from npubench.paths import PACKAGE
from npubench.planning import ceilings, devices, environments, report_settings
from npubench.planning.imports import read_imports
from npubench.planning.ladder import Located, unrolled
from npubench.planning.sweeps import Expanded, expand_sweeps
from npubench.specs import HERE, Cell, Device, Metering, Sampling, WorkloadSpec
from npubench.store import migrations, store
from npubench.store.records import Failure
from npubench.store.results import Imported

# Raise one of these when a change to the code changes what that stage, or a later one, stores.
_BUILD_PROTOCOL, _CHECK_PROTOCOL, _TIMING_PROTOCOL = 1, 1, 2
_BUILD_PACKAGES = ("numpy", "onnx", "onnxruntime")
# A sweep's schemes, scenarios and devices.
_Axes = tuple[list[str], list[str], list[devices.Listed]]


@dataclass(frozen=True, kw_only=True)
class Entry:
    cell: Cell
    workload_digest: str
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
    # For each sweep, and each step of a ladder: its cells' positions, and the step's label.
    by_sweep: Sequence[Sequence[int]]
    step_labels: Sequence[str | None]
    imported: Sequence[Imported]
    baseline: Sequence[str]
    machine: Mapping[str, str | int]
    versions: Mapping[str, str | None]

    @property
    def folder(self) -> Path:
        return store.RESULTS / self.name

    @property
    def runnable(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.refusal is None]

    @property
    def finds_ceilings(self) -> bool:
        return any(entry.cell.workload.name in CEILING_WORKLOADS for entry in self.entries)

    def records(self, entry: Entry) -> list[Path]:
        """A cell's workload, model and check."""
        return [
            store.workload_record(entry.workload_key),
            store.model_record(entry.model_key),
            store.check_record(entry.check_key),
        ]

    def rounds(self, entry: Entry) -> list[Path]:
        count = self.config.timing.rounds if entry.cell.scenario else 0
        return [store.round_record(entry.timing_key, number + 1) for number in range(count)]

    def energy(self, entry: Entry) -> Path | None:
        how = metering(self.config)
        if how is None or entry.cell.scenario in (None, "cold"):
            return None
        return store.energy_record(store.fingerprint(entry.timing_key, how))

    def timings(self, entry: Entry) -> list[Path]:
        """All that the `time` rule stores of a cell."""
        return [*self.rounds(entry), *filter(None, [self.energy(entry)])]

    def settings(self) -> dict[str, Any]:
        """The configuration, less what says how to run it this once."""
        return self.config.model_dump(exclude={"retry_failed"}, exclude_none=True)

    @functools.cached_property
    def digest(self) -> str:
        """Changes with anything that the tables, figures or report could show."""
        code = hashlib.sha256()
        for path in sorted(
            p for p in PACKAGE.rglob("*") if p.suffix in (".py", ".j2", ".css", ".js")
        ):
            code.update(path.read_bytes())
        cells = [(e.cell.workload.name, e.timing_key, e.refusal) for e in self.entries]
        revisions = sorted({entry.cell.workload.revision or "" for entry in self.entries})
        # A study that finds ceilings changes them, and must not make itself stale by that.
        users = () if self.finds_ceilings else self.entries
        known = list(ceilings.stored(entry.cell for entry in users).values())
        shown = cells, revisions, self.imported, known, self.versions
        return store.fingerprint(self.settings(), *shown, code.hexdigest())


def sampling(config: Config) -> Sampling:
    return Sampling(**config.timing.model_dump(exclude={"rounds", "same_within_pct"}))


def metering(config: Config) -> Metering | None:
    return Metering(**config.energy.model_dump()) if config.energy else None


def make_plan(document: Document) -> Plan:
    """Raises InputError for any mistake in the study, before a device is touched."""
    config = parse_config(document)
    with document.at("name"):
        name = store.study_folder(
            config.name or (document.file.stem if document.file else "study")
        ).name
    named = devices.by_name(config, document)
    sweeps = list(unrolled(config.sweeps))
    axes = [_axes(one, named, document) for one in sweeps]
    # Before the sizes are multiplied out, and again once the files of each pattern are known.
    _limit_cells([math.prod(map(len, one.sweep.params.values())) for one in sweeps], axes, document)
    tflite = any(BACKENDS[placed.entry.backend].reads_tflite for placed in named.values())
    workloads = expand_sweeps(sweeps, document, tflite=tflite)
    _limit_cells(list(map(len, workloads)), axes, document)
    imported = list(read_imports(config.imported or (), document))
    with document.at("baseline"):
        baseline = _baseline(config.baseline, [d.device for _, _, listed in axes for d in listed])
    for one, group, own in zip(sweeps, workloads, axes, strict=True):
        if one.label and len(group) * _cells_of(own) != 1:
            message = "a step must be one cell: one size, scheme, device, chip, mode and scenario."
            raise document.error(one.key, message)

    given: list[WorkloadSpec | Imported] = [
        *(one.spec for group in workloads for one in group),
        *imported,
    ]
    report = report_settings.validate(
        config.report, (name for one in given for name in one.params), document
    )
    config = config.model_copy(update={"report": report})

    how = sampling(config)
    entries: list[Entry] = []
    positions: dict[tuple[str, str], int] = {}
    by_sweep: list[list[int]] = [[] for _ in sweeps]
    # The ladder's steps come last, so that a cell which a sweep also has goes by the sweep's name.
    for index in sorted(range(len(sweeps)), key=lambda index: sweeps[index].label is not None):
        schemes, ways, listed = axes[index]
        for parts in itertools.product(workloads[index], schemes, map(devices.probed, listed)):
            for entry in _entries(*parts, ways, how):
                identity = entry.cell.workload.name, entry.timing_key
                if identity not in positions:
                    positions[identity] = len(entries)
                    entries.append(entry)
                by_sweep[index].append(positions[identity])
    return Plan(
        name=name,
        config=config,
        entries=entries,
        by_sweep=by_sweep,
        step_labels=[one.label for one in sweeps],
        imported=imported,
        baseline=baseline,
        machine=machine.describe(),
        versions=_versions(entry.cell.device for entry in entries),
    )


def _cells_of(axes: _Axes) -> int:
    """For each of a sweep's workloads."""
    schemes, ways, listed = axes
    return len(schemes) * len(ways) * sum(len(device.modes) for device in listed)


def _limit_cells(workloads: Sequence[int], axes: Sequence[_Axes], document: Document) -> None:
    cells = sum(count * _cells_of(own) for count, own in zip(workloads, axes, strict=True))
    with document.at("sweeps"):
        limits.require(cells, limits.MOST_CELLS, "these make {} cells", "Split the study.")


def _axes(located: Located, named: Mapping[str, devices.Placed], document: Document) -> _Axes:
    sweep, key = located.sweep, located.key
    with document.at(*key, "schemes"):
        default = ["as_is" if sweep.model else "fp32"]
        schemes = [choose("scheme", scheme, SCHEMES) for scheme in sweep.schemes or default]
    with document.at(*key, "devices"):
        chosen = [named[choose("device", name, named)] for name in sweep.devices or named]
    with document.at(*key, "scenarios"):
        ways = [scenarios.parse(way).name for way in sweep.scenarios or [scenarios.BACK_TO_BACK]]
    listed = [one for entry in chosen for one in devices.variants(entry, sweep, document, key)]
    return schemes, list(dict.fromkeys(ways)), listed


def _versions(used: Iterable[Device]) -> dict[str, str | None]:
    """Those of a device with its own Python go by its name."""
    versions: dict[str, str | None] = {"python": platform.python_version()}
    versions |= {name: machine.version(name) for name in ("npubench", *_BUILD_PACKAGES)}
    for family, host, backend in dict.fromkeys((d.family, d.host, d.target.backend) for d in used):
        site, prefix = environments.site(host, backend), "" if host == HERE else f"{family}: "
        found = {"python": site.python or None, **site.packages.get(backend, {})}
        versions |= {prefix + name: version for name, version in found.items()}
    return versions


def _baseline(name: str | None, used: Sequence[Device]) -> list[str]:
    """A device of that name, or else all the combinations of that entry's settings."""
    if name is None:
        family = next((d for d in used if d.target.backend == "cpu"), used[0]).family
    else:
        names = dict.fromkeys(word for device in used for word in (device.name, device.family))
        family = choose("device", name, names)
        if any(device.name == family for device in used):
            return [family]
    return list(dict.fromkeys(device.name for device in used if device.family == family))


def _entries(
    workload: Expanded, scheme: str, listed: devices.Listed, ways: Sequence[str], how: Sampling
) -> Iterator[Entry]:
    builders = [machine.version(package) for package in _BUILD_PACKAGES]
    workload_key = store.fingerprint(_BUILD_PROTOCOL, workload.digest, builders)
    model_key = store.fingerprint(workload_key, scheme)
    environment = environments.environment(listed.device.host, listed.device.target.backend)
    timed: Sequence[str | None] = ways if listed.device.target.silicon else [None]
    for mode, way in itertools.product(listed.modes, timed):
        device = devices.in_mode(listed.device, mode)
        check_key = store.fingerprint(_CHECK_PROTOCOL, model_key, device.target, environment)
        cell = Cell(workload=workload.spec, scheme=scheme, device=device, mode=mode, scenario=way)
        # With the device's name, so that two devices of the same settings are timed apart.
        timing_key = store.fingerprint(_TIMING_PROTOCOL, check_key, device.name, mode, way, how)
        yield Entry(
            cell=cell,
            workload_digest=workload.digest,
            workload_key=workload_key,
            model_key=model_key,
            check_key=check_key,
            timing_key=migrations.stored_timing_key(cell, check_key, how) or timing_key,
            refusal=workload.failure or listed.failure,
        )
