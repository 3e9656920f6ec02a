"""How far a ladder gets, for the sentences and the figure to agree on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from npubench.analysis.view import View
from npubench.analysis.words import estimate, latency

# Work that differs by no more than this factor counts as the same.
_SAME = 1.1


@dataclass(frozen=True)
class Climb:
    view: View
    # The steps that have a time and can be trusted, in order.
    steps: pd.DataFrame

    @property
    def first(self) -> Any:
        return self.steps.iloc[0]

    @property
    def top(self) -> Any:
        """The last step, unless an earlier one clearly beats it."""
        fastest = self.steps.iloc[self.steps["ms"].argmin()]
        return fastest if self.view.beats(fastest, self.last) else self.last

    @property
    def last(self) -> Any:
        return self.steps.iloc[-1]

    @property
    def measured(self) -> bool:
        return bool(self.steps["latency_ms"].notna().all())

    @property
    def clock(self) -> str:
        return "the measured time" if self.measured else "the compiler's estimate"

    def changes(self) -> Iterator[tuple[str, float]]:
        """Each step that clearly gains on the best so far, or loses on the one before it.

        With its factor, which is below 1 for a loss. Undoing a loss is no gain.
        """
        for position in range(1, len(self.steps)):
            earlier, step = self.steps.iloc[:position], self.steps.iloc[position]
            record, before = earlier.iloc[earlier["ms"].argmin()], earlier.iloc[-1]
            if self.view.beats(step, record):
                yield step.step, record.ms / step.ms
            elif self.view.beats(before, step):
                yield step.step, before.ms / step.ms

    @property
    def same_work(self) -> bool:
        macs = self.steps["macs"].dropna()
        return bool(macs.empty or macs.max() <= _SAME * macs.min())


def climb(view: View) -> Climb | None:
    """None unless two steps can be compared, which two vendors' estimates can't."""
    steps = view.eligible(view.ladder.dropna(subset="ms"))
    compilers = steps.loc[steps["latency_ms"].isna(), "backend"].nunique()
    return Climb(view, steps) if len(steps) > 1 and compilers <= 1 else None


def shown_ms(step: Any) -> str:
    return latency(step) if pd.notna(step.latency_ms) else estimate(step.ms)


def published(view: View) -> pd.DataFrame:
    """The imported times that are known to be for the same work as the ladder's first step."""
    first = view.ladder.iloc[0]
    own = first["result"].cell.workload

    def is_same(position: int) -> bool:
        theirs = view.study.imported[position]
        if theirs.workload != own.name:
            return False
        if theirs.reading.macs and pd.notna(first["macs"]):
            return bool(1 / _SAME <= first["macs"] / theirs.reading.macs <= _SAME)
        return dict(theirs.params) == dict(own.params)

    same = [position for position in range(len(view.imported)) if is_same(position)]
    return view.imported.iloc[same].dropna(subset="imported_ms")
