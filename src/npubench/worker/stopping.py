"""When a warm-up is over, and when a round has sampled enough."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Literal

from npubench.specs import Sampling
from npubench.store.samples import median_error

# Runs for at least this many seconds and at most this many times, and gives each run's time in ns.
TimingLoop = Callable[[float, int | None], list[int]]
# A converged round has met its target, but goes on while others in its group need samples.
State = Literal["needs_samples", "converged", "finished"]

_WARMUP_STEP_S = 0.01
_STILL_FALLING = 0.98
_FEWEST_SLICES = 5


def warm_up(loop: TimingLoop, sampling: Sampling) -> tuple[list[int], bool | None]:
    """The times, and whether they settled: None if that wasn't asked or can't be told."""
    if sampling.warmup is not None:
        return (loop(math.inf, sampling.warmup) if sampling.warmup else []), None
    times = loop(0, 1)
    best, calm, steps = float(times[0]), 0, 0
    # Quantized models take two runs, so the first doesn't count against the bound.
    while calm < 2 and (not steps or sum(times[1:]) < sampling.max_warmup_seconds * 1e9):
        # Each step is longer than the last, or a slow fall would pass for none.
        step = loop(_WARMUP_STEP_S * 1.5**steps, None)
        median = statistics.median(step)
        calm = calm + 1 if median >= _STILL_FALLING * best else 0
        best, steps = min(best, median), steps + 1
        times += step
    return times, True if calm else False if steps > 2 else None


def state(sampling: Sampling, medians_ns: Sequence[float], runs: int, seconds: float) -> State:
    """Judged by each time slice's median: runs within a slice are too alike to show the noise."""
    if sampling.iterations is not None:
        return "needs_samples" if runs < sampling.iterations else "finished"
    if seconds >= (sampling.seconds or sampling.max_seconds):
        return "finished"
    if sampling.seconds or seconds < sampling.min_seconds or len(medians_ns) < _FEWEST_SLICES:
        return "needs_samples"
    noise = median_error([math.log(median) for median in medians_ns])
    return "converged" if 100 * noise <= sampling.noise_pct else "needs_samples"
