"""A task's own measure of a model's answers. Both `build` and `check` store this."""

from dataclasses import dataclass

from npubench.tasks import TASKS


@dataclass(frozen=True, kw_only=True)
class Tally:
    """A count of the task's units, such as labels, words or boxes. A cosine counts as its value."""

    samples: int = 0
    total: float = 0
    same: float = 0
    # Of the others, those where the float model itself nearly gave the other answer.
    near_ties: float = 0
    # The 95% interval of `share`.
    low: float | None = None
    high: float | None = None

    @property
    def share(self) -> float | None:
        return self.same / self.total if self.total else None

    @property
    def agreement(self) -> float | None:
        return (self.same + self.near_ties) / self.total if self.total else None


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A sample with another answer. This is the user's data, so a study's archive leaves it out."""

    # The stored sample, and the row in its batch.
    sample: int
    row: int
    expected: str
    actual: str
    near_tie: bool
    # Otherwise the CPU gave this answer, in the device's arithmetic.
    on_device: bool


@dataclass(frozen=True, kw_only=True)
class TaskScore:
    task: str
    # Against the float model: all samples, and those that the device itself answered.
    tally: Tally
    on_device: Tally = Tally()
    # The latter, without those that were known from the CPU to differ. They were chosen as the
    # closest calls, so only the rest tells whether the device adds a fault of its own.
    unforeseen: Tally = Tally()
    # Against the user's labels: these answers, and the float model's.
    labelled: Tally | None = None
    reference: Tally | None = None
    # The samples whose label could not be used.
    unknown_labels: int = 0
    # The least share of any one sample.
    least: float | None = None
    # How many samples differ, and the worst of them.
    differing: int = 0
    differences: tuple[Difference, ...] = ()

    @property
    def name(self) -> str:
        task = TASKS[self.task]
        return task.labelled_measure if self.labelled else task.measure

    @property
    def score(self) -> float | None:
        return self.as_score((self.labelled or self.tally).share)

    @property
    def reference_score(self) -> float | None:
        """With no labels, the float model's own answers are right by definition."""
        return self.as_score(self.reference.share if self.reference else self.tally.total and 1)

    @property
    def interval(self) -> list[float]:
        tally = self.labelled or self.tally
        ends = map(self.as_score, (tally.low, tally.high))
        return sorted(end for end in ends if end is not None)

    @property
    def is_partly_on_cpu(self) -> bool:
        return self.on_device.samples < self.tally.samples

    def as_score(self, share: float | None) -> float | None:
        if share is None or not (self.labelled or self.tally).total:
            return None
        return 1.0 - share if TASKS[self.task].counts_errors else float(share)
