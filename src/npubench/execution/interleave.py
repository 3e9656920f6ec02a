"""Time several cells in the same seconds: each in its own process, in short turns.

A machine's speed drifts within a second, by more than most differences that are worth finding.
Cells that alternate every few hundredths of a second meet the same drift, so it leaves their ratio.
"""

import contextlib
import random
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from npubench.execution.process import Outcome, Process, Task
from npubench.worker.jobs import GO, TURN_MARK

# A heat takes no further group once its workers hold this much.
_ENOUGH_BYTES = 600_000_000

# A task's position among all of them, the name of its heat, and what came of it.
Timed = tuple[int, str, Outcome]


def run_heats(groups: Sequence[Sequence[Task]], scratch: Path) -> Iterator[Timed]:
    """As many tasks to a heat as memory allows. A group is split only if memory is short."""
    waiting = [(task, not rank) for group in groups for rank, task in enumerate(group)]
    position = 0
    while position < len(waiting):
        name, first = uuid.uuid4().hex[:8], position
        room = psutil.virtual_memory().available / 3
        with contextlib.ExitStack() as stack:
            heat: list[_Runner] = []
            for task, opens_group in waiting[position:]:
                held = sum(runner.held_bytes for runner in heat)
                if heat and held > (min(room, _ENOUGH_BYTES) if opens_group else room):
                    break
                heat.append(_Runner(stack.enter_context(Process(task, scratch, talks=True))))
                position += 1
            _race(heat)
            outcomes = [runner.finish() for runner in heat]
        yield from ((first + rank, name, outcome) for rank, outcome in enumerate(outcomes))


def _race(heat: list["_Runner"]) -> None:
    # In a new order each time, so that no cell falls in step with some periodic work.
    order = random.Random()
    while any(runner.state == "wanting" for runner in heat):
        for runner in order.sample(heat, len(heat)):
            if runner.state in ("wanting", "content"):
                runner.take_turn()


class _Runner:
    """A worker that is paused between its turns, since a runtime's idle threads spin."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._paused: psutil.Process | None = None
        self._outcome: Outcome | None = None
        self.state, self.held_bytes = "ended", 0
        self._hear()

    def take_turn(self) -> None:
        self._process.send(GO)
        self._resume()
        self._hear()

    def finish(self) -> Outcome:
        self._resume()
        return self._outcome or self._process.finish()

    def _hear(self) -> None:
        while (line := self._process.receive()) is not None:
            if line.startswith(TURN_MARK):
                _, self.state, pid, held = line.split()
                self.held_bytes = int(held)
                with contextlib.suppress(psutil.NoSuchProcess):
                    self._paused = self._paused or psutil.Process(int(pid))
                    self._paused.suspend()
                return
        self.state, self.held_bytes, self._paused = "ended", 0, None
        self._outcome = self._process.finish()

    def _resume(self) -> None:
        if self._paused:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._paused.resume()
