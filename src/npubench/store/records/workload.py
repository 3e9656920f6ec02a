"""The record of `prepare`: a float model, its inputs and its right answers."""

from dataclasses import dataclass, field

from npubench.finding import Finding, Remedy
from npubench.store.records.record import Record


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
    # Those that were set aside from raw data to calibrate on. They are stored last.
    for_calibration: int = 0
    # For raw data: what its answers are scored on, and how it was divided and made to fit.
    task: str | None = None
    preparation: tuple[Finding, ...] = ()
    # Whether the files hold more samples than the study lets it take.
    truncated: bool = False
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
    # Whether its own arithmetic is the right answer even so, as a quantized operator's is.
    is_original: bool = False
    # For a language model: whether it reads a text with its trained weights, and if so the float
    # model's answers to a few questions.
    shows_quality: bool = False
    answers: dict[str, str] = field(default_factory=dict)
    # Whole sentences that a reader of its rows must know.
    remarks: tuple[str, ...] = ()
    # How `bound` and `after` changed the user's model.
    changes: tuple[Finding, ...] = ()
    # By a finding's kind: the remedies for it that take their values from the samples.
    remedies: dict[str, tuple[Remedy, ...]] = field(default_factory=dict)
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
        has_reference = self.ports and not self.changes
        return self.quantized and not has_reference and not self.is_original

    def tested(self, held_out: bool = False, *, calibrated: bool = True) -> range:
        """The numbers of the held-out samples, or of the others.

        Outside a search, a model that was not calibrated is tested on the calibration samples too.
        """
        if held_out:
            return range(self.samples, self.samples + self.held_out)
        return range(self.samples + (0 if calibrated or self.held_out else self.for_calibration))
