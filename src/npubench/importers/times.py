"""Times as other tools print them, which may be no times at all."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from npubench.errors import InputError
from npubench.importers.text import number_or_nan
from npubench.store.results import Reading

# What printf or a stream makes of a number: 12.5, 1.5e+04, -1, nan, -nan(ind), inf or 1.#INF.
PRINTED = r"[-+]?(?:\d+(?:[.,]\d*)?(?:[eE][-+]?\d+|#\w+)?|(?i:nan(?:\(\w+\))?|inf(?:inity)?))"
_PER_MS = {"us": 1000, "ms": 1, "s": 0.001}


def is_positive(value: float) -> bool:
    """Whether it can be a time or a rate, which NaN and infinity can't."""
    return 0 < value < math.inf


def to_ms(printed: str, unit: str = "ms") -> float | None:
    ms = number_or_nan(printed) / _PER_MS[unit]
    return ms if is_positive(ms) else None


def timed(reading: Reading, printed: str, unit: str = "ms") -> Reading:
    """The reading with that latency, or else with a note that the time is invalid."""
    if ms := to_ms(printed, unit):
        return replace(reading, latency_ms=ms)
    return noted(reading, invalid(reading.name or "an inference", f"{printed} {unit}"))


def noted(reading: Reading, *notes: str) -> Reading:
    return replace(reading, notes=(*reading.notes, *notes))


def invalid(what: str, printed: str) -> str:
    return f"The time of {what} is invalid: it is {printed}, and a time must be above zero."


def refusal(notes: Sequence[str]) -> InputError:
    """The error for a file that holds nothing but invalid times."""
    text = " ".join(notes)
    return InputError(f"{text[0].lower()}{text[1:]} Run the tool again, and look for its errors.")


def median_after_first_ms(times_us: Sequence[float]) -> float | None:
    """A first run is slower, so it counts only if no later one has a valid time."""
    valid = list(filter(is_positive, times_us[1:])) or list(filter(is_positive, times_us[:1]))
    return statistics.median(valid) / 1000 if valid else None


def invalid_runs(times_us: Sequence[float]) -> list[str]:
    """A note about the runs that `median_after_first_ms` leaves out, if there are any."""
    bad = [us for us in times_us if not is_positive(us)]
    if not bad:
        return []
    what = "the run" if len(times_us) == 1 else f"{len(bad):,} of {len(times_us):,} runs"
    return [invalid(what, f"{bad[0]:g} us")]


def joined(readings: Sequence[Reading], notes: Sequence[str] = ()) -> Reading:
    """One reading for a file's networks, graphs or runs. Their times are never added up.

    If they say nothing, the file is refused with their notes, which name the invalid times.
    """
    placed = any(r.accelerator or r.device or r.device_ops is not None for r in readings)
    if not placed and not any(r.latency_ms or r.operators or r.rates for r in readings):
        raise refusal([note for reading in readings for note in reading.notes][:3])
    if len(readings) == 1:
        return noted(readings[0], *notes)
    shared = {
        field: values.pop()
        for field in ("evidence", "runs", "threads", "accelerator", "device")
        if len(values := {getattr(reading, field) for reading in readings}) == 1
    }
    return Reading(format=readings[0].format, parts=tuple(readings), notes=tuple(notes), **shared)


def numbered(readings: Sequence[Reading], noun: str = "benchmark") -> list[Reading]:
    """Names for several benchmarks or queries in one log, which has none for them."""
    if len(readings) == 1:
        return list(readings)
    return [replace(reading, name=f"{noun} {n}") for n, reading in enumerate(readings, 1)]
