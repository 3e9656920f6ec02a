"""What a worker is told to do."""

from dataclasses import dataclass, field
from pathlib import Path

from npubench.config import scenarios
from npubench.specs import (
    ALL_SAMPLES,
    Gate,
    Metering,
    Rules,
    Sampling,
    Scheme,
    Target,
    UserFunction,
    WorkloadSpec,
)
from npubench.store.records import Model, Record, Workload

MODEL_FILE = "model.onnx"
# Beside it, where another model gives the right answers.
REFERENCE_FILE = "reference.onnx"
# The workers' functions, by name, so that starting one doesn't import it here.
CHECK = "npubench.worker.check:check_model"
ROUND = "npubench.worker.timing:time_round"
ENERGY = "npubench.worker.energy:measure_energy"
DESCRIBE = "npubench.worker.describe:describe_site"
PROBE = "npubench.worker.probe:probe_device"
SELF_TEST = "npubench.worker.probe:self_test"
METER = "npubench.worker.energy:try_meter"
DRAFT = "npubench.report.drafts:write_draft"
PLACE = "npubench.worker.place:place_workload"
SCORE = "npubench.worker.single_run:score_model"
SIZES = "npubench.worker.raw.sizes:find_sizes"
EXPORT = "npubench.worker.raw.export:export_model"
SHIP = "npubench.worker.decoder.ship:ship_model"
_UNNAMED = WorkloadSpec(name="")


def float_model(workload_folder: Path) -> Path:
    """The model that gave a workload's right answers."""
    reference = workload_folder / REFERENCE_FILE
    return reference if reference.exists() else workload_folder / MODEL_FILE


@dataclass(frozen=True, kw_only=True)
class ExportJob:
    # The repository's folder, and the class of transformers that loads it.
    source: Path
    architecture: str
    medium: str
    task: str | None
    shapes: dict[str, tuple[int, ...]]
    folder: Path


@dataclass(frozen=True, kw_only=True)
class PrepareJob:
    spec: WorkloadSpec
    folder: Path
    max_samples: int = ALL_SAMPLES


@dataclass(frozen=True, kw_only=True)
class BuildJob:
    scheme: str
    # Only for a scheme that the study itself defines.
    definition: Scheme | None = None
    rewrites: tuple[str, ...] = ()
    own_rewrites: tuple[UserFunction, ...] = ()
    workload: Workload
    workload_folder: Path
    folder: Path
    # What `wider: auto` must meet, and on how many samples.
    gate: Gate = field(default_factory=Gate)
    function: UserFunction | None = None
    max_samples: int = ALL_SAMPLES
    # Whether its error is that on the workload's held-out samples.
    held_out: bool = False
    spec: WorkloadSpec = _UNNAMED
    # As `Entry.fused`.
    fused: bool = False
    rules: Rules = field(default_factory=Rules)
    # Where the builds of this workload and these rewrites keep what they have in common.
    shared: Path | None = None
    # The folder and the record of this very model, where it was built for other samples.
    same_model: tuple[Path, Model] | None = None


@dataclass(frozen=True, kw_only=True)
class CheckJob:
    target: Target
    workload: Workload
    workload_folder: Path
    model: Model
    model_folder: Path
    # With 0, the model is compiled and not run.
    max_samples: int = ALL_SAMPLES
    held_out: bool = False
    # For a task: how many of the samples an emulator runs. None leaves that to the model's size.
    device_samples: int | None = None
    # With its time limit, it leaves out the samples that there is no time for.
    limit_s: float | None = None
    function: UserFunction | None = None
    # The time for estimating parts of the graph. With 0 there are none.
    parts_s: float = 0
    # Only its outline, since the job may go to another machine.
    spec: WorkloadSpec = _UNNAMED

    @property
    def samples(self) -> range:
        tested = self.workload.tested(self.held_out, calibrated=self.model.calibrated)
        return tested[: self.max_samples]

    @property
    def model_file(self) -> Path:
        return (self.model_folder if self.model.converted else self.workload_folder) / MODEL_FILE


@dataclass(frozen=True, kw_only=True)
class ShipJob:
    """For a language model."""

    checked: CheckJob
    # Whole, since the folder gets its tokenizer.
    spec: WorkloadSpec
    mode: str | None
    folder: Path


@dataclass(frozen=True, kw_only=True)
class Shipped(Record):
    """The chat on which onnxruntime-genai agreed with our loop. It is never stored."""

    answers: dict[str, str] = field(default_factory=dict)
    tokens: int = 0
    emulated: bool = True


@dataclass(frozen=True, kw_only=True)
class RoundJob:
    checked: CheckJob
    mode: str
    sampling: Sampling
    # As the check found them.
    device_nodes: int
    library_bytes: int = 0
    scenario: str = scenarios.BACK_TO_BACK
    on_cpu: bool = False
    interleaved: bool = False
    # For measuring the energy of the same runs.
    metering: Metering = field(default_factory=Metering)

    @property
    def planned_s(self) -> float:
        """The seconds that the study asks for beyond a usual round. They extend the time limit."""
        scenario, how = scenarios.parse(self.scenario), self.sampling
        gaps = (how.iterations or 6) if scenario.kind == "paced" else 1
        longer_s = (how.seconds or how.max_seconds) - Sampling.max_seconds
        return gaps * scenario.seconds + max(longer_s, 0)
