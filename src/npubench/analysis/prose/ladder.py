"""What the ladder shows."""

from collections.abc import Iterator

import pandas as pd

from npubench.analysis import ladder
from npubench.analysis.ladder import Climb, shown_ms
from npubench.analysis.view import View
from npubench.analysis.words import listing, number

# A step that changes the time by less than this factor is not worth a sentence.
_NOTABLE = 1.2


def claim(view: View, climb: Climb) -> str:
    """With the numbers that the figure shows, since it is that figure's title too."""
    first, best, what = climb.first, climb.top, view.names.workload(climb.first.label)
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
    if best.step != climb.last.step:
        yield f"The last step ends at {shown_ms(climb.last)} ms."
    if pd.notna(best.demands) and climb.view.beats(best, climb.first):
        yield f"The best set-up asks the application for: {best.demands}."


def on_a_chip(view: View, climb: Climb) -> Iterator[str]:
    """Set estimates beside what others measured on that chip, in the same scheme."""
    theirs = ladder.published(view)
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
    if climb := ladder.climb(view):
        yield f"{claim(view, climb)}."
        yield from evidence(climb)
        yield from on_a_chip(view, climb)
        if not view.ladder["device"].isin(view.swept["device"]).all():
            yield "Some steps use other options than the main sweep, so their numbers differ."
