"""Time several cells in the same seconds: each in its own process, in short time slices.

A machine's speed drifts within a second, by more than most differences that are worth finding.
Cells that alternate every few hundredths of a second meet the same drift, so their ratio is free
of it.
"""

import contextlib
import random
import uuid
from collections.abc import Callable, Iterator, Sequence

import psutil

from npubench.execution.process import Outcome, Process, Task
from npubench.worker import protocol

# An interleaved group takes no further model once its workers hold this much.
_ENOUGH_BYTES = 600_000_000

# The tasks of each model. All of them are interleaved, as far as memory allows.
Batch = Sequence[Sequence[Task]]


def run_interleaved(batch: Batch, begin: Callable[[Task], Process]) -> Iterator[Outcome]:
    """Yield the outcomes in the tasks' order. A model's tasks are split only if memory is short."""
    group: list[_Member] = []
    room = psutil.virtual_memory().available / 3
    for tasks in batch:
        for rank, task in enumerate(tasks):
            limit = room if rank else min(room, _ENOUGH_BYTES)
            if sum(member.held_bytes for member in group) > limit:
                yield from _run_group(group)
                group = []
            group.append(_Member(begin(task)))
    yield from _run_group(group)


def _run_group(group: list["_Member"]) -> list[Outcome]:
    # In a new order each time, so that no cell falls in step with some periodic work.
    order = random.Random()
    while any(member.state == "needs_samples" for member in group):
        for member in order.sample(group, len(group)):
            if member.state in ("needs_samples", "converged"):
                member.run_slice()
    # Records call an interleaved group a `heat`.
    group_id = uuid.uuid4().hex[:8] if len(group) > 1 else ""
    outcomes = [member.finish() for member in group]
    return [Outcome(outcome.record | {"heat": group_id}, outcome.log) for outcome in outcomes]


class _Member:
    """A worker that is paused between its time slices, since a runtime's idle threads spin."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._await_slice_end()

    def run_slice(self) -> None:
        self._process.send(protocol.GO)
        self._signal(psutil.Process.resume)
        self._await_slice_end()

    def finish(self) -> Outcome:
        self._process.send(protocol.STOP)
        self._signal(psutil.Process.resume)
        return self._process.finish()

    def _await_slice_end(self) -> None:
        self.state, held = self._process.receive() or ("ended", "0")
        self.held_bytes = int(held)
        self._signal(psutil.Process.suspend)

    def _signal(self, send: Callable[[psutil.Process], None]) -> None:
        if self._process.worker:
            with contextlib.suppress(psutil.NoSuchProcess):
                send(self._process.worker)
