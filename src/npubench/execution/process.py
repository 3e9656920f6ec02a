"""One worker in a child process, so that a crash or a hang in native code costs one record."""

import contextlib
import json
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from npubench.backends import native_log
from npubench.errors import StoppedError
from npubench.execution import boot, children
from npubench.hardware import machine
from npubench.store.records import Failure
from npubench.worker import jobs

_KEPT_LOG_BYTES, _LEAST_FREE_BYTES = 100_000, 1_000_000
# A month. Windows can't wait much longer.
_LONGEST_WAIT_S = 3e6
_NO_ROOM = re.compile(
    "No space left on device|Disk quota exceeded|File too large|not enough space on the disk"
)
_NO_START = re.compile(r"(?<=^ModuleNotFoundError: ).*\w'|^npubench needs Python [^\r\n]*\d", re.M)
# How a child ends when the user stops the run: by SIGINT or SIGTERM, or by Ctrl-C on Windows.
_STOPPED = (-signal.SIGINT, -signal.SIGTERM, 0xC000013A)


@dataclass(frozen=True, kw_only=True)
class Task:
    script: Path
    job: object
    timeout_s: float
    # None for this one.
    python: str | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """As JSON values: the last record that the worker left, and why it stopped short."""

    record: dict[str, Any] | None = None
    failure: dict[str, Any] | None = None
    log: str = ""
    machine: dict[str, Any] | None = None


def run_task(task: Task, scratch: Path) -> Outcome:
    with Process(task, scratch) as process:
        return process.finish()


class Process:
    def __init__(self, task: Task, scratch: Path, *, talks: bool = False) -> None:
        """A worker that `talks` sends lines on its standard output."""
        scratch.mkdir(parents=True, exist_ok=True)
        self._timeout_s, self._timed_out = task.timeout_s, False
        self._folder = Path(tempfile.mkdtemp(dir=scratch, prefix="")).absolute()
        environment = os.environ | {
            # Libraries' temporary files go with the folder, even if the worker is killed.
            "TMPDIR": str(self._folder),
            # numpy's idle threads spin for a while, on the cores that are being timed.
            "OPENBLAS_NUM_THREADS": "1",
        }
        if task.python:
            # They are this interpreter's, and would hand the other one its packages.
            environment = {
                k: v for k, v in environment.items() if k not in ("PYTHONPATH", "PYTHONHOME")
            }
        (self._folder / jobs.JOB_FILE).write_bytes(jobs.packed(task.job))
        with (self._folder / native_log.FILE).open("ab") as log:
            output = subprocess.PIPE if talks else log
            self._child = children.start(
                _command(task), stdout=output, stderr=log, cwd=self._folder, env=environment
            )
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        if self._child.stdout:
            threading.Thread(target=self._listen, args=[self._child.stdout], daemon=True).start()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        children.end(self._child)
        shutil.rmtree(self._folder, ignore_errors=True)

    def send(self, word: bytes) -> None:
        with contextlib.suppress(OSError):
            assert self._child.stdin
            os.write(self._child.stdin.fileno(), word)

    def receive(self) -> str | None:
        """The next line, or None if the worker has ended or is out of time."""
        try:
            line = self._lines.get(timeout=min(self._timeout_s, _LONGEST_WAIT_S))
        except queue.Empty:
            self._time_out()
            return None
        return line.decode(errors="replace") if line else None

    def finish(self) -> Outcome:
        """Wait for the worker's end. Raises StoppedError."""
        self._close_input()
        # `wait(timeout)` would poll, and so wake up on the cores that are being timed.
        alarm = threading.Timer(min(self._timeout_s, _LONGEST_WAIT_S), self._time_out)
        alarm.daemon = True
        alarm.start()
        status = self._child.wait()
        alarm.cancel()
        children.require_running()
        if status in _STOPPED:
            raise StoppedError(children.STOPPED)
        record, stated = (
            json.loads(file.read_bytes()) if (file := self._folder / left).exists() else None
            for left in (jobs.RECORD_FILE, jobs.FAILURE_FILE)
        )
        log = ""
        if stated or status:
            with (self._folder / native_log.FILE).open("rb") as output:
                output.seek(max(output.seek(0, os.SEEK_END) - _KEPT_LOG_BYTES, 0))
                log = output.read().decode(errors="replace")
        # Also after a success, which may have gone without some extra that it couldn't write.
        room = shutil.disk_usage(self._folder).free
        if room < _LEAST_FREE_BYTES or (found := _NO_ROOM.search(log)):
            cause = "The disk is full" if room < _LEAST_FREE_BYTES or not found else found[0]
            raise StoppedError(f"{cause}. Make room, for example with `npubench clean`.")
        failure = stated or (asdict(self._failure(status, log)) if status else None)
        return Outcome(record=record, failure=failure, log=log, machine=asdict(machine.identity()))

    def _failure(self, status: int, log: str) -> Failure:
        if self._timed_out:
            reason = (
                f"It timed out after {self._timeout_s:g} s. Raise limits.timeout_s to try again."
            )
            return Failure("failed", reason, self._timeout_s)
        if found := _NO_START.search(log):
            reason = (
                f"The device's Python can't run a worker: {found[0]}. It needs envs/worker.txt."
            )
            return Failure("unavailable", reason, passing=True)
        # Another time, with less else running, the memory may well be there.
        killed = status == -getattr(signal, "SIGKILL", 0)
        return Failure("failed", f"The worker crashed with {_cause(status)}.", passing=killed)

    def _time_out(self) -> None:
        self._timed_out = True
        self._child.kill()

    def _close_input(self) -> None:
        with contextlib.suppress(OSError):
            assert self._child.stdin
            self._child.stdin.close()

    def _listen(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self._lines.put(line)
        self._lines.put(None)


def interpreter(text: str, base: Path) -> str | None:
    """The program that a path, an environment's folder or a name on the PATH stands for."""
    given = base / Path(text.replace("\\", "/")).expanduser()
    inside = ("bin/python", "Scripts/python.exe", "python.exe")
    # Not resolved: an environment's python is a link, and means something else at its target.
    for path in (given, Path(f"{given}.exe"), *(given / name for name in inside)):
        if path.is_file() and os.access(path, os.X_OK):
            return str(path.absolute())
    found = shutil.which(text)
    return found and str(Path(found).absolute())


def _command(task: Task) -> list[str]:
    python = (interpreter(task.python, Path()) or task.python) if task.python else sys.executable
    # No shell, since cmd.exe breaks quoting.
    return [python, boot.__file__, str(task.script)]


def _cause(status: int) -> str:
    if status > 0:
        return f"exit status {status:#x}" if status > 255 else f"exit status {status}"
    name = signal.Signals(-status).name
    return f"{name}, often a sign that memory ran out" if name == "SIGKILL" else name
