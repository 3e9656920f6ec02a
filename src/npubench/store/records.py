"""What the store keeps. Every table and figure is a pure function of these records.

A field may be added if it has a default. Renaming or removing one raises FORMAT_VERSION and
needs a migration, because stored results must open in every later release.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from npubench.errors import FailedStatus
from npubench.specs import Gate, Target

FORMAT_VERSION = 1

Evidence = Literal["measured", "emulated", "compiled", "imported"]
WorkKind = Literal["compute", "conversion", "io"]
CauseKind = Literal[
    "fp16_overflow",
    "fp16_underflow",
    "fp16_cancellation",
    "mask_constant",
    "unlike_ranges",
    "outlier_channel",
    "outlier_weights",
    "clipping",
    "wide_range",
    "weights",
    "other_model",
    "near_ties",
    "large_whole_numbers",
]


@dataclass(frozen=True)
class Failure:
    status: FailedStatus
    reason: str
    # The time limit that was reached. A study with a higher one tries again.
    timed_out_s: float | None = None
    # Transient: its cause lay outside the cell, as a lost link's does. The next run tries again.
    passing: bool = False


@dataclass(frozen=True, kw_only=True)
class Machine:
    # Tells machines apart without naming them.
    tag: str
    host: str
    processor: str
    cores: int
    memory_gib: int
    system: str

    @property
    def name(self) -> str:
        return f"{self.processor} #{self.tag}"

    def facts(self, *, with_host: bool) -> dict[str, str | int]:
        hidden = ("tag",) if with_host else ("tag", "host")
        return {key: value for key, value in vars(self).items() if key not in hidden}


@dataclass(frozen=True, kw_only=True)
class Record:
    format_version: int = FORMAT_VERSION
    failure: Failure | None = None
    # The machine that the worker really ran on.
    machine: Machine | None = None
    # When its worker was given the job, had finished its imports, and wrote this record.
    span_unix_s: tuple[float, float, float] | None = None

    @property
    def is_whole(self) -> bool:
        """Whether it holds what its kind must, given that it is no failure."""
        return True


@dataclass(frozen=True, kw_only=True)
class Site(Record):
    """A host as its workers see it."""

    described: dict[str, str | int] = field(default_factory=dict)
    node: str = ""
    python: str = ""
    # For each backend, the version of each of its packages.
    packages: dict[str, dict[str, str | None]] = field(default_factory=dict)
    # Likewise of the system's drivers for its hardware.
    drivers: dict[str, dict[str, str]] = field(default_factory=dict)

    def versions(self, backend: str) -> dict[str, str | None]:
        """All that can change the backend's results."""
        return {**self.packages.get(backend, {}), **self.drivers.get(backend, {})}


@dataclass(frozen=True, kw_only=True)
class Probe(Record):
    """What a backend found on this machine."""

    silicon: bool = False
    chip: str | None = None
    # The devices and drivers that it saw, in words that are safe to publish.
    seen: tuple[str, ...] = ()

    def applied_to(self, target: Target) -> Target:
        """Real hardware is never called what the study asked for, but only what was found."""
        chip = self.chip if self.silicon else self.chip or target.chip
        return replace(target, silicon=self.silicon, chip=chip)


@dataclass(frozen=True, kw_only=True)
class Crop:
    """Stacked and reshaped to `whole`, a model's outputs hold the answer in their first corner."""

    whole: tuple[int, ...]
    useful: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Port:
    """A model's input or output. With a scale, its integers stand for the workload's floats."""

    name: str
    dtype: str
    scale: float | None = None
    zero_point: int = 0
    # The workload has this tensor's last axis in second place.
    channels_last: bool = False
    # In the workload, this output and the one before it are one tensor, joined along this axis.
    continues: int | None = None


@dataclass(frozen=True, kw_only=True)
class Output:
    """How one of a workload's outputs is judged."""

    name: str
    discrete: bool = False
    # Where only some slices hold whole numbers: their axis, and their indices along it.
    whole_axis: int = 0
    whole_indices: tuple[int, ...] = ()
    # For the best of some scores: the standard deviation of all. It is the least signal, since
    # choosing the best narrows their spread and not their error.
    spread: float = 0.0
    # Its shape before the graph's last reshapes, which may have merged its channels.
    layout: tuple[int, ...] = ()
    # The lengths of the tensors that a Concat joined into it, along that Concat's axis.
    joined: tuple[int, ...] = ()
    # False where the graph shows that its values are no probabilities, even if within 0 to 1.
    squashed: bool = True
    # False where the reference is random, or holds nothing to compare with.
    compared: bool = True


@dataclass(frozen=True, kw_only=True)
class Workload(Record):
    # Useful ones only: never those spent on padding.
    macs: int | None = None
    crop: Crop | None = None
    # What this form of the workload asks of its caller.
    demands: tuple[str, ...] = ()
    # The held-out samples are stored after the others.
    samples: int = 0
    held_out: int = 0
    # Where the test inputs, the calibration inputs and the right answers came from, in words.
    inputs_from: str = ""
    calibration_from: str = ""
    reference_from: str = ""
    outputs: tuple[Output, ...] = ()
    # Set where another model is the reference: how the model's inputs and outputs stand for its.
    ports: tuple[Port, ...] = ()
    # Whether two runs on one input may give outputs of different shapes.
    varies: bool = False
    # Why no answer can be compared, and what to do. Empty if one can.
    uncompared: str = ""
    # Whether the model is quantized already.
    quantized: bool = False
    # Whole sentences that a reader of its rows must know.
    remarks: tuple[str, ...] = ()
    # The user's files. A failure's reason may name them, though the record's key doesn't.
    file_names: tuple[str, ...] = ()
    # The size of each file beside the record, to tell when one is lost or cut short.
    file_bytes: dict[str, int] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return self.samples > 0 or bool(self.reference_from)

    @property
    def quantized_reference(self) -> bool:
        """Whether it is quantized and is its own reference, so that its own error is unknown."""
        return self.quantized and not self.ports

    def tested(self, held_out: bool = False) -> range:
        """The numbers of the held-out samples, or of the others."""
        return (
            range(self.samples, self.samples + self.held_out) if held_out else range(self.samples)
        )


@dataclass(frozen=True, kw_only=True)
class Part:
    """The values of an output that are the most wrong on their own scale."""

    # Which they are, as in `indices 4 to 23 of axis 1`.
    where: str
    snr_db: float
    # The largest magnitude in the reference: in this part, and in the whole output.
    peak: float
    output_peak: float


@dataclass(frozen=True, kw_only=True)
class OutputError:
    """How wrong one output is, without its padded positions. None where a measure doesn't apply."""

    name: str
    snr_db: float
    # Whether its values are indices or truth values, which are either right or wrong.
    discrete: bool = False
    cosine: float | None = None
    least_cosine: float | None = None
    top1_agreement: float | None = None
    top5_agreement: float | None = None
    exact_agreement: float | None = None
    part: Part | None = None
    # The output's shape and the reference's, if they differ.
    shapes: tuple[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    mae: float | None
    max_error: float | None
    snr_db: float
    # Empty in older records.
    outputs: tuple[OutputError, ...] = ()
    # The mean of the user's function: for the device's answers, and for the reference's own.
    score: float | None = None
    reference_score: float | None = None
    # For a language model: the mean divergence from the float model in nats, over so many tokens.
    kl_divergence: float | None = None
    tokens: int | None = None

    @property
    def least_snr_db(self) -> float:
        """Of any output, or any part of one."""
        return min([self.snr_db, *(one.part.snr_db for one in self.outputs if one.part)])

    def worst(self, measure: str) -> OutputError | None:
        measured = (one for one in self.outputs if getattr(one, measure) is not None)
        return min(measured, key=lambda one: getattr(one, measure), default=None)

    def value(self, measure: str) -> float | None:
        """For the worst output that has the measure."""
        return self.score if measure == "score" else getattr(self.worst(measure), measure, None)

    def gated_by_snr(self, gate: Gate) -> list[OutputError]:
        # Older records have only the worst output's SNR.
        outputs = self.outputs or (OutputError(name="", snr_db=self.snr_db),)
        exact = gate.min_exact_agreement is not None
        return [one for one in outputs if not (exact and one.discrete) or one.shapes]

    def meets(self, gate: Gate) -> bool:
        """In each measure that it has."""
        parts = (one.part for one in self.outputs if one.part)
        snrs_db = [one.snr_db for one in self.gated_by_snr(gate)] + [part.snr_db for part in parts]
        return all(snr_db >= gate.min_snr_db for snr_db in snrs_db) and not any(
            (reached := self.value(measure)) is not None and reached < least
            for measure, least in gate.limits().items()
        )

    @property
    def worst_part(self) -> tuple[str, Part] | None:
        """With its output's name."""
        parts = ((one.name, one.part) for one in self.outputs if one.part)
        return min(parts, key=lambda pair: pair[1].snr_db, default=None)


@dataclass(frozen=True, kw_only=True)
class Cause:
    """What spoils an answer, as a worker found it in the model. analysis/causes.py words it."""

    kind: CauseKind
    # The operator that writes the tensor. Empty for an input or a weight.
    name: str = ""
    op_type: str = ""
    tensor: str = ""
    # Its extreme value, which is None if infinite, and the size of most of its values.
    value: float | None = None
    typical: float | None = None
    # The distance between two of its quantized values, and the furthest that they reach.
    step: float | None = None
    limit: float | None = None
    # The channels that hold the extreme values, or what of the operator does if not its output.
    where: str = ""
    # The tensors that are joined in it.
    joined: tuple[str, ...] = ()
    # How many tensors are like it, and the SNR with only those rounded.
    count: int = 1
    alone_snr_db: float | None = None


@dataclass(frozen=True, kw_only=True)
class ErrorStep:
    """How wrong the tensor is that one operator produces."""

    name: str
    op_type: str
    snr_db: float


def first_grown(steps: Iterable[ErrorStep], final_snr_db: float) -> ErrorStep | None:
    """The first operator whose output has half of the final error (6 dB), or is all error."""
    return next((step for step in steps if step.snr_db <= max(final_snr_db, 0) + 6), None)


@dataclass(frozen=True, kw_only=True)
class Model(Record):
    # False where no rewrite or scheme changes it, and the workload's own file is run.
    converted: bool = False
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    # Inputs, outputs and constants: what any device must move at least once.
    least_bytes: int | None = None
    # The error of the scheme alone, with exact arithmetic and no device.
    scheme_snr_db: float | None = None
    # The same for its worst output or part of one, and what causes it if that is low.
    least_snr_db: float | None = None
    # By every measure but the study's own function. None in older records.
    accuracy: Accuracy | None = None
    cause: Cause | None = None
    error_steps: tuple[ErrorStep, ...] = ()
    # The operators that `wider: auto` chose, the most harmful first.
    widened: tuple[str, ...] = ()
    # For a language model: one graph with ONNX Runtime's own attention, and not two static ones.
    fused: bool = False
    file_bytes: dict[str, int] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return bool(self.outputs)


@dataclass(frozen=True, kw_only=True)
class Operator:
    name: str
    op_type: str
    on_cpu: bool
    shapes: str = ""
    # Why it fell back, and what to do about that.
    reason: str = ""
    cure: str = ""
    # The operator that made its shapes unknown, if that is why.
    root: str = ""
    # None if unknown. Most backends count them only in a model that falls back.
    macs: int | None = None
    # An operand's type in the model, and the narrower one that the device computes with.
    narrowed: tuple[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class OperatorCost:
    name: str
    op_type: str
    kind: WorkKind
    cost: float
    shapes: str = ""
    on_cpu: bool = False
    # Where a compiler gives them.
    macs: int | None = None
    estimate_ms: float | None = None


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
    cycles: int | None = None
    # As the compiler counts them, which may take in pooling and transposes.
    macs: int | None = None


@dataclass(frozen=True, kw_only=True)
class Basis(Estimate):
    """An estimate, even an incomplete one, with all that tells whether it can predict a time."""

    compiler: str = ""
    # The compiler splits an operator into many kernels, and counts those with no cost as free.
    uncosted_kernels: int = 0
    # The operators that those belong to, in words, and how many of them are products.
    uncosted_in: str = ""
    uncosted_products: int = 0
    io_bytes: int | None = None
    # See models/graph/architecture.py.
    depth: int = 0
    batch: int = 1
    attention: bool = False

    @property
    def uncosted(self) -> str:
        where = self.uncosted_in and f", in {self.uncosted_in}"
        return f"the compiler has no cost for {self.uncosted_kernels:,} of its kernels{where}"


@dataclass(frozen=True, kw_only=True)
class Segment:
    """A run of consecutive operators, compiled as a model of its own."""

    first: str
    last: str
    # How many operators it has of each type, the products first.
    op_types: dict[str, int]
    macs: int | None
    estimate_ms: float
    has_1d_convolution: bool = False


@dataclass(frozen=True, kw_only=True)
class MemoryArea:
    """What the compiler plans for one of the system's memories."""

    name: str
    used_bytes: int
    # None where the system doesn't limit it.
    capacity_bytes: int | None = None
    # In one run.
    read_bytes: int | None = None
    write_bytes: int | None = None
    gb_per_s: float | None = None

    @property
    def fits(self) -> bool:
        return self.capacity_bytes is None or self.used_bytes <= self.capacity_bytes


@dataclass(frozen=True, kw_only=True)
class Check(Record):
    evidence: Evidence | None = None
    operators: tuple[Operator, ...] = ()
    # Nodes that the runtime gave to the accelerator. Every round must find the same number.
    device_nodes: int = 0
    # The size of the vendor's library, where an emulator goes by the same name. Likewise.
    library_bytes: int = 0
    # The target's options that could not be had, each with any remark. Rounds go without them.
    dropped_options: dict[str, str] = field(default_factory=dict)
    partitions: int | None = None
    precision: str | None = None
    accuracy: Accuracy | None = None
    # The device's outputs against the scheme's exact ones.
    device_snr_db: float | None = None
    cause: Cause | None = None
    # Why no answer was compared although the study asked for that, and what to do.
    uncompared: str = ""
    error_steps: tuple[ErrorStep, ...] = ()
    profile: Profile | None = None
    # The vendor's own profile, as text.
    vendor_profile: str | None = None
    traffic: Traffic | None = None
    estimate: Estimate | None = None
    # What the predictions rest on. None for other vendors, and in older records.
    basis: Basis | None = None
    # The estimate by part of the graph, if the study asked for it, and why it is not finer.
    segments: tuple[Segment, ...] = ()
    segments_note: str = ""
    memory: tuple[MemoryArea, ...] = ()
    # As the device stores them.
    weights_bytes: int | None = None
    # Whole sentences that a reader of the row must know, for its `reason`.
    remarks: tuple[str, ...] = ()
    # The study asked for no run, or not even for a compile.
    compile_only: bool = False
    predict_only: bool = False
    # How many test samples it was to compare. None in older records, which took all.
    samples: int | None = None
    # How many more there was no time to run, and whether they all are held-out samples.
    samples_left: int = 0
    held_out: bool = False
    # What ended it early, if that cost only an extra, such as the estimate.
    cut_short: Failure | None = None

    @property
    def is_whole(self) -> bool:
        return self.evidence is not None

    @property
    def is_finished(self) -> bool:
        """Whether all that was left to do were extras, such as tracing the error."""
        return self.accuracy is not None or bool(self.uncompared)

    @property
    def can_be_timed(self) -> bool:
        """Whether it proved that real hardware ran the model."""
        return not self.failure and self.evidence == "measured"

    @property
    def cpu_ops(self) -> int:
        return sum(operator.on_cpu for operator in self.operators)

    @property
    def device_ops(self) -> int:
        return len(self.operators) - self.cpu_ops

    def placement(self, accelerator: str) -> str:
        return placement_line(accelerator, self.device_ops, self.cpu_ops)


def placement_line(accelerator: str, device_ops: int, cpu_ops: int) -> str:
    sides, total = (("CPU", cpu_ops), (accelerator, device_ops)), cpu_ops + device_ops or 1
    return ", ".join(f"{side} operators = {n} ({100 * n / total:.1f}%)" for side, n in sides)


@dataclass(frozen=True, kw_only=True)
class Round(Record):
    started_unix_s: float | None = None
    threads: int | None = None
    load_ns: int | None = None
    warmup_ns: tuple[int, ...] = ()
    # Whether the warm-up's times stopped falling. None if that was not looked at.
    settled: bool | None = None
    # If runs are very short, an evenly spaced part of those that were timed.
    samples_ns: tuple[int, ...] = ()
    # How many of the samples each time slice has, and the seconds of sampling at its end.
    turn_sizes: tuple[int, ...] = ()
    turn_ends_s: tuple[float, ...] = ()
    runs: int | None = None
    # Of all runs, kept or not.
    extremes_ns: tuple[int, ...] = ()
    elapsed_s: float | None = None
    # Rounds of one batch were timed one after another. Those of one heat were interleaved.
    batch: str = ""
    heat: str = ""
    # The time of a fixed piece of arithmetic between the time slices.
    yardstick_ns: int | None = None
    # What other processes used meanwhile.
    busy_cores: float | None = None
    peak_memory_bytes: int | None = None
    on_battery: bool = False
    saving_plan: str = ""
    emulated_python: bool = False
    # How often it was timed again because the machine had been busy or saving energy.
    retries: int = 0

    @property
    def is_whole(self) -> bool:
        turns = self.turn_sizes or [len(self.samples_ns)]
        divided = min(turns) > 0 and sum(turns) == len(self.samples_ns)
        return (
            divided and min(self.samples_ns) > 0 and len(self.turn_sizes) == len(self.turn_ends_s)
        )


@dataclass(frozen=True, kw_only=True)
class Energy(Record):
    rail: str = ""
    whole_system: bool = False
    joules: float = 0.0
    seconds: float = 0.0
    runs: int = 0
    # Before the runs, and after them.
    idle_watts: tuple[float, ...] = ()

    @property
    def is_whole(self) -> bool:
        return self.runs > 0 and self.seconds > 0 and len(self.idle_watts) == 2


@dataclass(frozen=True, kw_only=True)
class Ceiling(Record):
    """The most seen from a device in one mode: measured on hardware, or else estimated."""

    gops: dict[str, float] = field(default_factory=dict)
    gb_per_s: float | None = None
    # The size of the largest stream that was tried.
    stream_bytes: int = 0
    floor_ms: float | None = None
