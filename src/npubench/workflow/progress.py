"""Lines that say how many cells are done and how long the rest should take."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from npubench.console import say
from npubench.planning.plan import Plan

_QUIET_SECONDS = 5.0
# Stand-ins for each kind of step until one of that kind has been timed.
_FIRST_GUESS_S = {"prepare": 1.0, "build": 1.0, "check": 2.0, "round": 1.5, "energy": 30.0}


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._total = len(plan.entries)
        self._lock = threading.Lock()
        self._last_line = time.monotonic()
        self._spent: dict[tuple[str, str], list[float]] = defaultdict(list)
        # The records still to be made: each one's kind of step, and the cells that wait for it.
        self._kinds: dict[Path, tuple[str, str]] = {}
        self._waiters: dict[Path, list[int]] = defaultdict(list)
        self._waiting: dict[int, int] = defaultdict(int)
        self._left: dict[tuple[str, str], int] = defaultdict(int)
        for index, entry in enumerate(plan.runnable):
            device = entry.cell.device.name
            steps = [("prepare", ""), ("build", ""), ("check", device)]
            steps += [("round", f"{device} {entry.cell.scenario}")] * len(plan.rounds(entry))
            steps += [("energy", "")] * bool(plan.energy(entry))
            for path, kind in zip([*plan.records(entry), *plan.timings(entry)], steps, strict=True):
                if not path.exists():
                    self._left[kind] += path not in self._kinds
                    self._kinds.setdefault(path, kind)
                    self._waiters[path].append(index)
                    self._waiting[index] += 1

    @property
    def cells_done(self) -> int:
        return self._total - len(self._waiting)

    def drop(self, paths: Iterable[Path]) -> None:
        """These records turn out not to be needed."""
        with self._lock:
            for path in paths:
                self._settle(path)

    def step(self, path: Path, seconds: float, text: str, *, always: bool = False) -> None:
        with self._lock:
            if kind := self._settle(path):
                self._spent[kind].append(seconds)
            now = time.monotonic()
            if always or not self._kinds or now - self._last_line >= _QUIET_SECONDS:
                self._last_line = now
                done = f"{self.cells_done:>{len(str(self._total))}}/{self._total} cells done"
                say(f"[{done}, {duration(self.seconds_left())} left] {text}")

    def seconds_left(self) -> float:
        return sum(
            count
            * (sum(spent) / len(spent) if (spent := self._spent[kind]) else _FIRST_GUESS_S[kind[0]])
            for kind, count in self._left.items()
        )

    def _settle(self, path: Path) -> tuple[str, str] | None:
        if kind := self._kinds.pop(path, None):
            self._left[kind] -= 1
        for index in self._waiters.pop(path, ()):
            self._waiting[index] -= 1
            if not self._waiting[index]:
                del self._waiting[index]
        return kind


def hush_snakemake(explained: Callable[[], bool]) -> None:
    """Drop its lines about each job, which name only hashes. `--quiet` would hide errors too.

    Once the run has `explained` why it stops, its account of that is dropped too.
    """
    from snakemake.logging import logger

    def worth_showing(record: logging.LogRecord) -> bool:
        if explained():
            return False
        return record.levelno > logging.INFO or str(record.msg).startswith("Nothing to be done")

    logger.addFilter(worth_showing)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"about {seconds:.0f} s"
    return f"about {seconds / 60:.0f} min" if seconds < 7200 else f"about {seconds / 3600:.0f} h"
