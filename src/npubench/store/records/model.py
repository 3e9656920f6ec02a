"""The record of `build`: a workload's model in one scheme."""

from dataclasses import dataclass, field

from npubench.finding import Finding
from npubench.store.records.accuracy import Accuracy, ErrorStep
from npubench.store.records.record import Record
from npubench.store.records.workload import Port


@dataclass(frozen=True, kw_only=True)
class Model(Record):
    # False where no rewrite or scheme changes it, and the workload's own file is run.
    converted: bool = False
    # Whether the scheme has seen the calibration samples.
    calibrated: bool = False
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    # Inputs, outputs and constants: what any device must move at least once.
    least_bytes: int | None = None
    # The error of the scheme alone, with exact arithmetic and no device.
    scheme_snr_db: float | None = None
    # The same for its worst output or part of one, and what causes it if that is low.
    least_snr_db: float | None = None
    # By every measure but the study's own function.
    accuracy: Accuracy | None = None
    cause: Finding | None = None
    error_steps: tuple[ErrorStep, ...] = ()
    # The operators that `wider: auto` chose, the most harmful first.
    widened: tuple[str, ...] = ()
    # For a language model: the share of its layers' weights that those have.
    wider_share: float = 0.0
    # Its answers to the workload's questions, in the scheme's own arithmetic on the CPU.
    answers: dict[str, str] = field(default_factory=dict)
    # For a language model: one graph with ONNX Runtime's own attention, and not two static ones.
    fused: bool = False
    file_bytes: dict[str, int] = field(default_factory=dict)
    # A search deleted those files. They are built again only for a step that reads them.
    discarded: bool = False

    @property
    def is_whole(self) -> bool:
        return bool(self.outputs)
