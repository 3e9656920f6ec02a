"""A cell's latency from its rounds.

Samples within one process agree far better than processes do, so the round is the unit of
replication: each gives one median, and the interval comes from how those differ.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from npubench.results import Result

CONFIDENCE = 0.95
# Student's t at 97.5%, by the number of rounds. From six rounds on, ranks need no such table.
_T = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776}


@dataclass(frozen=True)
class Latency:
    latency_ms: float
    latency_lo_ms: float | None
    latency_hi_ms: float | None
    min_ms: float
    max_ms: float
    mean_ms: float


def measured(result: Result) -> Latency | None:
    """None unless the check saw real hardware and every round ended well."""
    rounds = result.rounds
    if result.check.evidence != "measured" or not rounds or any(r.failure for r in rounds):
        return None
    return summarize([r.samples_ns for r in rounds])


def time_of(result: Result) -> float | None:
    """Milliseconds: measured on real hardware, and otherwise the compiler's estimate."""
    if result.check.evidence == "measured":
        return times.latency_ms if (times := measured(result)) else None
    return result.check.estimate.ms if result.check.estimate else None


def summarize(rounds_ns: Sequence[Sequence[int]]) -> Latency:
    medians = [statistics.median(samples) / 1e6 for samples in rounds_ns]
    low, high = median_interval(medians) if len(medians) > 1 else (None, None)
    return Latency(
        latency_ms=statistics.median(medians),
        latency_lo_ms=low,
        latency_hi_ms=high,
        min_ms=min(map(min, rounds_ns)) / 1e6,
        max_ms=max(map(max, rounds_ns)) / 1e6,
        # Rounds weigh the same, although a fast one holds more samples.
        mean_ms=statistics.fmean(map(statistics.fmean, rounds_ns)) / 1e6,
    )


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the median of the distribution that two or more values come from."""
    ordered, count = sorted(values), len(values)
    if count in _T:
        # Even the extremes of so few values cover less than 95%, so assume log-normal times.
        logs = [math.log(value) for value in ordered]
        reach = _T[count] * statistics.stdev(logs) / math.sqrt(count)
        centre, median = statistics.fmean(logs), statistics.median(ordered)
        return min(math.exp(centre - reach), median), max(math.exp(centre + reach), median)
    # The sign test's interval, which assumes nothing about the distribution.
    rank, outside = 0, 1
    while 2 * (outside + math.comb(count, rank + 1)) / 2**count <= 1 - CONFIDENCE:
        rank += 1
        outside += math.comb(count, rank)
    return ordered[rank], ordered[-1 - rank]
