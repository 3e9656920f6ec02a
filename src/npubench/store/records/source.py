"""The records of the steps that come before planning can name a cell's records."""

from dataclasses import dataclass, field

from npubench.store.records.record import Record


@dataclass(frozen=True, kw_only=True)
class Sizes(Record):
    """The shape of each array that a processor makes of one sample."""

    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Export(Record):
    """A repository's model as an ONNX file, which lies beside this."""

    # Of the file against the original in PyTorch.
    snr_db: float | None = None
    file_bytes: dict[str, int] = field(default_factory=dict)
