"""What every record has: its format, its machine, and its failure if it is one."""

from dataclasses import dataclass

from npubench.errors import FailedStatus
from npubench.finding import Finding

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Failure:
    status: FailedStatus
    reason: str
    # The time limit that was reached. A study with a higher one tries again.
    timed_out_s: float | None = None
    # Its cause lay outside the cell, as a lost link's does. The next run tries again.
    transient: bool = False
    # Where the cause is known. Its words then take the place of the reason.
    finding: Finding | None = None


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
