"""An energy sensor, and adding up what it shows."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

_POLL_S = 0.2
LONGEST_TICK_S = 2.5


class Reach(IntEnum):
    """How much of the machine a rail feeds."""

    UNKNOWN = 0
    PART = 1
    PROCESSOR = 2
    SYSTEM = 3


@dataclass(frozen=True, kw_only=True)
class Rail:
    name: str
    reach: Reach
    # Joules so far, or for a gauge watts now. Raises OSError or ValueError.
    read: Callable[[], float]
    is_gauge: bool = False
    # Where the counter starts again from 0.
    wraps_at_j: float | None = None


class Meter:
    """Sums the energy of non-overlapping rails while the `with` block runs."""

    def __init__(self, rails: Sequence[Rail], clock: Callable[[], float] = time.monotonic) -> None:
        self._rails, self._clock = rails, clock
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._error: Exception | None = None
        self.joules = self.seconds = 0.0
        self._last = self._read()

    def __enter__(self) -> "Meter":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        if self._error:
            raise self._error
        self.poll()

    def poll(self) -> None:
        (then, before), (now, after) = self._last, (latest := self._read())
        for rail, old, new in zip(self._rails, before, after, strict=True):
            if rail.is_gauge:
                self.joules += (old + new) / 2 * (now - then)
            elif new >= old:
                self.joules += new - old
            elif rail.wraps_at_j:
                self.joules += new - old + rail.wraps_at_j
            else:
                raise ValueError("its counter ran backwards")
        self.seconds += now - then
        self._last = latest

    def _read(self) -> tuple[float, list[float]]:
        return self._clock(), [rail.read() for rail in self._rails]

    def _watch(self) -> None:
        try:
            while not self._done.wait(_POLL_S):
                self.poll()
        except (OSError, ValueError) as error:
            self._error = error


def until_tick(rails: Sequence[Rail], work: Callable[[], int], longest_s: float) -> int:
    """Work until a counter moves, and return the runs. Some move only about once a second."""
    counter = next((rail for rail in rails if not rail.is_gauge), None)
    if counter is None:
        return 0
    runs, deadline, before = 0, time.monotonic() + longest_s, counter.read()
    while counter.read() == before and time.monotonic() < deadline:
        runs += work()
    return runs
