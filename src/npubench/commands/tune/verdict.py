"""What is said of a search and its winner."""

from npubench.analysis import latency, ratios, words
from npubench.analysis.frontier import unbeaten
from npubench.analysis.gate import passes
from npubench.analysis.summary import demands
from npubench.analysis.words import decibels, estimate, number
from npubench.commands.tune.trial import Trial
from npubench.config.schema import Timing
from npubench.report.plain import grid
from npubench.store.labels import Labels
from npubench.store.results import Result

_COARSE_MS = 0.02


def frontier(run: Trial) -> str:
    labels = Labels(result.cell for result in run.results)
    points = [
        (ms, accuracy.least_snr_db, labels.cell(result.cell), passes(accuracy, run.study.gate))
        for result in run.results
        if (ms := latency.time_of(result)) and (accuracy := result.check.accuracy)
    ]
    rows = [
        (label, run.form(ms), decibels(snr_db), "yes" if passed else "no")
        for ms, snr_db, label, passed in (points[i] for i in unbeaten([p[:2] for p in points]))
    ]
    clock = "Search ms" if run.measured else "Estimated ms"
    return grid(("Frontier of speed and error", clock, "SNR dB", "In budget"), rows, (1, 2))


def beats(one: Result, other: Result) -> bool:
    """Whether their rounds show it."""
    ratio = ratios.ratio(ratios.rounds_of(other), ratios.rounds_of(one))
    return ratio.verdict(Timing().same_within_pct) == "faster"


def verdict(winner: Result, start: Result) -> list[str]:
    name = Labels([winner.cell, start.cell]).cell(winner.cell)
    ms, before = latency.time_of(winner) or 0, latency.time_of(start)
    times = latency.measured(winner)
    if times:
        bounds = f"{number(times.latency_lo_ms)} to {number(times.latency_hi_ms)}"
        lines = [f"Winner: {name}, {number(ms)} ms in fresh rounds (95% interval {bounds})."]
    else:
        chip = winner.check.estimate and winner.check.estimate.chip
        lines = [
            f"Winner: {name}, an estimated {estimate(ms)} ms on {chip}.",
            "There is no chip here, so this ranks by the compiler's estimate, not by time.",
        ]
    if not times and ms < _COARSE_MS:
        lines.append("Estimates come in whole microseconds, too coarse to rank a model this small.")
    if before and winner is not start:
        theirs, gain = estimate(before), f"{number(before / ms, 2)}x as long"
        if times:
            ratio = ratios.ratio(ratios.rounds_of(start), ratios.rounds_of(winner))
            bounds = " to ".join(map(words.times, ratio.bounds() or ()))
            theirs, gain = number(before), f"{words.times(ratio.value)}x as long ({bounds})"
        lines.append(f"The starting point, {start.cell.scheme}, has {theirs} ms: {gain}.")
    asks = demands(winner)
    return [*lines, *([f"It asks the caller for: {'; '.join(asks)}."] if asks else [])]
