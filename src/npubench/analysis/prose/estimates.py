"""What the compiler estimates. Each sentence says that it is an estimate."""

from collections.abc import Callable, Iterator

import pandas as pd

from npubench.analysis import parts
from npubench.analysis.fit import Withheld
from npubench.analysis.names import chip_title
from npubench.analysis.prose.speed import MOST_WORKLOADS
from npubench.analysis.status import why_no_estimate
from npubench.analysis.view import View
from npubench.analysis.words import counted, estimate, listing, number
from npubench.store.results import Result

_MOST_REASONS = 2


def by_workload(view: View) -> list[pd.DataFrame]:
    rows = view.checks[view.checks["status"].isin(["ok", "unchecked"])].dropna(subset="estimate_ms")
    # Two vendors' compilers don't estimate in the same way, so each is ranked alone.
    groups = view.in_focus(view.eligible(rows)).groupby(["work", "backend"], sort=False)
    return [own for _, own in groups]


def estimates(view: View) -> Iterator[str]:
    groups = by_workload(view)
    alone = [rows.iloc[0] for rows in groups if len(rows) == 1 and not any(rows.has_token_rates)]
    several = [rows for rows in groups if len(rows) > 1 or any(rows.has_token_rates)]
    yield from (compared(view, rows) for rows in several[:MOST_WORKLOADS])
    if alone:
        name = view.names.check if view.placed["device"].nunique() > 1 else view.names.model
        times = (f"{estimate(row.estimate_ms)} ms for {name(row)}" for row in alone)
        yield f"{'It' if several else 'The compiler'} estimates {listing(times)}."
    if groups:
        yield from caveats(pd.concat(groups))
    yield from no_estimate(view)


def compared(view: View, rows: pd.DataFrame) -> str:
    """The set-ups of one workload."""
    names, best = view.names, view.best(rows)
    token = "one decoded token of " if best.has_token_rates else ""
    if rows["estimate_for"].nunique() > 1:
        by_chip = rows.groupby("estimate_for", sort=False)["estimate_ms"].min()
        times = listing(
            (f"{estimate(ms)} ms on the {chip_title(c)}" for c, ms in by_chip.items()), 8
        )
        return (
            f"The compiler's lowest estimates for {token}{names.workload(best.label)} are {times}."
        )
    # The model as it came is what a user has today. Without that, the slowest shows the range.
    plain = rows[(rows["scheme"] == "as_is") & (rows["label"] == rows["work"])]
    plain = plain[plain["estimate_ms"] > best.estimate_ms]
    other = rows.loc[rows["estimate_ms"].idxmax()] if plain.empty else plain.iloc[0]
    own, theirs = names.explained_scheme(best), names.explained_scheme(other)
    if best.series != other.series or view.placed["backend"].nunique() > 1:
        own, theirs = f"{own} on {names.place(best)}", f"{theirs} on {names.place(other)}"
    if best.label != other.label:
        theirs = f"for {names.workload(other.label)} {theirs}"
    text = (
        f"The compiler estimates {estimate(best.estimate_ms)} ms for "
        f"{token}{names.workload(best.label)} {own}"
    )
    if other.estimate_ms > best.estimate_ms:
        ratio = number(other.estimate_ms / best.estimate_ms, 2)
        text += f", and {ratio} times that ({estimate(other.estimate_ms)} ms) {theirs}"
    return f"{text}."


def caveats(rows: pd.DataFrame) -> Iterator[str]:
    first = rows.iloc[0]
    if not (borrowed := rows[rows["estimate_for"] != rows["chip"]]).empty:
        stand_in, chip = map(chip_title, borrowed.iloc[0][["estimate_for", "chip"]])
        yield (
            f"The compiler has no cost model for the {chip}, so it estimates for the {stand_in}, "
            "which has the same NPU architecture."
        )
    elif rows["estimate_for"].nunique() == 1:
        yield f"It estimates for the {chip_title(first['estimate_for'])}."
    if rows["backend"].nunique() > 1:
        yield "Different vendors' compilers don't estimate in the same way."
    yield "Use estimates to rank set-ups: they are not measurements, nor predictions of one."


def no_estimate(view: View) -> Iterator[str]:
    def why_not(result: Result) -> Withheld | None:
        return Withheld.by(finding) if (finding := why_no_estimate(result)) else None

    return without(view, view.checks, "estimate", why_not)


def without(
    view: View, checks: pd.DataFrame, what: str, why_not: Callable[[Result], Withheld | None]
) -> Iterator[str]:
    """An example of each of the commonest kinds of reason."""
    rows = checks.assign(why=list(map(why_not, checks["result"]))).dropna(subset="why")
    by_kind = rows.groupby(rows["why"].map(lambda why: why.kind), sort=False)
    groups = sorted((own for _, own in by_kind), key=len, reverse=True)
    for own in groups[:_MOST_REASONS]:
        first = own.iloc[0]
        several = view.placed["device"].nunique() > 1
        scope = (view.names.check if several else view.names.model)(first)
        alike = view.placed[view.placed["workload"] == first.workload]
        if own.index.equals(alike.index):
            scope = view.names.title(first.label)
        elif len(own) > 1:
            scope = f"{len(own)} cases, such as {scope}"
        yield f"There is no {what} for {scope}: {first.why}."
    if others := sum(map(len, groups[_MOST_REASONS:])):
        yield f"summary.csv has the reasons for {counted(others, 'more case')}."


def by_part(view: View) -> Iterator[str]:
    said = {
        view.names.check(row): text
        for row in view.in_focus(view.checks).itertuples()
        if (text := " ".join(parts.sentences(row.result.check)))
    }
    for name, text in list(said.items())[:MOST_WORKLOADS]:
        yield f"The compiler also estimated each part of {name}. {text}"
