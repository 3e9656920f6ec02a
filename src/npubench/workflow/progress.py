"""Lines that say how many cells are done and how long the rest should take."""

import statistics
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable

from npubench.console import say
from npubench.planning.cost import duration, emulated_s
from npubench.planning.plan import Plan

_QUIET_SECONDS = 5.0
# By the store's folder. Each stands in until a step of that kind has been timed.
_FIRST_GUESS_S = {"workloads": 1.0, "models": 1.0, "checks": 2.0, "rounds": 1.5, "energy": 30.0}


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._lock = threading.Lock()
        self._last_line = self._last_step = time.monotonic()
        # The records still to be made, each with its kind. Steps of one kind take about as long.
        self._kinds = {name: self._kind(name) for name in plan.todo}
        self._seconds: dict[tuple[str, ...], list[float]] = defaultdict(list)
        self._guesses_s = {kind: self._guess_s(name) for name, kind in self._kinds.items()}

    def drop(self, names: Iterable[str]) -> None:
        """These records turn out not to need a worker."""
        with self._lock:
            for name in names:
                self._kinds.pop(name, None)

    def done(self, name: str, text: str, *, always: bool = False) -> None:
        with self._lock:
            now = time.monotonic()
            # Since the last step's end, so that steps which overlap share their time.
            if kind := self._kinds.pop(name, None):
                self._seconds[kind].append(now - self._last_step)
            self._last_step = now
            if always or not self._kinds or now - self._last_line >= _QUIET_SECONDS:
                self._last_line, total = now, len(self._plan.cells)
                done = f"{total - self._plan.cells_needing(self._kinds):>{len(str(total))}}/{total}"
                say(f"[{done} cells done, {duration(self._seconds_left())} left] {text}")

    def _seconds_left(self) -> float:
        return sum(
            count * statistics.fmean(self._seconds[kind] or [self._guesses_s[kind]])
            for kind, count in Counter(self._kinds.values()).items()
        )

    def _guess_s(self, name: str) -> float:
        folder = name.partition("/")[0]
        check_s = emulated_s(self._plan.entry_of[name]) if folder == "checks" else 0
        return max(_FIRST_GUESS_S[folder], check_s)

    def _kind(self, name: str) -> tuple[str, ...]:
        folder, cell = name.partition("/")[0], self._plan.entry_of[name].cell
        if folder in ("workloads", "models"):
            return (folder,)
        return folder, cell.device.name, str(cell.scenario)
