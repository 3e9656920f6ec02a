"""A task's score over many samples, of which a device may have answered only some."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from npubench import tasks
from npubench.errors import CellError
from npubench.models.runtime import Array
from npubench.store import notes
from npubench.store.records import Difference, Tally, TaskScore, Workload
from npubench.worker import tensors
from npubench.worker.accuracy.tasks import MEASURES, Key, Outcome, ranked

_Z = statistics.NormalDist().inv_cdf(0.975)
_MOST_DIFFERENCES = 48
# A stored sample, and a row of its batch.
_Place = tuple[int, int]


class TaskMeter:
    def __init__(self, workload: Workload, folder: Path) -> None:
        assert workload.task
        self._task, self._folder = workload.task, folder
        self._names = [output.name for output in workload.outputs]
        self._key = Key(**notes.load(folder, notes.KEY), squashed=workload.outputs[0].squashed)
        self._on_cpu: dict[_Place, Outcome] = {}
        self._on_device: dict[_Place, Outcome] = {}
        self._queries: dict[_Place, str] = {}
        self._labelled: set[_Place] = set()
        self._misnumbered = False

    @staticmethod
    def of(workload: Workload, folder: Path) -> "TaskMeter | None":
        return TaskMeter(workload, folder) if workload.task else None

    def add(self, sample: int, outputs: Sequence[Array], *, on_device: bool = False) -> None:
        """A device's answer takes the place of the CPU's."""
        expected, batch = (
            tensors.load(self._folder, "reference", sample),
            notes.load(self._folder, sample),
        )
        for row, own in enumerate(batch):
            got, right = (self._row(side, row) for side in (outputs, expected))
            with np.errstate(all="ignore"):
                outcome = self._measured(got, right, own)
            (self._on_device if on_device else self._on_cpu)[sample, row] = outcome
            self._queries[sample, row] = own["text"] if own["pair"] else ""
            if own["label"]:
                self._labelled.add((sample, row))
            # Numbers that count from 1, or stars, would all name the wrong class.
            is_number = self._task == tasks.CLASSIFICATION and own["label"].isdecimal()
            self._misnumbered |= is_number and not outcome.labelled

    def closest_calls(self) -> list[int]:
        """The samples, first those that the least further error would give another answer."""
        outcomes = self._compared(self._on_cpu)
        places = sorted(outcomes, key=lambda place: outcomes[place].margin)
        return list(dict.fromkeys(sample for sample, _ in places))

    def result(self) -> TaskScore:
        outcomes = self._compared(self._on_cpu | self._on_device)
        foreseen = {p for p, own in self._compared(self._on_cpu).items() if self._is_wrong(own)}
        differing = [p for p, own in outcomes.items() if self._is_wrong(own) or own.near_ties]
        differing.sort(key=lambda place: _share(outcomes[place], near_ties=True))
        labelled = [own.labelled for own in outcomes.values() if own.labelled]
        # A few folders' names may be classes by chance.
        if 2 * len(labelled) < len(self._labelled) or self._misnumbered:
            labelled = []
        own, reference = (
            self._tally(Outcome(same=float(counts[side]), total=counts[2]) for counts in labelled)
            for side in (0, 1)
        )
        return TaskScore(
            task=self._task,
            tally=self._tally(outcomes.values()),
            on_device=self._tally(outcomes[place] for place in self._on_device),
            unforeseen=self._tally(outcomes[p] for p in self._on_device if p not in foreseen),
            labelled=own if labelled else None,
            reference=reference if labelled else None,
            unknown_labels=len(self._labelled) - len(labelled),
            least=min((_share(own) for own in outcomes.values() if own.total), default=None),
            differing=len(differing),
            differences=tuple(
                Difference(
                    sample=place[0],
                    row=place[1],
                    expected=outcomes[place].expected,
                    actual=outcomes[place].actual,
                    near_tie=not self._is_wrong(outcomes[place]),
                    on_device=place in self._on_device,
                )
                for place in differing[:_MOST_DIFFERENCES]
            ),
        )

    def _row(self, outputs: Sequence[Array], row: int) -> dict[str, Array]:
        """A model with no batch axis has only the first row."""
        rows = (o[row] if self._key.batch > 1 or o.shape[:1] == (1,) else o for o in outputs)
        return {name: np.asarray(own, float) for name, own in zip(self._names, rows, strict=True)}

    def _measured(
        self, got: dict[str, Array], right: dict[str, Array], own: notes.Notes
    ) -> Outcome:
        measure = MEASURES[self._task]
        if all(_is_sound(got[name], right[name]) for name in right):
            outcome = measure(got, right, own, self._key)
            if math.isfinite(outcome.same):
                return outcome
        # An argmax of NaN could agree by luck.
        sound = measure(right, right, own, self._key)
        return replace(
            sound,
            same=0,
            total=sound.total or 1,
            margin=-math.inf,
            actual="no answer",
            labelled=sound.labelled and (0, *sound.labelled[1:]),
            scores=(math.nan, sound.scores[1]),
        )

    def _compared(self, outcomes: dict[_Place, Outcome]) -> dict[_Place, Outcome]:
        if self._task != tasks.RERANKING or not outcomes:
            return outcomes
        with np.errstate(all="ignore"):
            pairs = ranked(
                list(outcomes.values()), [self._queries[place] for place in outcomes], self._key
            )
        return dict(zip(outcomes, pairs, strict=True))

    def _is_wrong(self, outcome: Outcome) -> bool:
        least = tasks.LEAST_AGREEMENT if self._task == tasks.EMBEDDING else 1
        return outcome.same + outcome.near_ties < least * outcome.total

    def _tally(self, given: Iterable[Outcome]) -> Tally:
        outcomes = list(given)
        tally = Tally(
            samples=len(outcomes),
            total=float(sum(own.total for own in outcomes)),
            same=float(sum(own.same for own in outcomes)),
            near_ties=float(sum(own.near_ties for own in outcomes)),
        )
        shares = [_share(own) for own in outcomes if own.total]
        if tally.share is None or (self._task == tasks.EMBEDDING and len(shares) < 2):
            return tally
        if self._task == tasks.EMBEDDING:
            reach = _Z * statistics.stdev(shares) / math.sqrt(len(shares))
            return replace(
                tally, low=max(tally.share - reach, -1), high=min(tally.share + reach, 1)
            )
        # The units of one sample tend to go wrong together, so only samples count as independent.
        low, high = wilson_interval(max(tally.share, 0), len(shares))
        return replace(tally, low=min(low, tally.share), high=high)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """At 95%. A device's own Python has no SciPy."""
    spread = _Z**2 / count
    reach = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = ((share + spread / 2 + sign * reach) / (1 + spread) for sign in (-1, 1))
    return max(low, 0), min(high, 1)


def require_fitting(workload: Workload, folder: Path) -> None:
    """Raise CellError if the task can't be read from the model's outputs."""
    expected = tensors.load(folder, "reference")
    try:
        TaskMeter(workload, folder).add(0, expected)
    except (LookupError, TypeError, ValueError) as error:
        shapes = (
            f"'{o.name}' {list(a.shape)}" for o, a in zip(workload.outputs, expected, strict=True)
        )
        raise CellError(
            "failed",
            f"No answer for {workload.task} can be read from the outputs {', '.join(shapes)}. "
            f"Name another --task, or {tasks.NO_TASK}.",
        ) from error


def _is_sound(got: Array, right: Array) -> bool:
    return got.shape == right.shape and bool((np.isfinite(got) | (got == right)).all())


def _share(outcome: Outcome, *, near_ties: bool = False) -> float:
    same = outcome.same + (outcome.near_ties if near_ties else 0)
    return float(same / outcome.total) if outcome.total else 0
