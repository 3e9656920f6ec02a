"""The workers on this machine. Most of a small job is imports, so these are done ahead of it.

For untimed work one process imports everything once, and forks for each job where the system can.
A measurement always gets a new interpreter; several of those start side by side, and then wait.
"""

import contextlib
import getpass
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import filelock

from npubench.console import say
from npubench.execution.children import Children
from npubench.execution.interleave import Batch, run_interleaved
from npubench.execution.process import Outcome, Process, Task
from npubench.hardware import cores, machine, power
from npubench.worker.protocol import FORKS, MEASURING

_LOCK_NAME = "npubench-timing"
_MOST_STARTED_AHEAD = 4


class Pool:
    def __init__(self, children: Children) -> None:
        self._children = children
        # By interpreter and mode.
        self._idle: dict[tuple[str | None, str], list[Process]] = defaultdict(list)
        self._emulating: list[Process] = []
        self._lock = threading.RLock()
        power.keep_awake(True)

    def run(self, batch: Batch, scratch: Path) -> Iterator[Outcome]:
        """Yield the outcomes in the tasks' order. Raises StoppedError."""
        if batch[0][0].mode != MEASURING:
            yield from (self._run_untimed(task, scratch) for tasks in batch for task in tasks)
            return
        with contextlib.ExitStack() as stack:
            stack.callback(self._timing_lock().release)

            def begin(task: Task) -> Process:
                if not self._idle[task.python, MEASURING]:
                    self.start_ahead(task.python, MEASURING, machine.usable_cores())
                self.wait_until_quiet()
                process = self._take(task.python, MEASURING)
                stack.callback(process.close)
                process.begin(task, scratch)
                return process

            yield from run_interleaved(batch, begin)

    def start_ahead(self, python: str | None, mode: str, count: int = 1) -> None:
        with self._lock:
            idle = self._idle[python, mode]
            while len(idle) < min(count, _MOST_STARTED_AHEAD):
                # Workers are taken from the end, where those are that have done their imports.
                idle.insert(0, Process(self._children, python, mode))

    def wait_until_quiet(self) -> None:
        """Wait until no idle worker is still importing."""
        with self._lock:
            for idle in self._idle.values():
                for process in idle:
                    process.wait_until_ready()

    def close(self) -> None:
        power.keep_awake(False)
        while self._idle:
            for process in self._idle.popitem()[1]:
                process.close()

    def _take(self, python: str | None, mode: str) -> Process:
        with self._lock:
            idle = self._idle[python, mode]
            while idle and not idle[-1].is_alive:
                idle.pop().close()
            return idle.pop() if idle else Process(self._children, python, mode)

    def _run_untimed(self, task: Task, scratch: Path) -> Outcome:
        process = self._take(task.python, task.mode)
        process.begin(task, scratch)
        if not FORKS:
            self.start_ahead(task.python, task.mode)
        with self._own_cores(process) if task.emulates else contextlib.nullcontext():
            outcome = process.finish()
        if process.is_alive:
            with self._lock:
                self._idle[task.python, task.mode].append(process)
        return outcome

    @contextlib.contextmanager
    def _own_cores(self, process: Process) -> Iterator[None]:
        def divide() -> None:
            with self._lock:
                cores.divide([other.worker for other in self._emulating if other.worker])

        self._emulating.append(process)
        divide()
        try:
            yield
        finally:
            self._emulating.remove(process)
            divide()

    def _timing_lock(self) -> filelock.BaseFileLock:
        """It is held by whichever run on this machine is measuring, in whatever folder."""
        # Not $TMPDIR, which a scheduler gives each job of its own.
        shared = Path(tempfile.gettempdir() if sys.platform == "win32" else "/tmp")
        try:
            return self._acquire(shared / f"{_LOCK_NAME}.lock")
        except OSError:
            own = f"{_LOCK_NAME}-{getpass.getuser()}.lock"
            return self._acquire(Path(tempfile.gettempdir(), own))

    def _acquire(self, path: Path) -> filelock.BaseFileLock:
        lock, told = filelock.FileLock(path, mode=0o666, thread_local=False), False
        while True:
            try:
                lock.acquire(timeout=3, poll_interval=0.02)
                return lock
            except filelock.Timeout:
                self._children.require_running()
                if not told:
                    say("Another run is timing on this machine. Waiting for it.")
                    told = True
