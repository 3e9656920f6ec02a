"""Carry out an order on this machine."""

import contextlib
import getpass
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from npubench.console import say
from npubench.execution import children
from npubench.execution.interleave import Timed, run_heats
from npubench.execution.process import Task, run_task

_LOCK_NAME = "npubench-timing"


@dataclass(frozen=True)
class Order:
    """One task, or groups of tasks that take turns."""

    groups: Sequence[Sequence[Task]]
    in_turns: bool = False
    # Whether it measures time or energy, and so must not run beside another that does.
    alone: bool = False

    @property
    def tasks(self) -> list[Task]:
        return [task for group in self.groups for task in group]


def perform(order: Order, scratch: Path) -> Iterator[Timed]:
    with _machine() if order.alone else contextlib.nullcontext():
        if order.in_turns:
            yield from run_heats(order.groups, scratch)
        else:
            yield from ((i, "", run_task(task, scratch)) for i, task in enumerate(order.tasks))


@contextlib.contextmanager
def _machine() -> Iterator[None]:
    """Held by whichever run on this machine is timing, in whatever folder."""
    # Not $TMPDIR, which a scheduler gives each job of its own.
    shared = Path(tempfile.gettempdir() if sys.platform == "win32" else "/tmp")
    try:
        lock = _acquired(shared / f"{_LOCK_NAME}.lock")
    except OSError:
        lock = _acquired(Path(tempfile.gettempdir(), f"{_LOCK_NAME}-{getpass.getuser()}.lock"))
    try:
        yield
    finally:
        lock.release()


def _acquired(path: Path) -> filelock.BaseFileLock:
    lock, told = filelock.FileLock(path, mode=0o666, thread_local=False), False
    while True:
        try:
            lock.acquire(timeout=3, poll_interval=0.02)
            return lock
        except filelock.Timeout:
            children.require_running()
            if not told:
                say("Another run is timing on this machine. Waiting for it.")
                told = True
