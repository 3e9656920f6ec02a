"""Numbers and lists as they read in a sentence or a table."""

import math
from collections.abc import Iterable
from typing import Any


def missing(value: Any) -> bool:
    """Whether it is None, NaN or pandas' NA. This avoids importing pandas."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>")


def number(value: Any, digits: int = 3) -> str:
    """With `digits` significant digits, but no whole digit rounded away. Empty if unknown."""
    if missing(value):
        return ""
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.1e}"
    places = digits - 1 - math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:,.{max(places, 0)}f}"


def estimate(ms: Any) -> str:
    """A compiler's estimate, which comes in whole microseconds."""
    return number(ms) if missing(ms) or ms >= 0.1 else f"{ms:.3f}"


def predicted(ms: Any) -> str:
    """A predicted time, with no more digits than its band deserves."""
    return number(ms, 2)


def rough(value: Any) -> str:
    """Two digits at most, even of a large number."""
    return "" if missing(value) else number(float(f"{value:.2g}"), 2)


def rough_band(low: Any, high: Any) -> str:
    return "" if missing(low) else f"{rough(low)} to {rough(high)}"


def rough_with_band(value: Any, low: Any, high: Any) -> tuple[str, str]:
    return rough(value), rough_band(low, high)


def band(low: Any, high: Any) -> str:
    return "" if missing(low) else f"{predicted(low)} to {predicted(high)}"


def decibels(value: Any) -> str:
    return "" if missing(value) else f"{value:z.1f}"


def fraction(value: Any) -> str:
    """A cosine or a share. Only an exact 1 reads as 1."""
    return "" if missing(value) else "1" if value > 1 - 1e-12 else f"{min(value, 0.9999):.4f}"


def score(value: Any) -> str:
    """Of any size. As in `fraction`, only an exact 1 reads as 1."""
    return fraction(value) if not missing(value) and 0.9999 < value < 1 else number(value, 4)


def text(value: Any) -> str:
    return "" if missing(value) else str(value)


def uncertain(value: Any, low: Any, high: Any) -> tuple[str, str]:
    """A number and its interval, rounded so that half of the interval has one or two digits."""
    if missing(value) or missing(low):
        return number(value), ""
    # No machine repeats itself much better than this, however well a few rounds agree.
    reach = max((high - low) / 2, value / 50)
    # Keep a second digit where the first is 1 or 2, as is usual in physics.
    places = -math.floor(math.log10(reach / 3))

    def shown(amount: float) -> str:
        digits = places + 1 + math.floor(math.log10(amount))
        return number(amount, min(max(digits, 2), 4))

    return shown(value), f"{shown(low)} to {shown(high)}"


def latency(row: Any) -> str:
    return uncertain(row.latency_ms, row.latency_lo_ms, row.latency_hi_ms)[0]


def latency_interval(row: Any) -> str:
    return uncertain(row.latency_ms, row.latency_lo_ms, row.latency_hi_ms)[1]


def ratio(row: Any) -> str:
    return uncertain(row.ratio, row.ratio_lo, row.ratio_hi)[0]


def ratio_interval(row: Any) -> str:
    return uncertain(row.ratio, row.ratio_lo, row.ratio_hi)[1]


def rate(row: Any) -> str:
    """GOPS, rounded like the time that they come from."""
    ends = (row.gops * row.latency_ms / ms for ms in (row.latency_hi_ms, row.latency_lo_ms))
    return "" if missing(row.gops) else uncertain(row.gops, *ends)[0]


def size(count: float) -> str:
    """A number of bytes, in MB or GB."""
    return f"{number(count / 1e9, 2)} GB" if count >= 1e9 else f"{number(count / 1e6, 2)} MB"


def capitalized(clause: str) -> str:
    return clause[0].upper() + clause[1:]


def sentence(clause: str) -> str:
    return f"{capitalized(clause)}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def out_of(count: int, total: int, noun: str) -> str:
    """Such as `3 of 5 models`, `all 5 models` or `the model`."""
    if count == total:
        return {1: f"the {noun}", 2: f"both {noun}s"}.get(total, f"all {total:,} {noun}s")
    return f"{count:,} of {counted(total, noun)}" if count else f"no {noun}"


def span(*ends: str) -> str:
    """Such as `2 to 5`. Ends that read the same are said once."""
    return " to ".join(dict.fromkeys(ends))


def listing(items: Iterable[str], most: int = 4, last: str = "and") -> str:
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f" {last} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def times(factor: Any) -> str:
    """A ratio, with enough digits to tell it from 1."""
    return f"{factor:.2f}" if not missing(factor) and 0.1 <= factor < 10 else number(factor, 2)


def placement(accelerator: str, device_ops: int, cpu_ops: int) -> str:
    sides, total = (("CPU", cpu_ops), (accelerator, device_ops)), cpu_ops + device_ops or 1
    return ", ".join(f"{side} operators = {n} ({100 * n / total:.1f}%)" for side, n in sides)
