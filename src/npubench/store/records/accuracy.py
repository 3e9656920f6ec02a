"""How wrong an answer is, and why. Both `build` and `check` store this."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from npubench.specs import Gate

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
