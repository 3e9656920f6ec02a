"""What a study teaches, in a few points. Each candidate speaks only if it has the evidence."""

import itertools
from collections.abc import Callable, Iterator

import pandas as pd

from npubench import gate
from npubench.analysis import ceilings, expectation, fallbacks
from npubench.analysis.names import chip_title
from npubench.analysis.prose import (
    correctness,
    costs,
    estimates,
    imported_time,
    ladder,
    llm,
    outlook,
    releases,
    speed,
)
from npubench.analysis.prose.point import Point, point
from npubench.analysis.status import NO_RESULT
from npubench.analysis.view import View
from npubench.analysis.wording import catalog as wording
from npubench.analysis.words import counted, decibels, listing, sentence
from npubench.specs import Gate

_MOST = 3
_Candidates = tuple[Callable[[View], Iterator[Point]], ...]


def lessons(view: View) -> list[Point]:
    has_winner = view.study.is_search and view.single_runs["passes"].any()
    candidates = _OF_A_SEARCH if has_winner else _USUAL
    own = itertools.islice((lesson for find in candidates for lesson in find(view)), _MOST)
    # A published time that the study accounts for is the question that it starts from.
    return [*imported_time.lesson(view), *own]


def _nothing(view: View) -> Iterator[Point]:
    if view.all_cells["status"].isin(NO_RESULT).all():
        yield point("No cell has a result.")


def _ceilings(view: View) -> Iterator[Point]:
    if view.swept["workload"].isin(ceilings.WORKLOADS).all():
        yield from map(point, costs.ceilings_reached(view))


def _wrong(view: View) -> Iterator[Point]:
    checks = correctness.compared(view.all_checks)
    wrong = checks[checks["status"] == "inaccurate"]
    if wrong.empty:
        return
    worst = wrong.loc[wrong["least_snr_db"].idxmin()]
    same = wrong[(wrong["label"] == worst.label) & (wrong["scheme"] == worst.scheme)]
    places = listing(correctness.where(view, row) for row in same.itertuples())
    model = view.names.opening(worst.label, view.names.model(worst))
    lead = f"{model} fails the error gate on {places}"
    if others := len(wrong.drop_duplicates(["label", "scheme"])) - 1:
        lead += f", and so {'do' if others > 1 else 'does'} {counted(others, 'more model')}"
    right = checks[
        (checks["status"] != "inaccurate")
        & (checks["work"] == worst.work)
        & (checks["family"] == worst.family)
    ]
    if not right.empty:
        best = right.loc[right["least_snr_db"].idxmax()]
        level = f"at {decibels(best.least_snr_db)} dB"
        if best.label == worst.label:
            lead += f". It passes {view.names.scheme(best)}, {level}"
        else:
            lead += f". But {view.names.model(best)} passes, {level}"
    misses = wording.details(gate.shortfalls(worst.result, view.study.gate))
    causes = view.findings[(view.findings.index == worst.name) & (view.findings["rank"] == 1)]
    yield point(f"{lead}.", misses, causes["detail"])


def _fallen(view: View) -> Iterator[Point]:
    fallen = view.findings[view.findings["kind"].isin(("unused", "fallback"))]
    fallen = fallen[fallen.index.isin(view.all_checks.index)]
    if fallen.empty:
        return
    row = view.all_cells.loc[fallen["cost_pct"].fillna(0).idxmax()]
    device, model = view.names.device(row.device, "The"), view.names.model(row)
    lead = f"{device} takes none of the operators of {model}."
    if row.device_ops:
        share = f"{row.cpu_ops} of the {row.cpu_ops + row.device_ops} operators"
        lead = f"{device} leaves {share} of {model} to the CPU."
    if len(fallen) > 1:
        lead += f" Work falls back in {counted(len(fallen) - 1, 'more case')}."
    yield point(lead, wording.details(fallbacks.finding(row.result.check.operators).causes))


def _too_slow(view: View) -> Iterator[Point]:
    if any(expectation.is_far_slower(pair[0]) for pair in outlook.against_prediction(view)):
        yield point(*outlook.normality(view))


def _sound(view: View) -> Iterator[Point]:
    """Where nothing is wrong, and nothing falls back."""
    checks, right = view.all_checks, correctness.compared(view.all_checks)
    if checks["status"].isin(("inaccurate", "fallback")).any():
        return
    placed, clauses = checks[checks["accelerated"]].dropna(subset="device_ops"), []
    if not placed.empty:
        verb = (
            "ran wholly on" if (placed["evidence"] == "measured").all() else "compiled wholly for"
        )
        kinds = listing(f"the {view.devices[name].accelerator}" for name in placed["device"])
        models = correctness.wholly_placed(placed)
        if checks["accelerated"].sum() > len(placed):
            models += " with a result"
        clauses.append(f"{models} {verb} {kinds}")
    if not right.empty:
        sources = listing(correctness.where(view, row, briefly=True) for row in right.itertuples())
        answers = "every answer" if len(right) > 1 else "the answer"
        clauses.append(f"{answers} from {sources} passed the error gate")
    if clauses:
        unrun = checks[checks["unchecked"] & ~checks["work"].isin(right["work"])]
        lead = sentence(", and ".join(clauses))
        if not right.empty and not unrun.empty:
            names = listing(map(view.names.workload, unrun["label"]), 3)
            lead += f" No answer was checked for {names}."
        yield point(lead, _gate_words(view, right))


def _gate_words(view: View, right: pd.DataFrame) -> Iterator[str]:
    if not right.empty:
        reference, limits = correctness.judged_by(view, right)
        yield f"The gate asks for a signal-to-error ratio of {limits} against {reference}."
        yield correctness.least_accurate(view, right)
        if view.study.gate == Gate() and right["task"].isna().all():
            yield "A gate this low catches broken answers, but lets rough ones through."


def _verdict(view: View) -> Iterator[Point]:
    judged = view.verdicts[
        view.verdicts["ratio"].notna() & ~view.verdicts["label"].isin(view.llm["label"])
    ]
    if judged.empty:
        return
    rows = view.in_focus(judged)
    row = rows.loc[rows["ratio"].idxmax()]
    cells = view.timed[view.timed["label"] == row.label]
    sides = (
        (row.device, row.scheme, row["mode"]),
        (row.baseline, row.baseline_scheme, row.baseline_mode),
    )
    times = [
        speed.took(view, cell)
        for cell in cells.itertuples()
        if (cell.device, cell.scheme, cell.mode) in sides
    ]
    own = judged[judged["device"] == row.device]
    reason = row.reason if pd.notna(row.reason) else ""
    lead = f"{speed.verdict(view, row)}."
    overall = f"{speed.tally(view, own)}." if len(own) > 1 else ""
    if own["verdict"].nunique() > 1:
        lead, overall = f"{overall} {lead}", ""
    yield point(lead, times, reason, overall)


def _ladder(view: View) -> Iterator[Point]:
    if climb := ladder.climb_of(view):
        # The ladder's own section has the rest.
        largest = itertools.islice(ladder.evidence(climb), 1)
        doubt = ladder.on_a_chip(climb)
        yield point(f"{ladder.claim(climb)}.", largest, doubt)


def _predicted(view: View) -> Iterator[Point]:
    for rows in outlook.by_chip(view)[:1]:
        if view.timed["predicted_ms"].notna().any():
            return
        chip, span = rows["predicted_for"].iloc[0], outlook.peak_span(rows)
        if span and len(rows) > 1:
            lead = f"On whole networks, a real {chip_title(chip)} is predicted to reach {span}."
            support = [
                f"That is {outlook.listed_times(view, rows)}.",
                *outlook.published_share(view, chip),
            ]
            yield point(lead, support, outlook.conditions(view))
        else:
            yield point(
                outlook.times(view, rows),
                outlook.share_of_peak(view, rows),
                outlook.conditions(view),
            )


def _measured(view: View) -> Iterator[Point]:
    # A verdict has the times already.
    if view.verdicts["ratio"].notna().any():
        return
    for rows in speed.best_times(view)[:1]:
        row = next(rows.sort_values("latency_ms").itertuples())
        yield point(speed.took(view, row), speed.remarks(row))


def _estimated(view: View) -> Iterator[Point]:
    for rows in estimates.by_workload(view)[:1]:
        yield point(estimates.compared(view, rows), estimates.caveats(rows))


def _best_is_sound(view: View) -> Iterator[Point]:
    """Where a search's best set-up runs, and how right it is."""
    right = view.eligible(view.single_runs[view.single_runs["passes"]]).dropna(subset="ms")
    if right.empty:
        return
    best = view.best(right)
    whole = f" is wholly on the {view.accelerator}, and" if best.accelerated else ""
    lead = f"That set-up{whole} passes the error gate on {correctness.where(view, best)}."
    unpredicted = outlook.no_prediction(view, right.loc[[best.name]])
    yield point(lead, _gate_words(view, right.loc[[best.name]]), unpredicted)


# In the order of their worth to a reader.
_USUAL: _Candidates = (
    *(_nothing, _ceilings, releases.lesson, llm.rate_lessons, _wrong, _fallen, _too_slow),
    *(llm.other_lessons, _sound, _verdict, _ladder, _predicted, _measured, _estimated),
)
# A search is about its best set-up, and not about those that it dropped.
_OF_A_SEARCH: _Candidates = (
    *(_measured, _estimated, _best_is_sound, _too_slow, _predicted, _wrong, _fallen),
)
