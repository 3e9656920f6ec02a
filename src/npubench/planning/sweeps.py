"""Check a study's sweeps, and give each its four axes: workloads, schemes, scenarios, devices."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from npubench.analysis.words import listing
from npubench.backends.catalog import BACKENDS
from npubench.config import limits, scenarios
from npubench.config.document import Document, Key
from npubench.config.schema import Config, Sweep, points
from npubench.errors import InputError, choose
from npubench.kinds import KINDS
from npubench.planning import sources
from npubench.planning.contents import Files
from npubench.planning.devices import Variant, by_name, variants
from npubench.planning.schemes import Named, known_schemes, schemes_of
from npubench.planning.user_function import file_names
from npubench.specs import Value, WorkloadSpec
from npubench.store.records import Failure


@dataclass(frozen=True)
class Expanded:
    spec: WorkloadSpec
    failure: Failure | None = None
    # Of the files of `spec.reference`.
    reference_digest: str = ""


@dataclass(eq=False)
class Axes:
    """A sweep, or a step of its ladder, and where the study file says it."""

    sweep: Sweep
    document: Document
    key: Key
    # Set for a ladder's step.
    label: str | None = None
    workloads: list[Expanded] = field(default_factory=list)
    schemes: list[Named] = field(default_factory=list)
    scenarios: list[str] = field(default_factory=list)
    devices: list[Variant] = field(default_factory=list)

    @property
    def cells_per_workload(self) -> int:
        return len(self.schemes) * len(self.scenarios) * sum(len(d.modes) for d in self.devices)

    def at(self, *key: str) -> AbstractContextManager[None]:
        return self.document.at(*self.key, *key)

    def refuse(self, messages: Mapping[str, str]) -> None:
        """Raise InputError if the sweep has one of these keys."""
        for key, message in messages.items():
            if getattr(self.sweep, key):
                raise self.document.error((*self.key, key), message)

    def files(self, key: str, *suffixes: str) -> tuple[Path, ...]:
        with self.at(key):
            return tuple(
                source.path
                for pattern in getattr(self.sweep, key) or ()
                for source in sources.find_files(pattern, self.document.file, suffixes)
            )

    def points(
        self, known: Collection[str], used: Collection[str], parse: Callable[[str, str], Value]
    ) -> Iterator[dict[str, Value]]:
        """Each combination of the `used` parameters' values. Any other must be `known`."""
        values = {}
        for given, texts in self.sweep.params.items():
            with self.at("params", given):
                if (name := choose("parameter", given, known)) in used:
                    values[name] = [parse(name, text) for text in texts]
        return points(values)


def expand_sweeps(config: Config, document: Document, files: Files) -> list[Axes]:
    """Raises InputError."""
    devices, schemes = by_name(config, document), known_schemes(config, document)
    sweeps = list(_unrolled(config, document))
    functions = file_names((axes.sweep for axes in sweeps), document.file)
    for axes in sweeps:
        sweep, keys = axes.sweep, [key for kind in KINDS for key in kind.sweep_keys]
        if sum(bool(getattr(sweep, key)) for key in keys) != 1:
            raise document.error(axes.key, f"give either {_either(keys)}.")
        axes.refuse(sweep.kind.refused_keys)
        with axes.at("schemes"):
            axes.schemes = schemes_of(sweep, schemes, document.file, functions)
        with axes.at("devices"):
            chosen = [devices[choose("device", name, devices)] for name in sweep.devices or devices]
        with axes.at("scenarios"):
            axes.scenarios = _scenarios(sweep)
        for entry, host in chosen:
            axes.devices += variants(entry, host, sweep, document, axes.key)
    # Before the sizes are multiplied out, and again once the files of each pattern are known.
    _limit_cells(sweeps, (math.prod(map(len, axes.sweep.params.values())) for axes in sweeps))
    tflite = any(BACKENDS[entry.backend].takes.tflite for entry, _ in devices.values())
    for kind in KINDS:
        if own := [axes for axes in sweeps if axes.sweep.kind is kind]:
            for axes, workload in kind.expand(own, files, functions, tflite):
                axes.workloads.append(workload)
    _limit_cells(sweeps, (len(axes.workloads) for axes in sweeps))
    for axes in sweeps:
        if axes.label and len(axes.workloads) * axes.cells_per_workload != 1:
            message = "a step must be one cell: one size, scheme, device, chip, mode and scenario."
            raise document.error(axes.key, message)
    return sweeps


def _unrolled(config: Config, document: Document) -> Iterator[Axes]:
    """Each step of a ladder becomes a sweep of its own, which keeps the earlier steps' changes."""
    for index, sweep in enumerate(config.sweeps):
        # The study's own switches hold for each sweep that may have them.
        for key in ("compile_only", "predict_only"):
            if getattr(config, key) and key not in sweep.kind.refused_keys:
                sweep = sweep.model_copy(update={key: True})
        if sweep.ladder is None:
            yield Axes(sweep, document, ("sweeps", index))
        for number, step in enumerate(sweep.ladder or ()):
            changes = {
                "params": sweep.params | {name: [value] for name, value in step.params.items()},
                "options": sweep.options | {name: [value] for name, value in step.options.items()},
                "schemes": [step.scheme] if step.scheme else sweep.schemes,
                "rewrites": [step.rewrites] if step.rewrites else sweep.rewrites,
                "modes": [step.mode] if step.mode else sweep.modes,
            }
            sweep = sweep.model_copy(update=changes)
            yield Axes(sweep, document, ("sweeps", index, "ladder", number), step.label)


def _scenarios(sweep: Sweep) -> list[str]:
    asked = list(map(scenarios.parse, sweep.scenarios or sweep.kind.default_scenarios))
    for scenario in asked:
        if scenario.kind not in sweep.kind.scenarios:
            other = next(kind for kind in KINDS if scenario.kind in kind.scenarios)
            raise InputError(
                f"the scenario {scenario.name} is for {other.noun}s, under "
                f"{_either(other.sweep_keys)}. A {sweep.kind.noun} can be timed in "
                f"{listing(sweep.kind.scenarios, 8)}."
            )
    return list(dict.fromkeys(scenario.name for scenario in asked))


def _either(keys: Iterable[str]) -> str:
    return " or ".join(f"`{key}`" for key in keys)


def _limit_cells(sweeps: Sequence[Axes], workloads: Iterable[int]) -> None:
    cells = sum(n * axes.cells_per_workload for n, axes in zip(workloads, sweeps, strict=True))
    with sweeps[0].document.at("sweeps"):
        limits.require(cells, limits.MOST_CELLS, "these make {} cells", "Split the study.")
