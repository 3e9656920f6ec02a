"""Times as other tools print them, which may be no times at all."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from npubench.errors import InputError
from npubench.store.results import Reading

# What printf or a stream makes of a number: 12.5, 1.5e+04, -1, nan, -nan(ind), inf or 1.#INF.
PRINTED = r"[-+]?(?:\d+(?:[.,]\d*)?(?:[eE][-+]?\d+|#\w+)?|(?i:nan(?:\(\w+\))?|inf(?:inity)?))"


def is_time(value: float) -> bool:
    return 0 < value < math.inf


def positive(printed: str) -> float | None:
    """None if it is not a positive, finite number."""
    try:
        value = float(printed.replace(",", "."))
    except ValueError:
        return None
    return value if is_time(value) else None


def to_ms(printed: str, *, per_ms: float = 1) -> float | None:
    ms = (positive(printed) or 0) / per_ms
    return ms if is_time(ms) else None


def invalid(what: str, printed: str) -> str:
    return f"The time of {what} is invalid: it is {printed}, and a time must be above zero."


def refusal(notes: Sequence[str]) -> InputError:
    """For a file that holds nothing but invalid times."""
    text = " ".join(notes)
    return InputError(f"{text[0].lower()}{text[1:]} Run the tool again, and look for its errors.")


def median_after_first_ms(times_us: Sequence[float]) -> float | None:
    """A first run is slower, so it counts only if no later one has a valid time."""
    valid = list(filter(is_time, times_us[1:])) or list(filter(is_time, times_us[:1]))
    return statistics.median(valid) / 1000 if valid else None


def invalid_runs(times_us: Sequence[float]) -> list[str]:
    """A note about the runs that `median_after_first_ms` leaves out, if there are any."""
    bad = [us for us in times_us if not is_time(us)]
    if not bad:
        return []
    what = "the run" if len(times_us) == 1 else f"{len(bad):,} of {len(times_us):,} runs"
    return [invalid(what, f"{bad[0]:g} us")]


def joined(parts: Sequence[Reading], notes: Sequence[str] = ()) -> Reading:
    """One reading for a file's networks, graphs or runs. Their times are never added up.

    If they say nothing, the file is refused with their notes, which name the invalid times.
    """
    placed = any(part.accelerator or part.device or part.device_ops is not None for part in parts)
    if not placed and not any(part.latency_ms or part.operators for part in parts):
        raise refusal([note for part in parts for note in part.notes][:3])
    if len(parts) == 1:
        return replace(parts[0], notes=(*parts[0].notes, *notes))
    shared = {
        field: values.pop()
        for field in ("evidence", "runs", "threads", "accelerator", "device")
        if len(values := {getattr(part, field) for part in parts}) == 1
    }
    return Reading(format=parts[0].format, parts=tuple(parts), notes=tuple(notes), **shared)


def numbered(parts: Sequence[Reading]) -> list[Reading]:
    """Names for several benchmarks in one log, which has none for them."""
    if len(parts) == 1:
        return list(parts)
    return [replace(part, name=f"benchmark {n}") for n, part in enumerate(parts, 1)]
