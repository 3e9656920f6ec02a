"""How much faster one cell is than another, and how sure that is.

All arithmetic is on logarithms, where a drift that scales both times cancels.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from npubench.analysis import latency
from npubench.store.results import Result
from npubench.store.samples import median_error

Verdict = Literal["faster", "slower", "same", "inconclusive"]
# How the rounds were matched: in alternating time slices, one after another, or not at all.
Pairing = Literal["turns", "rounds", "none"]

_FEWEST_SLICES, _MOST_ROUNDS = 3, 1000
_POWER, _MOST_SLOWDOWN = 0.9, 100


@dataclass(frozen=True, kw_only=True)
class RoundTime:
    """What a comparison needs of a round."""

    ms: float
    slices_ms: Sequence[float] = ()
    batch: str = ""
    heat: str = ""
    yardstick_ms: float | None = None
    machine: str = ""


@dataclass(frozen=True, kw_only=True)
class Ratio:
    """The base's time over the other's: above 1, the other is faster."""

    log: float
    error: float
    freedom: float
    rounds: int
    pairing: Pairing
    # The same ratio for the machine itself, if the two were timed at different times.
    machine_log: float = 0.0

    @property
    def value(self) -> float:
        return math.exp(self.log)

    @property
    def machine(self) -> float:
        return math.exp(self.machine_log)

    def bounds(self, comparisons: tuple[int, int] = (1, 1)) -> tuple[float, float] | None:
        """A 95% interval, with each end corrected for its number of comparisons."""
        if self.rounds < 2:
            return None
        low, high = (self.error * latency.student_t(self.freedom, count) for count in comparisons)
        # The machine may account for all of its own change, or for none.
        ends = self.log, self.log - self.machine_log
        # exp() overflows on the interval of two wild rounds.
        return math.exp(max(min(ends) - low, -99)), math.exp(min(max(ends) + high, 99))

    def verdict(self, same_within_pct: float, comparisons: tuple[int, int] = (1, 1)) -> Verdict:
        if (bounds := self.bounds(comparisons)) is None:
            return "inconclusive"
        (low, high), margin = bounds, 1 + same_within_pct / 100
        if low > 1 and self.value > margin:
            return "faster"
        if high < 1 and self.value < 1 / margin:
            return "slower"
        return "same" if low >= 1 / margin and high <= margin else "inconclusive"

    def detectable(
        self, same_within_pct: float, comparisons: int = 1, rounds: int | None = None
    ) -> float | None:
        """The least slowdown that this much noise lets a verdict catch 9 times in 10, if any."""
        if self.rounds < 2:
            return None
        from scipy.special import nctdtrinc, ndtri

        count = rounds or self.rounds
        # Welch's varies from count - 1 to twice that. With this, simulations give the power.
        freedom = 1.5 * count - 2
        error = self.error * math.sqrt(self.rounds / count)
        critical = latency.student_t(freedom, comparisons)
        significant = error * nctdtrinc(freedom, 1 - _POWER, critical)
        notable = error * ndtri(_POWER) + math.log1p(same_within_pct / 100)
        # A change in the speed of the machine may hide as much, or be blamed for it.
        least = max(significant, notable) + abs(self.machine_log)
        return math.exp(least) if least < math.log(_MOST_SLOWDOWN) else None

    def rounds_to_detect(
        self, slowdown: float, same_within_pct: float, comparisons: int = 1
    ) -> int | None:
        """If the noise stays. None if too many, or if there is no telling."""
        counts = range(self.rounds, _MOST_ROUNDS + 1) if self.rounds > 1 else ()
        for count in counts:
            if (self.detectable(same_within_pct, comparisons, count) or math.inf) <= slowdown:
                return count
        return None

    def rounds_needed(self, same_within_pct: float, comparisons: int = 1) -> int | None:
        """The rounds that a verdict needs if the ratio and noise stay. None if too many."""
        if self.rounds < 2:
            return 2
        margin, size = math.log1p(same_within_pct / 100), abs(self.log)
        reach = size if size > margin else margin - size
        scatter = self.error * math.sqrt(self.rounds)
        counts = range(self.rounds + 1, _MOST_ROUNDS + 1)
        return next(
            (n for n in counts if latency.student_t(n - 1, comparisons) * scatter < reach * n**0.5),
            None,
        )


def rounds_of(result: Result) -> list[RoundTime]:
    """A pipeline is judged by its throughput, since each of its requests waits for the others."""
    pipelined = latency.is_pipelined(result)
    return [
        RoundTime(
            ms=1000 * r.elapsed_s / r.runs
            if pipelined and r.elapsed_s and r.runs
            else statistics.median(r.samples_ns) / 1e6,
            slices_ms=latency.slice_medians_ms(r),
            batch=r.batch,
            heat=r.heat,
            machine=r.machine.tag if r.machine else "",
            yardstick_ms=r.yardstick_ns and r.yardstick_ns / 1e6,
        )
        for r in result.rounds
    ]


def compared_ms(result: Result) -> float:
    """The one time by which a measured cell is ranked."""
    return statistics.median(timed.ms for timed in rounds_of(result))


def ratio(base: Sequence[RoundTime], other: Sequence[RoundTime]) -> Ratio:
    """Use the pairs of rounds that were timed together, or all rounds if few are paired."""
    partners = {timed.batch: timed for timed in other if timed.batch}
    pairs = [(timed, partners[timed.batch]) for timed in base if timed.batch in partners]
    if 2 * len(pairs) <= min(len(base), len(other)):
        return unpaired(base, other, same_machine=on_one_machine(base, other))
    logs, errors, interleaved = zip(*(_pair(*pair) for pair in pairs), strict=True)
    scatter = statistics.stdev(logs) if len(logs) > 1 else 0
    # A few rounds may agree by chance, but not truly better than their own slices allow.
    floor = statistics.median(errors)
    return Ratio(
        log=statistics.fmean(logs),
        error=max(scatter, floor) / math.sqrt(len(logs)),
        freedom=len(logs) - 1,
        rounds=len(logs),
        pairing="turns" if all(interleaved) else "rounds",
    )


def on_one_machine(*sides: Sequence[RoundTime]) -> bool:
    return len({timed.machine for side in sides for timed in side} - {""}) <= 1


def unpaired(
    base: Sequence[RoundTime], other: Sequence[RoundTime], *, same_machine: bool = True
) -> Ratio:
    """Welch's interval, widened by any change in the speed of the machine."""
    sides = [[math.log(timed.ms) for timed in side] for side in (base, other)]
    rounds = min(map(len, sides))
    parts = [statistics.variance(side) / len(side) if rounds > 1 else 0 for side in sides]
    weights = sum(part**2 / max(len(side) - 1, 1) for part, side in zip(parts, sides, strict=True))
    yardsticks = [[t.yardstick_ms for t in side if t.yardstick_ms] for side in (base, other)]
    speeds = [statistics.fmean(map(math.log, side)) for side in yardsticks if all(yardsticks)]
    return Ratio(
        log=statistics.fmean(sides[0]) - statistics.fmean(sides[1]),
        error=math.sqrt(sum(parts)),
        freedom=sum(parts) ** 2 / weights if weights else 1,
        rounds=rounds,
        pairing="none",
        machine_log=speeds[0] - speeds[1] if speeds and same_machine else 0,
    )


def _pair(base: RoundTime, other: RoundTime) -> tuple[float, float, bool]:
    """One round's ratio, its standard error as the slices show it, and whether they alternated."""
    slices = [math.log(a / b) for a, b in zip(base.slices_ms, other.slices_ms, strict=False)]
    if base.heat and base.heat == other.heat and len(slices) >= _FEWEST_SLICES:
        return statistics.median(slices), median_error(slices), True
    own = [
        median_error([math.log(ms) for ms in timed.slices_ms])
        for timed in (base, other)
        if len(timed.slices_ms) >= _FEWEST_SLICES
    ]
    return math.log(base.ms / other.ms), math.hypot(*own), False
