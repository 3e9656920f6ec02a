"""Plain warnings about a cell's times."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from npubench.analysis import latency
from npubench.analysis.words import number
from npubench.store.records import Round
from npubench.store.results import Result

# Some load shows only while a model runs, so a round may never be free of it.
MOST_RETRIES = 2
_DRIFT = 1.1
# Long enough that one or two rounds can show a drift.
_LONG_S = 10
_FEWEST_SLICES, _FEWEST_ROUNDS, _FEWEST_SAMPLES = 6, 4, 60
# A second peak holds this share of the samples, and lies this far from the first.
_PEAK_SHARE, _PEAK_RATIO = 0.2, 1.25
# The system counts CPU time in hundredths of a second, which would inflate a shorter window's load.
_SHORTEST_LOAD_WINDOW_S = 0.3
_BUSY_CORES, _BUSY_SHARE = 0.3, 0.1


def of(result: Result) -> dict[str, str]:
    """The warnings that apply to a cell, by kind."""
    if not latency.is_measured(result):
        return {}
    warnings = dict([*_of_machine(result.rounds), *_of_samples(result.rounds)])
    dropped = " ".join(filter(None, result.check.dropped_options.values()))
    return warnings | {"options": dropped} if dropped else warnings


def slowdown(timed: Round) -> float | None:
    """The time in the round's last third over that in its first."""
    slices = latency.slice_medians_ms(timed)
    if len(slices) < _FEWEST_SLICES:
        return None
    third = len(slices) // 3
    return statistics.median(slices[-third:]) / statistics.median(slices[:third])


def two_peaks(times: Sequence[float]) -> tuple[float, float] | None:
    """The centres of two clusters of times with few between them, or None."""
    if len(times) < _FEWEST_SAMPLES:
        return None
    logs = np.sort(np.log(np.asarray(times, float)))
    for share in np.linspace(_PEAK_SHARE, 1 - _PEAK_SHARE, 7):
        low, high = (float(np.median(part)) for part in np.split(logs, [int(share * len(logs))]))
        width = (high - low) / 6
        first, valley, second = (
            np.sum(abs(logs - at) < width) for at in (low, low + 3 * width, high)
        )
        crowded = min(first, second) >= _PEAK_SHARE / 2 * len(logs)
        if high - low > math.log(_PEAK_RATIO) and crowded and 5 * valley < min(first, second):
            return math.exp(low), math.exp(high)
    return None


def other_load(rounds: Sequence[Round]) -> float:
    """The cores that other work took during these rounds, or 0 if that was too little to matter."""
    seconds = max(sum(r.elapsed_s or 0 for r in rounds), _SHORTEST_LOAD_WINDOW_S)
    busy = sum((r.busy_cores or 0) * (r.elapsed_s or 0) for r in rounds) / seconds
    return busy if busy > quiet_cores(rounds[0]) else 0


def quiet_cores(timed: Round) -> float:
    """The most that other work may take of the round's machine."""
    return max(_BUSY_CORES, _BUSY_SHARE * (timed.machine.cores if timed.machine else 1))


def _of_machine(rounds: Sequence[Round]) -> Iterator[tuple[str, str]]:
    used_up = any(r.retries >= MOST_RETRIES for r in rounds)
    again = "and run again with `--forcerun time`." if used_up else "and run again."
    if busy := other_load(rounds):
        cause = f"The machine was busy: other work took {busy:.1f} cores."
        yield "busy", f"{cause} Close other programs, {again}"
    if len({r.machine.tag for r in rounds if r.machine}) > 1:
        cause = "Its rounds ran on different machines."
        yield "machines", f"{cause} `--forcerun time` times them all on one."
    if any(r.on_battery for r in rounds):
        cause = "The machine was on battery, which often lowers its clocks."
        yield "battery", f"{cause} Plug it in, {again}"
    if plan := next((r.saving_plan for r in rounds if r.saving_plan), ""):
        cause = f"The machine was saving energy, with {plan}."
        yield "plan", f"{cause} Choose its best performance, {again}"
    if any(r.emulated_python for r in rounds):
        cause = "Python was an emulated x64 one, which slows each call and any operator on the CPU."
        yield "emulated", f"{cause} Give the device an ARM64 `python`."


def _of_samples(rounds: Sequence[Round]) -> Iterator[tuple[str, str]]:
    if drift := next(_drift(rounds), ""):
        yield "drift", drift
    if peaks := two_peaks([ns / 1e6 for r in rounds for ns in r.samples_ns]):
        times = " and ".join(map(number, peaks))
        cause = f"Times have two peaks, at {times} ms, so one median describes them badly."
        yield "peaks", f"{cause} Check for background work, or mixed types of core."
    if 2 * sum(r.settled is False for r in rounds) > len(rounds):
        cause = "Times were still falling when the warm-up ended."
        yield "warmup", f"{cause} Raise timing.max_warmup_seconds."


def _drift(rounds: Sequence[Round]) -> Iterator[str]:
    # A drift must show in every round. Otherwise it is noise, which the interval already covers.
    changes = [change for r in rounds if (change := slowdown(r))]
    telling = len(changes) >= _FEWEST_ROUNDS - 1 or sum(r.elapsed_s or 0 for r in rounds) > _LONG_S
    changes = changes if telling else []
    if changes and min(changes) > _DRIFT:
        rise = statistics.median(changes) - 1
        yield f"Times rose by {rise:.0%} within each round, as when a chip heats and throttles."
    if changes and max(changes) < 1 / _DRIFT:
        fall = 1 - statistics.median(changes)
        yield f"Times fell by {fall:.0%} within each round. Raise timing.warmup."
    medians = [statistics.median(r.samples_ns) for r in rounds]
    steps = {after > before for before, after in itertools.pairwise(medians)}
    change = medians[-1] / medians[0]
    if len(rounds) >= _FEWEST_ROUNDS and len(steps) == 1 and not _DRIFT**-2 < change < _DRIFT**2:
        yield f"Times drifted by {change - 1:+.0%} from the first round to the last."
