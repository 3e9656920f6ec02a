"""How wrong an answer is, and where that begins. Both `build` and `check` store this."""

from collections.abc import Iterable
from dataclasses import dataclass

from npubench.store.records.task import TaskScore

# With less error than this, fp16's own rounding explains it.
BROKEN_DB = 20.0


@dataclass(frozen=True, kw_only=True)
class OutputSlice:
    """The values of an output that are the most wrong on their own scale."""

    # Which they are, as in `indices 4 to 23 of axis 1`.
    where: str
    snr_db: float
    # The largest magnitude in the reference: in this slice, and in the whole output.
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
    part: OutputSlice | None = None
    # The output's shape and the reference's, if they differ.
    shapes: tuple[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    mae: float | None
    max_error: float | None
    snr_db: float
    outputs: tuple[OutputError, ...]
    # The mean of the user's function, or else the task's score: for the device's answers, and for
    # the reference's own.
    score: float | None = None
    reference_score: float | None = None
    # For a language model: the mean divergence from the float model in nats, over so many tokens.
    kl_divergence: float | None = None
    tokens: int | None = None
    # On a text, of the device and of the float model.
    perplexity: float | None = None
    reference_perplexity: float | None = None
    # The top-1 agreement at the end of the passages.
    late_top1_agreement: float | None = None
    # It covers all samples, even where the measures above are of the few that an emulator ran.
    task: TaskScore | None = None

    @property
    def least_snr_db(self) -> float:
        """The lowest SNR of any output, or of any slice of one."""
        return min([self.snr_db, *(output.part.snr_db for output in self.outputs if output.part)])

    def worst(self, measure: str) -> OutputError | None:
        measured = (output for output in self.outputs if getattr(output, measure) is not None)
        return min(measured, key=lambda output: getattr(output, measure), default=None)

    def value(self, measure: str) -> float | None:
        """The measure's value for the worst output that has it."""
        if measure == "agreement":
            return self.task.tally.agreement if self.task else None
        return self.score if measure == "score" else getattr(self.worst(measure), measure, None)

    @property
    def worst_slice(self) -> tuple[str, OutputSlice] | None:
        """The slice with the lowest SNR, after its output's name."""
        slices = ((output.name, output.part) for output in self.outputs if output.part)
        return min(slices, key=lambda pair: pair[1].snr_db, default=None)


@dataclass(frozen=True, kw_only=True)
class ErrorStep:
    """How wrong the tensor is that one operator produces."""

    name: str
    op_type: str
    snr_db: float


def first_broken(steps: Iterable[ErrorStep]) -> ErrorStep | None:
    """The operator at which the error jumps at once. Those after it only pass it on."""
    jump = next((step for step in steps if step.snr_db < BROKEN_DB + 10), None)
    return jump if jump and jump.snr_db < BROKEN_DB else None


def first_grown(steps: Iterable[ErrorStep], final_snr_db: float) -> ErrorStep | None:
    """The first operator whose output has half of the final error (6 dB), or is all error."""
    return next((step for step in steps if step.snr_db <= max(final_snr_db, 0) + 6), None)
