"""Lines that say what is running, how many cells are done, and how long the rest should take."""

import contextlib
import statistics
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from npubench import console
from npubench.planning.cost import duration, emulated_s
from npubench.planning.plan import Plan, rule_of

# The least silence before a line: as a step starts, and while it runs. The second is longer than a
# usual round, so that nothing is printed beside one.
_BEFORE_STEP_S, _DURING_STEP_S = 5.0, 20.0
# By the store's folder. Each stands in until a step of that kind has been timed.
_FIRST_GUESS_S = {"workloads": 1.0, "models": 1.0, "checks": 2.0, "rounds": 1.5, "energy": 30.0}


class Progress:
    def __init__(
        self,
        plan: Plan,
        say: Callable[[str], None] = console.say,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._plan, self.say, self._clock = plan, say, clock
        self._lock = threading.Lock()
        self._now = self._last_line = clock()
        # The records still to be made, each with its kind. Steps of one kind take about as long.
        self._kinds = {name: self._kind(name) for name in plan.todo if rule_of(name) != "advise"}
        self._seconds: dict[tuple[str, ...], list[float]] = defaultdict(list)
        self._guesses_s = {kind: self._guess_s(name) for name, kind in self._kinds.items()}
        # When each running step began, and its share of the time since. Overlapping steps split it.
        self._began: dict[str, float] = {}
        self._spent_s: dict[str, float] = defaultdict(float)
        self._heard: dict[str, str] = {}

    @contextlib.contextmanager
    def running(self, names: Sequence[str]) -> Iterator[None]:
        """Workers are making these records."""
        ended = threading.Event()

        def keep_telling() -> None:
            while not ended.wait(_DURING_STEP_S):
                self.tell()

        with self._up_to_date():
            self._began |= dict.fromkeys(names, self._now)
        self.tell()
        threading.Thread(target=keep_telling, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            with self._up_to_date():
                self._began = {name: at for name, at in self._began.items() if name not in names}

    def hear(self, name: str, words: str) -> None:
        """What the worker for this record says that it is at, as in `layer 3 of 30`."""
        self._heard[name] = words

    def tell(self) -> None:
        """Name the step that has been running for longest, unless there was a line just now."""
        with self._up_to_date():
            if self._began and self._now - self._last_line >= _BEFORE_STEP_S:
                name, began = next(iter(self._began.items()))
                more = f" and {len(self._began) - 1} more" if len(self._began) > 1 else ""
                age = f" ({self._now - began:.0f} s so far)" if self._now - began >= 1 else ""
                place = f", {words}" if (words := self._heard.get(name)) else ""
                self._line(f"{self._step(name)}{place}{more}{age}")

    def done(self, name: str, failure: str = "") -> None:
        # A study of operators looks for refusals, and its report lists them.
        if self._plan.settings.kind == "operators":
            failure = ""
        with self._up_to_date():
            self._began.pop(name, None)
            if kind := self._kinds.pop(name, None):
                self._seconds[kind].append(self._spent_s.pop(name, 0))
            if failure or not self._kinds:
                self._line(failure and f"{self._step(name)}: {failure}")

    def drop(self, names: Iterable[str]) -> None:
        """These records turn out not to need a worker."""
        with self._lock:
            for name in names:
                self._kinds.pop(name, None)

    @contextlib.contextmanager
    def _up_to_date(self) -> Iterator[None]:
        with self._lock:
            before, self._now = self._now, self._clock()
            for name in self._began:
                self._spent_s[name] += (self._now - before) / len(self._began)
            yield

    def _line(self, text: str) -> None:
        self._last_line, total = self._now, len(self._plan.cells)
        done = f"{total - self._plan.cells_needing(self._kinds):>{len(str(total))}}/{total}"
        left = f", {self._time_left()}" if self._kinds else ""
        self.say(f"[{done} cells done{left}] {text}".rstrip())

    def _time_left(self) -> str:
        steps = Counter((kind, self._spent_s.get(name, 0)) for name, kind in self._kinds.items())
        left_s = 0.0
        for (kind, spent_s), count in steps.items():
            # Only the steps that took longer say anything of one that has come this far.
            longer = [s for s in self._seconds[kind] or [self._guesses_s[kind]] if s >= spent_s]
            if not longer:
                return "time left unknown"
            left_s += count * (statistics.fmean(longer) - spent_s)
        return f"{duration(max(left_s, 1))} left"

    def _step(self, name: str) -> str:
        return f"{rule_of(name)} {self._plan.label(name)}"

    def _guess_s(self, name: str) -> float:
        folder = name.partition("/")[0]
        check_s = emulated_s(self._plan.entry_of[name]) if folder == "checks" else 0
        return max(_FIRST_GUESS_S[folder], check_s)

    def _kind(self, name: str) -> tuple[str, ...]:
        folder, cell = name.partition("/")[0], self._plan.entry_of[name].cell
        if folder in ("workloads", "models"):
            return (folder,)
        return folder, cell.device.name, str(cell.scenario)
