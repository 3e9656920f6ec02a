"""Records gathered for the analysis, and results from elsewhere. None of these is stored."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from npubench.grouping import grouped
from npubench.specs import Cell, Gate, Sampling, Value
from npubench.store.labels import Labels
from npubench.store.records import (
    Advice,
    Ceiling,
    Check,
    Energy,
    Evidence,
    Machine,
    Model,
    OperatorCost,
    PredictorInputs,
    Round,
    Workload,
)


@dataclass(frozen=True)
class TokenRate:
    """A language model's prefill or decode of so many tokens, after `depth` others."""

    phase: str
    tokens: int
    depth: int
    tokens_per_s: float


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What another tool's file, or a publication, says. None where it doesn't say."""

    format: str
    name: str = ""
    evidence: Evidence = "imported"
    runs: int | None = None
    threads: int | None = None
    latency_ms: float | None = None
    # The part of it in which the accelerator was busy.
    accelerator_ms: float | None = None
    estimate_ms: float | None = None
    estimate_for: str | None = None
    accelerator: str | None = None
    # The unit that ran it, which may be the CPU, from a file that lists no operators.
    device: str = ""
    device_is_unsure: bool = False
    # None too where the accelerator runs compiled partitions, whose operators are not counted.
    device_ops: int | None = None
    cpu_ops: int | None = None
    # Some operators ran on the CPU, and the file doesn't give their share.
    partly_on_cpu: bool = False
    # Whole sentences: why operators are not on the accelerator, and what to do about it.
    fallback_cause: str = ""
    fallback_cure: str = ""
    partitions: int | None = None
    macs: int | None = None
    # Of the cycles, those in which the accelerator waits for memory.
    waiting_share: float | None = None
    operators: tuple[OperatorCost, ...] = ()
    # Of the time, what belongs to operators that the file doesn't list.
    unlisted_share: float = 0.0
    # For each kind of unit in the accelerator, the share of the run in which it was busy.
    unit_use: Mapping[str, float] = field(default_factory=dict)
    # What one run reads from, writes to and holds in each memory, as in `dram_read`.
    memory_bytes: Mapping[str, int] = field(default_factory=dict)
    # For a language model, with the hardware as the file names it.
    rates: tuple[TokenRate, ...] = ()
    first_token_ms: float | None = None
    parameters: int | None = None
    weights_bytes: int | None = None
    processor: str = ""
    # A file's several models, graphs or delegates.
    parts: tuple["Reading", ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Imported:
    """A row of the summary that this study did not run."""

    workload: str
    params: Mapping[str, Value]
    device: str
    scheme: str | None
    source: str
    mae: float | None
    reading: Reading
    chip: str | None = None
    # The study's own words on the time.
    likely_cause: str = ""
    how_to_check: str = ""

    @property
    def label(self) -> str:
        return " ".join([self.workload, *(f"{k}={v}" for k, v in self.params.items())])


@dataclass(frozen=True, kw_only=True)
class Result:
    """A cell with all that is stored about it."""

    cell: Cell
    workload: Workload
    model: Model
    check: Check
    rounds: tuple[Round, ...] = ()
    energy: Energy | None = None
    advice: Advice | None = None
    # What the study that timed it asked of a round. Merged studies may differ in this.
    sampling: Sampling = field(default_factory=Sampling)

    @property
    def samples_compared(self) -> int:
        """How many test samples had their answers compared with the reference."""
        return (self.check.samples or self.workload.samples) if self.check.accuracy else 0

    @property
    def machines(self) -> list[Machine]:
        """Those that timed it, or else the one that checked it."""
        records = self.rounds or [self.check]
        return list(dict.fromkeys(record.machine for record in records if record.machine))


@dataclass(frozen=True, kw_only=True)
class Study:
    """All that the tables, figures and report are made from."""

    name: str
    config: Mapping[str, Any]
    machine: Mapping[str, str | int]
    versions: Mapping[str, str | None]
    results: Sequence[Result]
    # By the device's name and the mode.
    ceilings: Mapping[tuple[str, str | None], Ceiling] = field(default_factory=dict)
    # Each step's label, and the position of its result.
    ladder: Sequence[tuple[str, int]] = ()
    # The positions of the results that only the ladder asked for.
    ladder_only: frozenset[int] = frozenset()
    # For a search, the positions of those two results.
    start_and_winner: tuple[int, int] | None = None
    imported: Sequence[Imported] = ()
    # The names of the devices that the others are compared with.
    baseline: Sequence[str] = ()
    # What makes the study again, if that is not `npubench run`.
    command: str = ""

    @functools.cached_property
    def gate(self) -> Gate:
        asked = self.config["accuracy"]
        return Gate(**{name: asked[name] for name in vars(Gate()) if name in asked})

    @property
    def is_search(self) -> bool:
        return bool(self.config["kind"] == "search")

    @property
    def same_within_pct(self) -> float:
        return float(self.config["timing"]["same_within_pct"])

    @functools.cached_property
    def labels(self) -> Labels:
        return Labels(result.cell for result in self.results)

    def other_schemes(self, result: Result) -> list[Result]:
        """The same workload on the same device, in every other scheme."""
        alike = self._by_workload_and_device[self._workload_and_device(result)]
        return [other for other in alike if other.cell.scheme != result.cell.scheme]

    def other_set_ups(self, result: Result) -> list[Result]:
        """The same workload on the same device and called alike, in other schemes or rewrites."""
        alike = self._by_set_up[_without_set_up(result)]
        return [other for other in alike if other.cell != result.cell]

    @functools.cached_property
    def _by_set_up(self) -> dict[object, list[Result]]:
        return {_without_set_up(own[0]): own for own in grouped(self.results, _without_set_up)}

    def basis_elsewhere(self, result: Result) -> PredictorInputs | None:
        """From any device that compiled the same model with the same options and releases."""
        return self._bases.get(self._compile(result))

    def _compile(self, result: Result) -> str:
        device = result.cell.device
        options = device.target.without(device.traits.loading_options).options
        model = self.labels.model(result.cell)
        return repr((model, device.target.backend, sorted(options.items()), device.versions))

    @functools.cached_property
    def _bases(self) -> dict[str, PredictorInputs]:
        bases = ((result, result.check.basis) for result in self.results)
        return {
            self._compile(result): basis
            for result, basis in bases
            if basis and basis.ms and not basis.left_to_cpu
        }

    def _workload_and_device(self, result: Result) -> tuple[str, str]:
        return self.labels.workload(result.cell), result.cell.device.name

    @functools.cached_property
    def _by_workload_and_device(self) -> dict[tuple[str, str], list[Result]]:
        groups = grouped(self.results, self._workload_and_device)
        return {self._workload_and_device(group[0]): group for group in groups}

    @functools.cached_property
    def machines(self) -> dict[str, Machine]:
        return {machine.name: machine for r in self.results for machine in r.machines}


def _without_set_up(result: Result) -> object:
    cell, spec = result.cell, result.cell.workload
    return spec.name, spec.digest, spec.reference, cell.device.name, cell.mode, cell.scenario
