"""How far a ladder gets. The sentences and the figure both ask here, so that they agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from npubench.analysis.view import View
from npubench.analysis.words import estimate, latency, listing, number
from npubench.store.results import Imported

# Work that differs by no more than this factor counts as the same.
_SAME = 1.1
# A step that changes the time by less than this factor is not worth a sentence.
_NOTABLE = 1.2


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


def climb_of(view: View) -> Climb | None:
    """None unless two steps can be compared, which two vendors' estimates can't."""
    steps = view.eligible(view.ladder.dropna(subset="ms"))
    compilers = steps.loc[steps["latency_ms"].isna(), "backend"].nunique()
    return Climb(view, steps) if len(steps) > 1 and compilers <= 1 else None


def shown_ms(step: Any) -> str:
    return latency(step) if pd.notna(step.latency_ms) else estimate(step.ms)


def is_same_work(theirs: Imported, row: Any) -> bool:
    own = row.result.cell.workload
    if theirs.workload != own.name:
        return False
    if theirs.reading.macs and pd.notna(row.macs):
        return bool(1 / _SAME <= row.macs / theirs.reading.macs <= _SAME)
    return dict(theirs.params) == dict(own.params)


def published(view: View) -> pd.DataFrame:
    """The imported times that are known to be for the same work as the ladder's first step."""
    first = view.ladder.iloc[0]
    same = [i for i, theirs in enumerate(view.study.imported) if is_same_work(theirs, first)]
    return view.imported.iloc[same].dropna(subset="imported_ms")


def claim(climb: Climb) -> str:
    """With the numbers that the figure shows, since it is that figure's title too."""
    first, best, what = climb.first, climb.top, climb.view.names.workload(climb.first.label)
    if not climb.view.beats(best, first):
        return f"No step of the ladder clearly lowers {climb.clock} for {what}"
    span = f"{climb.clock} for {what} from {shown_ms(first)} ms to {shown_ms(best)} ms"
    if not climb.same_work:
        return f"Steps that also change the amount of work take {span}"
    if best.step != climb.last.step:
        return f'The steps up to "{best.step}" cut {span}'
    return f"A better set-up cuts {span}"


def evidence(climb: Climb) -> Iterator[str]:
    changes, best = sorted(climb.changes(), key=lambda pair: pair[1]), climb.top
    for step, factor in changes[-1:]:
        if factor >= _NOTABLE:
            yield f'The largest gain, a factor of {number(factor, 2)}, is from the step "{step}".'
    for step, factor in changes[:1]:
        if factor <= 1 / _NOTABLE:
            loss = number(1 / factor, 2)
            yield f'The step "{step}" makes {climb.clock} {loss} times as long.'
            yield from _spill_behind(climb, step)
    if best.step != climb.last.step:
        yield f"The last step ends at {shown_ms(climb.last)} ms."
    if pd.notna(best.demands) and climb.view.beats(best, climb.first):
        yield f"The best set-up asks the application for: {best.demands}."


def _spill_behind(climb: Climb, step: str) -> Iterator[str]:
    """Where a step that loses time also makes the compiler plan more spills."""
    position = list(climb.steps["step"]).index(step)
    pair = climb.steps.iloc[position - 1 : position + 1]
    spilled = (pair["spill_bytes"] / 1e6).dropna().tolist()
    moved = ((pair["read_bytes"] + pair["write_bytes"]) / 1e6).dropna().tolist()
    if (
        len(moved) == len(spilled) == 2
        and spilled[1] > spilled[0]
        and moved[1] > _NOTABLE * moved[0]
    ):
        yield (
            f"The compiler's plan shows why: it now spills {number(spilled[1])} MB from on-chip "
            f"memory and reads them back. So a run moves {number(moved[1])} MB to and from main "
            f"memory, in place of {number(moved[0])} MB. "
            "The compiler doesn't say why it chose that plan."
        )


def on_a_chip(climb: Climb) -> Iterator[str]:
    """Set estimates beside what others measured on that chip, in the same scheme."""
    theirs = published(climb.view)
    steps = climb.steps.drop_duplicates("scheme").dropna(subset="chip")
    pairs = steps.merge(
        theirs[["scheme", "chip", "imported_ms"]].dropna(),
        on=["scheme", "chip"],
        suffixes=("_own", ""),
    )
    if not climb.measured and not pairs.empty:
        measured = listing(f"{row.imported_ms:g} ms in {row.scheme}" for row in pairs.itertuples())
        yield (
            f"A real chip may gain far less or more: others measured {measured} on one, where the "
            f"{'estimates are' if len(pairs) > 1 else 'estimate is'} "
            f"{listing(map(shown_ms, pairs.itertuples()))} ms."
        )


def sentences(view: View) -> Iterator[str]:
    if climb := climb_of(view):
        yield f"{claim(climb)}."
        yield from evidence(climb)
        yield from on_a_chip(climb)
        if not view.ladder["device"].isin(view.swept["device"]).all():
            yield "Some steps use other options than the main sweep, so their numbers differ."
