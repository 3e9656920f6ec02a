"""What the store keeps. Every table and figure is a pure function of these records.

A field may be added if it has a default. Renaming or removing one raises FORMAT_VERSION and
needs a migration, because stored results must open in every later release.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from npubench.errors import FailedStatus
from npubench.specs import Cell

FORMAT_VERSION = 1

Evidence = Literal["measured", "emulated", "compiled", "imported"]
WorkKind = Literal["compute", "conversion", "io"]


@dataclass(frozen=True)
class Failure:
    status: FailedStatus
    reason: str
    # The time limit that was reached. A study with a higher one tries again.
    timed_out_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class Record:
    format_version: int = FORMAT_VERSION
    failure: Failure | None = None


@dataclass(frozen=True, kw_only=True)
class Probe(Record):
    """What a backend found on this machine."""

    silicon: bool = False
    chip: str | None = None


@dataclass(frozen=True, kw_only=True)
class Workload(Record):
    macs: int | None = None
    samples: int = 0
    # Where the test inputs, the calibration inputs and the right answers came from, in words.
    inputs_from: str = ""
    calibration_from: str = ""
    reference_from: str = ""


@dataclass(frozen=True, kw_only=True)
class Port:
    """A model's input or output. With a scale, its integers stand for the workload's floats."""

    name: str
    dtype: str
    scale: float | None = None
    zero_point: int = 0


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    mae: float | None
    max_error: float | None
    snr_db: float


@dataclass(frozen=True, kw_only=True)
class ErrorStep:
    """How wrong the tensor is that one operator produces."""

    name: str
    op_type: str
    snr_db: float


@dataclass(frozen=True, kw_only=True)
class Model(Record):
    # False where the scheme changes nothing, and the workload's own file is run.
    converted: bool = False
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    # Inputs, outputs and constants: what any device must move at least once.
    least_bytes: int | None = None
    # The error of the scheme alone, with exact arithmetic and no device.
    scheme_snr_db: float | None = None
    error_steps: tuple[ErrorStep, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Operator:
    name: str
    op_type: str
    on_cpu: bool
    shapes: str = ""
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class OperatorCost:
    name: str
    op_type: str
    kind: WorkKind
    cost: float
    shapes: str = ""


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The cost of each operator in one run."""

    evidence: Evidence
    unit: Literal["us", "cycles"]
    operators: tuple[OperatorCost, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """Bytes that the compiler plans to move between main and on-chip memory in one run."""

    read_bytes: int
    write_bytes: int
    spill_bytes: int
    fill_bytes: int


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A vendor compiler's estimate, or the reason why there is none."""

    chip: str | None = None
    ms: float | None = None
    lo_ms: float | None = None
    hi_ms: float | None = None
    withheld: str = ""


@dataclass(frozen=True, kw_only=True)
class Check(Record):
    evidence: Evidence | None = None
    operators: tuple[Operator, ...] = ()
    # Nodes that the runtime gave to the accelerator. Every round must find the same number.
    device_nodes: int = 0
    partitions: int | None = None
    precision: str | None = None
    accuracy: Accuracy | None = None
    # The device's outputs against the scheme's exact ones.
    device_snr_db: float | None = None
    error_steps: tuple[ErrorStep, ...] = ()
    profile: Profile | None = None
    # The vendor's own profile, as text.
    vendor_profile: str | None = None
    traffic: Traffic | None = None
    estimate: Estimate | None = None

    @property
    def cpu_ops(self) -> int:
        return sum(operator.on_cpu for operator in self.operators)

    @property
    def device_ops(self) -> int:
        return len(self.operators) - self.cpu_ops

    def placement(self, accelerator: str) -> str:
        sides = (("CPU", self.cpu_ops), (accelerator, self.device_ops))
        total = len(self.operators) or 1
        return ", ".join(f"{side} operators = {n} ({100 * n / total:.1f}%)" for side, n in sides)


@dataclass(frozen=True, kw_only=True)
class Round(Record):
    started_unix_s: float | None = None
    threads: int | None = None
    warmup_ns: tuple[int, ...] = ()
    samples_ns: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Result:
    """A cell with all that is stored about it."""

    cell: Cell
    workload: Workload
    model: Model
    check: Check
    rounds: tuple[Round, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Study:
    """All that the tables, figures and report are made from."""

    name: str
    config: Mapping[str, Any]
    machine: Mapping[str, str | int]
    versions: Mapping[str, str | None]
    results: Sequence[Result]

    @property
    def min_snr_db(self) -> float:
        return float(self.config["accuracy"]["min_snr_db"])
