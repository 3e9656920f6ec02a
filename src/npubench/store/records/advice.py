"""The record of `advise`: the changes that were tried on a faulty cell, and what came of each."""

from dataclasses import dataclass

from npubench.finding import Finding, Remedy
from npubench.store.records.check import Evidence
from npubench.store.records.record import Record
from npubench.store.records.task import TaskScore


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """A cell with some remedies applied together."""

    remedies: tuple[Remedy, ...]
    status: str
    # What is still wrong with it.
    faults: tuple[Finding, ...] = ()
    # Whether the time ran out before its answer was compared.
    out_of_time: bool = False
    evidence: Evidence | None = None
    precision: str | None = None
    device_ops: int = 0
    cpu_ops: int = 0
    snr_db: float | None = None
    # Of the whole, or of its worst part if that is lower. The gate goes by this.
    least_snr_db: float | None = None
    # The samples that the device ran, and those that it had no time for.
    samples: int = 0
    samples_left: int = 0
    # Without its differences.
    task: TaskScore | None = None
    # Measured if the evidence says so, and otherwise estimated.
    ms: float | None = None
    # Where its chip has no estimate: another chip's, which only ranks it.
    stand_in_ms: float | None = None
    # What its bounds and cuts did to the model.
    changes: tuple[Finding, ...] = ()

    @property
    def cures(self) -> bool:
        return not self.faults and not self.out_of_time


@dataclass(frozen=True, kw_only=True)
class Advice(Record):
    attempts: tuple[Attempt, ...] = ()
    # The time limit, if it was reached with changes left to try.
    ran_out_s: float | None = None
