"""When a warm-up is over, and when a round has sampled enough."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Literal

from npubench.specs import Sampling
from npubench.store.samples import median_error

# Runs for at least this many seconds and at most this many times, and gives each run's time in ns.
Stretch = Callable[[float, int | None], list[int]]
# A round that is `content` has met its target, but can go on for the sake of its partners.
State = Literal["wanting", "content", "spent"]

_WARMUP_STEP_S = 0.01
_STILL_FALLING = 0.98
_FEWEST_TURNS = 5


def warm_up(stretch: Stretch, sampling: Sampling) -> tuple[list[int], bool | None]:
    """The times, and whether they settled: None if that wasn't asked or can't be told."""
    if sampling.warmup is not None:
        return (stretch(math.inf, sampling.warmup) if sampling.warmup else []), None
    times = stretch(0, 1)
    best, calm, steps = float(times[0]), 0, 0
    # Quantized models take two runs, so the first doesn't count against the bound.
    while calm < 2 and (not steps or sum(times[1:]) < sampling.max_warmup_seconds * 1e9):
        # Each step is longer than the last, or a slow fall would pass for none.
        step = stretch(_WARMUP_STEP_S * 1.5**steps, None)
        median = statistics.median(step)
        calm = calm + 1 if median >= _STILL_FALLING * best else 0
        best, steps = min(best, median), steps + 1
        times += step
    return times, True if calm else False if steps > 2 else None


def state(sampling: Sampling, medians_ns: Sequence[float], runs: int, seconds: float) -> State:
    """From each turn's median so far. Runs within a turn are too alike to judge the noise by."""
    if sampling.iterations is not None:
        return "wanting" if runs < sampling.iterations else "spent"
    if seconds >= (sampling.seconds or sampling.max_seconds):
        return "spent"
    if sampling.seconds or seconds < sampling.min_seconds or len(medians_ns) < _FEWEST_TURNS:
        return "wanting"
    noise = median_error([math.log(median) for median in medians_ns])
    return "content" if 100 * noise <= sampling.noise_pct else "wanting"
